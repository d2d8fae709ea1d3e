package api

// Fetch, v4 to v12.
//
// It serves consumers only, so it needs Read whatever its replica id: followers use the link.
// fetch_source.go chooses the replica that answers, and fetch_sessions.go keeps the sessions. When a
// region returns, one fetch of each connection is refused: see conn.regionReturned.

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/door"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/wire"
)

// maxFetchBytes bounds the records of one response. It is the default of clients' fetch.max.bytes.
const maxFetchBytes = 50 << 20

// downloadWait is how long a fetch that has no records waits for offloaded ones, even if it asks for a shorter
// wait. It is the default of Kafka's remote.fetch.max.wait.ms.
const downloadWait = 500 * time.Millisecond

// These are the highest versions of two clients that mistake an answer with no record but an empty
// batch, as at a gap. kafka-go goes back to offset 1, so it gets nothing. kafkajs asks again at once,
// so the batch does not end its wait.
const kafkaGoFetch, kafkajsFetch = 10, 11

// readCommitted is the isolation level that stops at the last stable offset.
const readCommitted = 1

// fetchResponse is a response whose records are still in their files.
type fetchResponse struct {
	kmsg.FetchResponse
	// records has an element for each partition, in order: nil or an open *log.Range.
	records []wire.Records
	// call and sources are what it was made of.
	call    *call
	sources []source
}

func (r *fetchResponse) close() {
	for _, records := range r.records {
		if records != nil {
			records.(*log.Range).Close()
		}
	}
}

// add takes over the source's records.
func (r *fetchResponse) add(src *source) {
	if n := len(r.Topics); n == 0 || r.Topics[n-1].Topic != src.topic {
		r.Topics = append(r.Topics, kmsg.FetchResponseTopic{Topic: src.topic})
	}
	t := &r.Topics[len(r.Topics)-1]
	t.Partitions, r.records = append(t.Partitions, src.answer), append(r.records, nil)
	if src.records != nil {
		r.records[len(r.records)-1] = src.records
	}
}

// The session is read in the reply, so each of a connection's pipelined fetches finds it as the
// answer to the one before has left it.
func (s *Server) handleFetch(ctx context.Context, c *call, req *kmsg.FetchRequest) reply {
	returned := c.conn.regionReturned()
	return func() kmsg.Response {
		if c.conn.Closed() {
			return new(kmsg.FetchResponse) // Nobody is left to read records for.
		}
		c.conn.refusalDue = c.conn.refusalDue || returned
		turn, err := s.sessions.begin(c.principal, req, time.Now())
		if err != nil {
			return &kmsg.FetchResponse{ErrorCode: errorCode(err)}
		}
		if turn.incremental {
			c.conn.HoldForAnswer(len(turn.wanted) * door.EntryBytes) // The request did not list them.
		}
		view, sources := s.cfg.Metadata.View(), make([]source, len(turn.wanted))
		for i, w := range turn.wanted {
			sources[i] = source{wanted: w, nearer: stream.NoBroker, err: kerr.TopicAuthorizationFailed}
			if c.may(kmsg.ACLOperationRead, acl.Topic(w.topic)) {
				sources[i] = s.sourceOf(view, w, req)
			}
			if c.conn.refusalDue && sources[i].err == nil {
				sources[i].err = errRegionReturned
			}
		}
		c.conn.refusalDue = c.conn.refusalDue && len(sources) == 0
		s.awaitRecords(ctx, c.deadline(req.MaxWaitMillis), req, sources)
		if s.cfg.Metadata.View() != view {
			s.withholdRevoked(c, sources)
		}

		resp := &fetchResponse{call: c, sources: sources}
		resp.SessionID = turn.id
		for i := range sources {
			if src := &sources[i]; !turn.incremental || src.hasNews() {
				resp.add(src)
			}
		}
		s.sessions.finish(turn, sources)
		return resp
	}
}

// withholdRevoked is for a fetch that has waited, while the ACLs may have changed.
func (s *Server) withholdRevoked(c *call, sources []source) {
	for i := range sources {
		if src := &sources[i]; src.err == nil && !c.may(kmsg.ACLOperationRead, acl.Topic(src.topic)) {
			src.release()
			s.answer(src, replica.Bounds{}, kerr.TopicAuthorizationFailed)
		}
	}
}

// errRegionReturned names no leader, so that the client has to ask for Metadata.
var errRegionReturned = refuse(kerr.NotLeaderForPartition, "a region has returned")

// awaitRecords gathers until there is enough to send, or the deadline passes.
func (s *Server) awaitRecords(ctx context.Context, deadline time.Time, req *kmsg.FetchRequest, sources []source) {
	began := time.Now()
	// left gathers, and says how much longer to wait.
	left := func() time.Duration {
		switch enough, downloading := s.gather(req, sources); {
		case downloading:
			return max(time.Until(deadline), downloadWait-time.Since(began))
		case enough:
			return 0
		}
		return time.Until(deadline)
	}
	if left() <= 0 {
		return
	}
	wake := make(chan struct{}, 1)
	// Every source has a replica, since the lack of one would have ended the fetch.
	for i := range sources {
		defer sources[i].replica.Watch(wake)()
	}
	for wait := left(); wait > 0 && ctx.Err() == nil; wait = left() {
		for i := range sources {
			sources[i].release() // A wait holds no file open.
		}
		select {
		case <-wake:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// gather answers each source with what there is now, and reports whether that is worth sending at once,
// or else whether all that it has to offer is on its way from the object store.
func (s *Server) gather(req *kmsg.FetchRequest, sources []source) (enough, downloading bool) {
	limit, total := min(int(req.MaxBytes), maxFetchBytes), 0
	checked := 0
	for i := range sources {
		src := &sources[i]
		src.release()
		// A batch that turns out not to fit has been read and checked all the same.
		bounds, err := src.read(min(src.maxBytes, limit-total, 2*maxFetchBytes-checked), total == 0, &checked)
		reached := src.from
		if src.records != nil {
			reached = src.records.End()
			if !src.records.Hollow() || req.Version > kafkajsFetch {
				total += src.records.Len()
			} else if req.Version <= kafkaGoFetch {
				src.release()
			}
		}
		switch {
		case errors.Is(err, tier.ErrPending):
			err, downloading = nil, true // The records come with this answer if they arrive in time, and else with a later one.
		case errors.Is(err, tier.ErrFailed): // An answer at once would have the client spin, or back off from the other partitions too.
		default:
			// If a limit or a file's end cut the read short, waiting would add nothing to it.
			enough = enough || err != nil || reached < bounds.Limit(src.committed) || src.nearer >= 0
		}
		s.answer(src, bounds, err)
	}
	return enough || total >= int(req.MinBytes) || len(sources) == 0, downloading && !enough && total == 0
}
