package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/valid"
	"github.com/holdfast/holdfast/regions"
)

// Reassignment asks for one cluster's replicas of a partition to move.
type Reassignment struct {
	Region    string
	Partition stream.Partition
	// To has the preferred leader first. Nil cancels the move that is under way.
	To []stream.BrokerID
	// Rate is that of [decide.Move]. 0 keeps the one that is in force.
	Rate int64
}

// Reassign begins or cancels moves of different copies, and returns the outcome of each once the view shows
// it. A refusal wraps kerr's. After any other error, the move may yet begin. The store must be running.
func (s *Store) Reassign(ctx context.Context, all []Reassignment) []error {
	outcomes := make([]error, len(all))
	open := make(map[int][]stream.BrokerID) // with the replicas that were last asked for
	for i := range all {
		open[i] = nil
	}
	v, err := s.CaughtUp(ctx) // So that nothing is refused for a stale view.
	for err == nil && len(open) > 0 {
		var writes []decide.Write
		for i, asked := range open {
			w, to, refused := s.reassignment(v, all[i], asked)
			if refused == nil {
				open[i], writes = to, append(writes, w)
				continue
			}
			if delete(open, i); !errors.Is(refused, decide.ErrPlaced) {
				outcomes[i] = refused
			}
		}
		if landed, failure := s.try(ctx, writes); landed < len(writes) && !Pause(ctx, v, RetryAfter) {
			err = errors.Join(ctx.Err(), failure)
		}
		v = s.View()
	}
	for i := range open {
		outcomes[i] = err
	}
	return outcomes
}

func (s *Store) reassignment(v *View, r Reassignment, asked []stream.BrokerID) (none decide.Write, to []stream.BrokerID, _ error) {
	t := v.TopicOf(r.Partition)
	if t == nil {
		return none, nil, kerr.UnknownTopicOrPartition
	}
	c := v.Copy(r.Region, t, r.Partition.Index)
	switch to = r.To; {
	case to != nil:
		if err := checkReplicas(s.topology, c, to); err != nil {
			return none, nil, err
		}
	case c.Move == nil && (asked == nil || !slices.Equal(asked, c.Replicas)):
		return none, nil, kerr.NoReassignmentInProgress
	default:
		to = c.Home()
	}
	if c.Move != nil {
		r.Rate = cmp.Or(r.Rate, c.Move.Rate)
	}
	w, err := decide.Reassign(v.View, c, to, r.Rate)
	switch {
	case errors.Is(err, decide.ErrBadReplicas):
		err = valid.Refuse(kerr.InvalidReplicaAssignment, err.Error())
	case errors.Is(err, decide.ErrMoving):
		err = valid.Refuse(kerr.PolicyViolation, err.Error())
	}
	return w, to, err
}

func checkReplicas(t *regions.Topology, c decide.Copy, to []stream.BrokerID) error {
	invalid := func(format string, args ...any) error {
		return valid.Refuse(kerr.InvalidReplicaAssignment, fmt.Sprintf(format, args...))
	}
	if len(to) < 1 || len(to) > maxReplicas {
		return invalid("a partition is assigned %d replicas; give it 1 to %d", len(to), maxReplicas)
	}
	brokers := t.Brokers()
	for i, id := range to {
		switch at := slices.IndexFunc(brokers, func(b regions.Broker) bool { return stream.BrokerID(b.ID) == id }); {
		case slices.Contains(to[:i], id):
			return invalid("a partition is assigned broker %d twice", id)
		case slices.Contains(c.Replicas, id):
		case at < 0:
			return invalid("no broker has the id %d", id)
		case brokers[at].Region != c.Region:
			return invalid("broker %d is in %s, and these are the replicas of %s; holdfast rebalance moves a standby's", id, brokers[at].Region, c.Region)
		}
	}
	return nil
}

// Post changes what operators have said of a broker. edit may be called more than once.
func (s *Store) Post(ctx context.Context, id stream.BrokerID, edit func(*decide.Posting)) error {
	return s.update(ctx, func(v *View) (decide.Write, error) {
		p := v.Posting(id)
		if edit(&p); p == v.Posting(id) {
			return stillSo(v.Same(decide.PostingKey(id))), nil
		}
		return decide.Post(v.View, id, p), nil
	})
}
