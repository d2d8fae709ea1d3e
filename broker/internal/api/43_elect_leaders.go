package api

// ElectLeaders, v0 to v2.
//
// Every broker serves it, for the active cluster. A preferred election asks the leader to give way,
// which it does once the acks that wait have finished. There is no unclean election.

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
)

const (
	preferredElection = 0
	uncleanElection   = 1
	// electionRounds allows for requests that lose a race with the leader's own writes.
	electionRounds = 3
)

// election is one partition of a request.
type election struct {
	topic string
	index int32
	// asked is set once its leader has been asked, and settled once err is the answer.
	asked, settled bool
	err            error
}

func (s *Server) handleElectLeaders(ctx context.Context, c *call, req *kmsg.ElectLeadersRequest) reply {
	if c.tooManyNames(len(req.Topics)) {
		return nil
	}
	if err := c.need(kmsg.ACLOperationAlter, theCluster); err != nil {
		return ready(refuseElections(req, err))
	}
	if req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		return ready(&kmsg.ElectLeadersResponse{ErrorCode: kerr.InvalidRequest.Code})
	}
	return func() kmsg.Response {
		ctx, cancel := c.changeContext(ctx, req.TimeoutMillis)
		defer cancel()
		all := electionsOf(s.cfg.Metadata.View(), req)
		s.elect(ctx, all, req.ElectionType == uncleanElection)

		resp := kmsg.NewPtrElectLeadersResponse()
		for _, e := range all {
			if n := len(resp.Topics); n == 0 || resp.Topics[n-1].Topic != e.topic {
				resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: e.topic})
			}
			if t := &resp.Topics[len(resp.Topics)-1]; req.Topics != nil || !errors.Is(e.err, kerr.ElectionNotNeeded) {
				t.Partitions = append(t.Partitions,
					kmsg.ElectLeadersResponseTopicPartition{Partition: e.index, ErrorCode: errorCode(e.err), ErrorMessage: errorMessage(e.err)})
			}
		}
		return resp
	}
}

// refuseElections repeats the error for each partition, since v0 has no other place for it.
func refuseElections(req *kmsg.ElectLeadersRequest, err error) kmsg.Response {
	resp := &kmsg.ElectLeadersResponse{ErrorCode: errorCode(err)}
	for _, t := range req.Topics {
		answer := kmsg.ElectLeadersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: resp.ErrorCode})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

// electionsOf lists each partition once. No topics at all stands for every one.
func electionsOf(view *metadata.View, req *kmsg.ElectLeadersRequest) (all []election) {
	if req.Topics == nil {
		for c := range view.Copies(view.Active()) {
			all = append(all, election{topic: c.Topic.Name, index: c.ID.Index})
		}
	}
	seen := make(map[election]bool)
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			if e := (election{topic: t.Topic, index: index}); !seen[e] {
				all, seen[e] = append(all, e), true
			}
		}
	}
	return all
}

// elect settles every election.
func (s *Server) elect(ctx context.Context, all []election, unclean bool) {
	for round := 0; ; round++ {
		var writes []decide.Write
		view := s.cfg.Metadata.View()
		for i := range all {
			if e := &all[i]; !e.settled {
				w, err := e.next(view, unclean)
				switch {
				case len(w.Changes) == 0:
					e.settled, e.err = true, err
				case ctx.Err() != nil:
					e.settled, e.err = true, refuse(kerr.RequestTimedOut, "the leader has not given way, and may yet")
				case round == electionRounds:
					e.settled, e.err = true, refuse(kerr.PreferredLeaderNotAvailable, "the leader would not give way, for its acks or that replica are slow; see holdfast status")
				default:
					e.asked, writes = true, append(writes, w)
				}
			}
		}
		if len(writes) == 0 {
			return
		}
		// The next round reads the outcome of both from the view.
		_ = s.cfg.Metadata.Apply(ctx, writes...)
		_, _ = s.cfg.Metadata.Wait(ctx, func(view *metadata.View) bool {
			return !slices.ContainsFunc(all, func(e election) bool {
				c, exists := e.copyIn(view)
				return !e.settled && exists && c.Yield
			})
		})
	}
}

func (e *election) copyIn(view *metadata.View) (decide.Copy, bool) {
	topic := view.Topic(e.topic)
	if topic == nil || e.index < 0 || int(e.index) >= topic.Partitions() {
		return decide.Copy{}, false
	}
	return view.Copy(view.Active(), topic, e.index), true
}

// next returns a write to try, or else the answer.
func (e *election) next(view *metadata.View, unclean bool) (none decide.Write, _ error) {
	c, exists := e.copyIn(view)
	switch {
	case !exists:
		return none, kerr.UnknownTopicOrPartition
	case unclean && view.Led(c, view.Live):
		return none, kerr.ElectionNotNeeded
	case unclean:
		return none, refuse(kerr.PolicyViolation,
			"an unclean election loses acknowledged records; start a broker of the ISR, or see holdfast runbook forced-failover")
	}
	switch w, err := decide.Prefer(view.View, c); {
	case err == nil:
		return w, nil
	case !errors.Is(err, decide.ErrPreferredLeads):
		return none, refuse(kerr.PreferredLeaderNotAvailable, "%v", err)
	case e.asked:
		return none, nil
	}
	return none, kerr.ElectionNotNeeded
}
