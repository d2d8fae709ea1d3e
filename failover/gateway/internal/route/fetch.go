package route

// Fetch. A client's fetch becomes a part for each leader, and is answered as soon as any part has records. The other parts stay
// outstanding, and serve the client's next fetch if that asks the same of their brokers. So no broker delays another.
//
// Fetch sessions are declined, and the client's rack is not passed on: only leaders are read.

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// lateLimit is how long a part may outlast its wait before the client is answered without it.
	lateLimit = 250 * time.Millisecond
	// awaitLimit is how long records may wait for a part that must not be left out.
	awaitLimit = time.Second
	// freshLimit is how long, besides a fetch's wait, a partition's watermarks are repeated.
	freshLimit = time.Second
)

// fetcher is what a session keeps between its fetches.
type fetcher struct {
	// round counts them.
	round uint64
	// positions has the partitions of the latest, unless they do not exist.
	positions map[partition]*position
	lanes     map[stream.BrokerID]*lane
	// wake tells of a part that has ended.
	wake chan struct{}
}

// position is a client's place in one partition.
type position struct {
	partition
	// asked is as of round. served is the last round that gave it records, or else its first.
	asked         kmsg.FetchRequestTopicPartition
	round, served uint64
	// place is as of placedBy, which is an atlas's redrawn: the atlas itself would keep its view in memory.
	place    place
	placedBy chan struct{}
	// A partition that its broker has refused is left out until resting, or it would end every wait at once.
	resting time.Time
	pause   time.Duration
	// lane is where it is asked for now, if anywhere.
	lane *lane
	// marks has the watermarks as they were heard, and news is the round's records or error.
	marks watermarks
	heard time.Time
	news  *kmsg.FetchResponseTopicPartition
}

type watermarks struct{ high, stable, start int64 }

// lane is a session's dealings with one broker.
type lane struct {
	// peer and positions are its share of the fetch.
	peer      *peer
	positions []*position
	part      *part
	// served is the last round that took records from it, and settled the last that needs no more of it.
	served, settled uint64
	// owed is set if its records were dropped while the client was busy. It would lose the race to a nearer broker every time.
	owed bool
}

// fetch is one of the client's.
type fetch struct {
	*call
	*fetcher
	terms             terms
	wanted            []*position
	started, deadline time.Time
	out               *Fetched
	// bytes counts the records in out, and worthSending is set once there is any reason to.
	bytes        int
	worthSending bool
}

func (c *call) fetch(req *kmsg.FetchRequest) (kmsg.Response, error) {
	if req.SessionEpoch > 0 {
		return &kmsg.FetchResponse{ErrorCode: kerr.FetchSessionIDNotFound.Code}, nil
	}
	if len(req.Topics) > 0 && c.redirected.Swap(false) {
		return notLeader(req), nil
	}
	f := &fetch{call: c, fetcher: &c.fetcher, terms: termsOf(c, req), started: time.Now(), out: new(Fetched)}
	f.deadline = c.after(f.terms.waitMillis)
	f.begin(req)
	timer := time.NewTimer(maxWait)
	defer timer.Stop()
	for {
		a, now := c.router.atlas.Load(), time.Now()
		next := f.divide(a, now)
		awaited, due := f.launch(now)
		if now.Before(awaited) {
			next = earliest(next, awaited)
		} else if f.collect(now) && !f.worthSending {
			continue
		} else if end := latest(f.deadline, due); f.worthSending || !now.Before(end) || len(f.wanted) == 0 {
			return f.finish(now), nil
		} else {
			next = earliest(next, end)
		}
		timer.Reset(next.Sub(now))
		select {
		case <-f.wake:
		case <-a.redrawn:
		case <-timer.C:
		case <-c.ctx.Done():
			return f.finish(now), nil
		}
	}
}

func notLeader(req *kmsg.FetchRequest) *Fetched {
	out := new(Fetched)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			answer := kmsg.NewFetchResponseTopicPartition()
			answer.Partition, answer.ErrorCode, answer.HighWatermark = p.Partition, kerr.NotLeaderForPartition.Code, -1
			out.add(t.Topic, answer)
		}
	}
	return out
}

// begin takes the first of a partition that is named twice.
func (f *fetch) begin(req *kmsg.FetchRequest) {
	if f.round++; f.positions == nil {
		f.positions, f.lanes, f.wake = make(map[partition]*position), make(map[stream.BrokerID]*lane), make(chan struct{}, 1)
	}
	for _, t := range req.Topics {
		for _, asked := range t.Partitions {
			key := partition{t.Topic, asked.Partition}
			p := f.positions[key]
			if p == nil {
				p = &position{partition: key, served: f.round}
				f.positions[key] = p
			}
			if p.round != f.round {
				p.asked, p.round = asked, f.round
				p.asked.UnknownTags = kmsg.Tags{}
				f.wanted = append(f.wanted, p)
			}
		}
	}
}

// divide gives each lane its positions, and returns when the first rest ends.
func (f *fetch) divide(a *atlas, now time.Time) (next time.Time) {
	next = now.Add(maxWait)
	for _, l := range f.lanes {
		l.peer, l.positions = nil, nil
	}
	for _, p := range f.wanted {
		if p.placedBy != a.redrawn {
			if at := a.locate(p.partition); at != p.place {
				p.place, p.resting, p.pause = at, time.Time{}, 0
			}
			p.placedBy = a.redrawn
		}
		switch p.lane = nil; {
		case p.place.peer == nil:
		case now.Before(p.resting):
			next = earliest(next, p.resting)
		default:
			if f.lanes[p.place.peer.id] == nil {
				f.lanes[p.place.peer.id] = new(lane)
			}
			p.lane = f.lanes[p.place.peer.id]
			p.lane.peer, p.lane.positions = p.place.peer, append(p.lane.positions, p)
		}
	}
	return next
}

