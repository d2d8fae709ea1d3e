package api

// Fetch sessions (KIP-227): a request lists only the partitions whose position has changed, and an
// answer only those with news. A client that gets no session, or loses it, sends full fetches.

import (
	"container/list"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// maxSessionBytes bounds all sessions together. Each counts as sessionBytes, and each of its
	// partitions as wantedBytes and its topic's name.
	maxSessionBytes, sessionBytes, wantedBytes = 64 << 20, 1 << 10, 80
	// sessionIdle is how long a session must go unused before another may take its room. Without it,
	// too many clients would evict each other in turn.
	sessionIdle = 2 * time.Minute

	// The epochs of a full fetch: one that asks for a session, and one that does not.
	openingEpoch, closingEpoch = 0, -1
)

type topicPartition struct {
	topic string
	index int32
}

// wanted is what a client asks of one partition.
type wanted struct {
	topicPartition
	from     stream.Offset
	epoch    stream.Epoch
	maxBytes int
	// told is what the session's last answer left the client knowing.
	told watermarks
}

type watermarks struct{ visible, stable, start int64 }

var untold = watermarks{-1, -1, -1}

type fetchSession struct {
	id int32
	// owner is the principal that opened it. To any other it does not exist.
	owner string
	// epoch is that of the next request.
	epoch int32
	// wanted is replaced, and never changed, so a fetch reads it without the lock.
	wanted []wanted
	bytes  int
	usedAt time.Time
}

// fetchSessions is a broker's sessions. Its zero value has none.
type fetchSessions struct {
	mu    sync.Mutex
	byID  map[int32]*list.Element
	order list.List // of *fetchSession, least recently used first
	bytes int
}

// fetchTurn is one fetch. Its id is 0 if it leaves the client with no session.
type fetchTurn struct {
	id, nextEpoch int32
	incremental   bool
	wanted        []wanted
}

// begin finds out what a request asks for.
func (ss *fetchSessions) begin(principal string, req *kmsg.FetchRequest, now time.Time) (fetchTurn, error) {
	asked := wantedBy(req)
	if req.Version < 7 || req.SessionID == 0 && req.SessionEpoch == closingEpoch {
		return fetchTurn{wanted: asked}, nil
	}
	incremental := req.SessionEpoch != openingEpoch && req.SessionEpoch != closingEpoch
	old, err := ss.take(principal, req, incremental)
	if err != nil || req.SessionEpoch == closingEpoch {
		return fetchTurn{wanted: asked}, err
	}
	next := &fetchSession{owner: principal, epoch: 1, usedAt: now}
	if incremental {
		next.id, next.epoch, next.wanted = old.id, old.epoch%math.MaxInt32+1, merge(old.wanted, asked, req.ForgottenTopics)
	} else {
		next.wanted = merge(nil, asked, nil)
	}
	turn := fetchTurn{nextEpoch: next.epoch, incremental: incremental, wanted: next.wanted}
	if incremental && len(next.wanted) == 0 {
		return turn, nil
	}
	if turn.id = ss.put(next); turn.id == 0 && incremental {
		return fetchTurn{}, kerr.FetchSessionIDNotFound // It has outgrown the room.
	}
	return turn, nil
}

// take removes the request's session, so that of two requests with one epoch only the first gets it.
func (ss *fetchSessions) take(principal string, req *kmsg.FetchRequest, incremental bool) (*fetchSession, error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	e := ss.byID[req.SessionID]
	if e != nil && e.Value.(*fetchSession).owner != principal {
		e = nil
	}
	switch {
	case e == nil && incremental:
		return nil, kerr.FetchSessionIDNotFound
	case e == nil:
		return nil, nil
	case incremental && e.Value.(*fetchSession).epoch != req.SessionEpoch:
		return nil, kerr.InvalidFetchSessionEpoch
	default:
		return ss.removeLocked(e), nil
	}
}

func (ss *fetchSessions) removeLocked(e *list.Element) *fetchSession {
	s := ss.order.Remove(e).(*fetchSession)
	delete(ss.byID, s.id)
	ss.bytes -= s.bytes
	return s
}

// put returns the session's id, or 0 if it is not kept.
func (ss *fetchSessions) put(s *fetchSession) int32 {
	s.bytes = sessionBytes
	for i := range s.wanted {
		s.bytes += wantedBytes + len(s.wanted[i].topic)
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for ss.bytes+s.bytes > maxSessionBytes {
		oldest := ss.order.Front()
		if s.bytes > maxSessionBytes || s.usedAt.Sub(oldest.Value.(*fetchSession).usedAt) < sessionIdle {
			return 0
		}
		ss.removeLocked(oldest)
	}
	if ss.byID == nil {
		ss.byID = make(map[int32]*list.Element)
	}
	if ss.byID[s.id] != nil {
		return 0 // A new session drew the id while this one was taken.
	}
	// Ids are random, so that one from before a restart names no session after it.
	for s.id == 0 || ss.byID[s.id] != nil {
		s.id = rand.Int32()
	}
	ss.byID[s.id], ss.bytes = ss.order.PushBack(s), ss.bytes+s.bytes
	return s.id
}

// finish notes what the client is told. Partitions that gave records go last, so that the limit on an
// answer's size starves none.
func (ss *fetchSessions) finish(turn fetchTurn, sources []source) {
	if turn.id == 0 {
		return
	}
	next := make([]wanted, 0, len(sources))
	for _, gave := range [...]bool{false, true} {
		for i := range sources {
			if src := &sources[i]; gave == (src.records != nil) {
				next = append(next, src.wanted)
				next[len(next)-1].told = src.watermarks()
			}
		}
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	// The client may have given up on this answer, and gone on through another connection.
	if e := ss.byID[turn.id]; e != nil && e.Value.(*fetchSession).epoch == turn.nextEpoch {
		e.Value.(*fetchSession).wanted = next
	}
}

func wantedBy(req *kmsg.FetchRequest) (all []wanted) {
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			all = append(all, wanted{
				topicPartition: topicPartition{t.Topic, p.Partition}, from: stream.Offset(p.FetchOffset),
				epoch: stream.Epoch(p.CurrentLeaderEpoch), maxBytes: int(p.PartitionMaxBytes), told: untold,
			})
		}
	}
	return all
}

// merge returns a session's partitions after a request. Of a repeated one, the last counts.
func merge(old, asked []wanted, forgotten []kmsg.FetchRequestForgottenTopic) []wanted {
	if len(asked)+len(forgotten) == 0 {
		return old
	}
	// changes has nil for a partition that goes, or that has been placed.
	changes := make(map[topicPartition]*wanted, len(asked))
	for i := range asked {
		changes[asked[i].topicPartition] = &asked[i]
	}
	for _, t := range forgotten {
		for _, index := range t.Partitions {
			changes[topicPartition{t.Topic, index}] = nil
		}
	}
	var merged []wanted
	for _, w := range slices.Concat(old, asked) {
		if change, changed := changes[w.topicPartition]; !changed {
			merged = append(merged, w)
		} else if change != nil {
			merged, changes[w.topicPartition] = append(merged, *change), nil
			merged[len(merged)-1].told = w.told
		}
	}
	return merged
}
