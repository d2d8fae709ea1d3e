package route

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// A part asks for at most maxPartBytes, or tightPartBytes while half the budget is in use.
	maxPartBytes, tightPartBytes = 7 << 20, 896 << 10
	// An answer waits for its client's next fetch for keepLimit, or only keepStep if others wait for its room.
	keepLimit, keepStep = 5 * time.Second, 250 * time.Millisecond
)

// terms is what a fetch asks, besides partitions.
type terms struct {
	who                            asker
	version                        int16
	isolation                      int8
	waitMillis, minBytes, maxBytes int32
}

func termsOf(c *call, req *kmsg.FetchRequest) terms {
	t := terms{c.asker(), req.Version, req.IsolationLevel, max(req.MaxWaitMillis, 0), req.MinBytes, max(req.MaxBytes, 0)}
	if t.minBytes <= 0 {
		t.waitMillis = 0
	}
	return t
}

// want is what a part asks of one partition.
type want struct {
	topic           stream.TopicID
	offset          int64
	maxBytes, fence int32
}

func (p *position) want() want {
	return want{p.place.topic, p.asked.FetchOffset, p.asked.PartitionMaxBytes, p.place.fence(p.asked.CurrentLeaderEpoch)}
}

// part is a fetch from one broker.
type part struct {
	peer     *peer
	terms    terms
	wants    map[partition]want
	question *question
	// round is the one that began it, and ends is when its wait does.
	round  uint64
	ends   time.Time
	cancel context.CancelFunc

	mu     sync.Mutex
	state  partState
	result result
	// bytes counts the result's records.
	bytes int
}

type partState int

const (
	asking partState = iota
	answered
	dropped
)

// result has no response if the stream failed.
type result struct {
	resp *kmsg.FetchResponse
	room *room
	at   time.Time
}

// ask begins a part for a lane, whose share of the bytes is its share of the partitions.
func (f *fetch) ask(l *lane, now time.Time) *part {
	p := &part{peer: l.peer, terms: f.terms, wants: make(map[partition]want, len(l.positions)), round: f.round, ends: latest(f.deadline, now)}
	if l.owed {
		p.ends = now
	}
	limit := int64(maxPartBytes)
	if f.router.records.tight() {
		limit = tightPartBytes
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.SessionEpoch, req.IsolationLevel = f.terms.version, -1, -1, f.terms.isolation
	req.MaxWaitMillis = int32((p.ends.Sub(now) + time.Millisecond - 1) / time.Millisecond)
	req.MinBytes, req.MaxBytes = f.terms.minBytes, int32(min(int64(f.terms.maxBytes)*int64(len(l.positions))/int64(len(f.wanted)), limit))

	// A broker fills its answer from the front, so the partition that has waited longest goes there.
	slices.SortStableFunc(l.positions, func(a, b *position) int { return cmp.Compare(a.served, b.served) })
	for _, at := range l.positions {
		w, asked := at.want(), kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes, asked.CurrentLeaderEpoch = at.index, w.offset, w.maxBytes, w.fence
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != at.topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: at.topic})
		}
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions, p.wants[at.partition] = append(t.Partitions, asked), w
	}
	ctx, cancel := context.WithCancel(f.Session.ctx)
	p.cancel, p.question = cancel, encode(f.clientID, req)
	go p.run(ctx, f.router.records, f.wake)
	return p
}

// run asks, and keeps the result until it is claimed or dropped.
func (p *part) run(ctx context.Context, within *budget, wake chan<- struct{}) {
	taken, err := p.peer.exchange(ctx, p.terms.who, p.question, within)
	r, bytes := result{room: taken, at: time.Now()}, 0
	if err == nil {
		r.resp = p.question.resp.(*kmsg.FetchResponse)
		for _, t := range r.resp.Topics {
			for i := range t.Partitions {
				bytes += len(t.Partitions[i].RecordBatches)
			}
		}
	}
	p.question.frame, p.question.resp = nil, nil // A part that is dropped must not keep the records.
	p.mu.Lock()
	p.state, p.result, p.bytes = answered, r, bytes
	p.mu.Unlock()
	nudge(wake)

	for keep := true; keep; {
		select {
		case <-time.After(keepStep):
			keep = time.Since(r.at) < keepLimit && (taken == nil || taken.charged == 0 || !within.spent())
		case <-ctx.Done():
			keep = false
		}
	}
	if unclaimed, ok := p.claim(); ok {
		unclaimed.room.release()
	}
}

func (p *part) status() (_ partState, recordBytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state, p.bytes
}

// claim gives the result, and its room, to only one caller.
func (p *part) claim() (r result, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state != answered {
		return r, false
	}
	r, p.result, p.state = p.result, result{}, dropped
	p.cancel()
	return r, true
}

func (p *part) asksFor(at *position) bool {
	w, asked := p.wants[at.partition]
	return asked && w == at.want()
}

// covers reports whether the part asks for all that a lane needs. It may ask for more, as when a client has paused a partition.
func (p *part) covers(l *lane) bool {
	return !slices.ContainsFunc(l.positions, func(at *position) bool { return !p.asksFor(at) })
}

// serves reports whether the part is worth keeping. Java adds each partition as it finishes with its records, so one that asks for
// too few is kept if it will not hold up the rest, or its records would be fetched twice.
func (p *part) serves(t terms, l *lane, state partState) bool {
	if state == dropped || p.peer != l.peer || p.terms != t {
		return false
	}
	return p.covers(l) || slices.ContainsFunc(l.positions, func(at *position) bool {
		return p.asksFor(at) && (p.question.begun.Load() || t.minBytes <= 1 && at.asked.FetchOffset < at.marks.stable)
	})
}