// launch sees that each lane has a part that asks for its share. It returns until when no part is to be
// collected, and by when all should have ended.
func (f *fetch) launch(now time.Time) (awaited, due time.Time) {
	for _, l := range f.lanes {
		if l.part != nil {
			state, bytes := l.part.status()
			if !l.part.serves(f.terms, l, state) {
				l.owed = l.owed || state == dropped && bytes > 0
				l.part.cancel()
				l.part = nil
			}
		}
		if l.part == nil && len(l.positions) > 0 && l.settled != f.round {
			l.part = f.ask(l, now)
		}
		if l.part == nil {
			continue
		}
		if state, _ := l.part.status(); state == asking {
			due = latest(due, l.part.ends.Add(lateLimit))
			// A fetch that does not wait expects what every broker has.
			if l.part.round == f.round && (l.owed || f.terms.waitMillis == 0) {
				awaited = f.started.Add(awaitLimit)
			}
		}
	}
	return awaited, due
}

// collect takes the parts that have ended, as far as their records fit, and reports whether there were any. The lane
// that has waited longest goes first, so one that does not fit now does next time.
func (f *fetch) collect(now time.Time) (some bool) {
	var lanes []*lane
	for _, l := range f.lanes {
		if l.part != nil {
			lanes = append(lanes, l)
		}
	}
	slices.SortFunc(lanes, func(a, b *lane) int { return cmp.Compare(a.served, b.served) })
	for _, l := range lanes {
		state, bytes := l.part.status()
		if state == asking || f.bytes > 0 && bytes > 0 && f.bytes+bytes > int(f.terms.maxBytes) {
			continue
		}
		if result, ok := l.part.claim(); ok {
			f.take(l, result, now)
			l.part, l.owed = nil, false
		}
		some = true
	}
	return some
}

// take puts a part's result into the positions that still want it.
func (f *fetch) take(l *lane, r result, now time.Time) {
	if r.resp == nil || r.resp.ErrorCode != 0 {
		r.room.release()
		for _, p := range l.positions {
			p.rest(now)
		}
		f.router.repeated.Add(1)
		return
	}
	refused, before := false, f.bytes
	for _, t := range r.resp.Topics {
		for i := range t.Partitions {
			answer := &t.Partitions[i]
			p := f.positions[partition{t.Topic, answer.Partition}]
			switch {
			case p == nil || p.round != f.round || p.lane != l || !l.part.asksFor(p):
			case f.router.notLeading(p.place, answer.ErrorCode):
				p.rest(now)
				refused = true
			case answer.ErrorCode != 0:
				p.news, p.heard, f.worthSending = answer, time.Time{}, true
			default:
				p.marks, p.heard, p.pause = watermarks{answer.HighWatermark, answer.LastStableOffset, answer.LogStartOffset}, r.at, 0
				if len(answer.RecordBatches) > 0 {
					p.news, p.served, f.bytes = answer, f.round, f.bytes+len(answer.RecordBatches)
				}
			}
		}
	}
	if f.bytes > before {
		f.out.rooms, l.served, f.worthSending = append(f.out.rooms, r.room), f.round, true
	} else {
		r.room.release()
	}
	f.out.ThrottleMillis = max(f.out.ThrottleMillis, r.resp.ThrottleMillis)
	switch timeIsUp := !r.at.Before(latest(f.deadline, f.started)); {
	case r.resp.ThrottleMillis > 0:
		f.worthSending = true
	case refused:
		f.router.repeated.Add(1)
	case !l.part.covers(l):
	case timeIsUp:
		l.settled = f.round
	case l.part.round == f.round:
		f.worthSending = true // The broker would not wait, and asking again would spin.
	}
}

func (p *position) rest(now time.Time) {
	p.pause = min(max(2*p.pause, firstPause), lastPause)
	p.resting = now.Add(p.pause)
}

// finish answers every partition, for Java drops a response that lacks one. One with no news has no records and no
// error, and its last watermarks, or -1 if they are old: clients skip those.
func (f *fetch) finish(now time.Time) *Fetched {
	fresh := now.Add(-time.Duration(f.terms.waitMillis)*time.Millisecond - freshLimit)
	for _, p := range f.wanted {
		answer, marks := kmsg.NewFetchResponseTopicPartition(), watermarks{-1, -1, -1}
		if p.heard.After(fresh) {
			marks = p.marks
		}
		// The hints at other brokers, a leader or a preferred replica, are not copied.
		answer.Partition, answer.HighWatermark, answer.LastStableOffset, answer.LogStartOffset = p.index, marks.high, marks.stable, marks.start
		if p.news != nil {
			answer.HighWatermark, answer.LastStableOffset, answer.LogStartOffset = p.news.HighWatermark, p.news.LastStableOffset, p.news.LogStartOffset
			answer.ErrorCode, answer.AbortedTransactions = p.news.ErrorCode, p.news.AbortedTransactions
			if answer.ErrorCode == 0 {
				answer.RecordBatches = p.news.RecordBatches
			}
		}
		f.out.add(p.topic, answer)
		p.news = nil
	}
	for key, p := range f.positions {
		if p.round != f.round || !p.place.known {
			delete(f.positions, key)
		}
	}
	for _, l := range f.lanes {
		l.positions = nil
	}
	return f.out
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
