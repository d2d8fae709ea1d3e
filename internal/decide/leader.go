package decide

import (
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// Leader is the state of one leadership of one partition: one term, one fence. In the active
// cluster it says what may be acknowledged; in a standby, what may be confirmed to the active.
//
// Every write that it proposes compares the partition's record and puts it again, so of all that
// were proposed on one revision at most one lands, and none after a view has shown a later
// revision (invariant 3). Until then it waits for every peer that any of them would count.
type Leader struct {
	view           View
	copy           Copy
	reign          Reign
	standbyTimeout time.Duration

	// visible <= committed <= durable <= end. Only Rewind lowers any.
	visible, committed, durable, end stream.Offset
	// inherited is the end as the leadership began. All that was ever acknowledged is below it.
	inherited stream.Offset

	followers []*follower
	standbys  []*standby
	fitness
}

// NewLeader begins the leadership that v gives to c's leader, on a log with the given offsets.
// It assumes nothing of its peers, so both watermarks start at 0 (invariant 2).
func NewLeader(v View, c Copy, durable, end stream.Offset, standbyTimeout time.Duration, now Tick) *Leader {
	l := &Leader{reign: v.Reign(), standbyTimeout: standbyTimeout, durable: durable, end: end, inherited: end}
	l.fitness = fitness{syncedAt: now, writableAt: now}
	for _, id := range c.Replicas {
		if id != c.Leader.Broker {
			l.followers = append(l.followers, &follower{id: id, peer: peer{since: now}})
		}
	}
	for _, region := range slices.Sorted(maps.Keys(c.Topic.Replicas)) {
		if c.Region == l.reign.Active && region != c.Region {
			l.standbys = append(l.standbys, &standby{region: region, peer: peer{since: now}})
		}
	}
	l.Observe(v, c, now)
	return l
}

// Observe takes a later view, in which the leadership continues.
func (l *Leader) Observe(v View, c Copy, now Tick) {
	rewritten := c.Revision != l.copy.Revision
	l.view, l.copy = v, c
	for _, f := range l.followers {
		f.observe(v, c, rewritten)
	}
	for _, s := range l.standbys {
		s.observe(v, c, rewritten)
	}
	l.advance(now)
}

// Appended takes the log's new end.
func (l *Leader) Appended(end stream.Offset, now Tick) {
	for _, f := range l.followers {
		f.rest(l.end, now)
	}
	if l.durable == l.end {
		l.syncedAt = now
	}
	l.end, l.refusing = end, false
}

// Synced takes the offset below which the leader's own log is on disk.
func (l *Leader) Synced(durable stream.Offset, now Tick) {
	l.durable, l.syncedAt = durable, now
	l.advance(now)
}

// Rewind is for a standby's leader that has cut off a divergent tail. Its followers may still have
// that tail, so their positions are forgotten (invariant 11).
func (l *Leader) Rewind(durable, end stream.Offset, now Tick) {
	l.visible, l.committed, l.durable, l.end, l.inherited, l.syncedAt = 0, 0, durable, end, end, now
	for _, f := range l.followers {
		f.unlink(end, now)
		f.forget()
		f.since = now
	}
	l.advance(now)
}

func (l *Leader) advance(now Tick) {
	committed := l.durable
	for _, f := range l.followers {
		if !f.intact {
			f.approach(l.end, l.end, now)
		}
		if f.awaited() {
			committed = min(committed, f.at)
		}
	}
	if committed > l.committed {
		for _, s := range l.standbys {
			s.rest(l.committed, now)
		}
		l.committed = committed
	}

	visible := l.committed
	for _, s := range l.standbys {
		if s.admissible() {
			s.approach(l.committed, l.end, now)
		}
		if s.awaited() {
			visible = min(visible, s.confirmed())
		}
	}
	l.visible = max(l.visible, visible)
}

// End is the offset of the next record.
func (l *Leader) End() stream.Offset { return l.end }

// Committed is the offset below which the whole ISR has synced the log.
func (l *Leader) Committed() stream.Offset { return l.committed }

// Visible is the offset below which records may be acknowledged and shown: committed here, and by
// every standby that etcd may still list as in sync (invariant 1).
func (l *Leader) Visible() stream.Offset { return l.visible }

// Settled reports whether Visible has reached all that an earlier leader could have shown.
func (l *Leader) Settled() bool { return l.visible >= l.inherited }

// Confirmable reports whether a standby's leader may tell the active its committed offset: not
// before every replica that could be elected is known to have dropped any divergent tail.
func (l *Leader) Confirmable() bool {
	return !slices.ContainsFunc(l.followers, func(f *follower) bool { return f.awaited() && !f.reported })
}

// Propose returns the write that the leader wants now, if any. The caller tries it, and asks again
// after a pause or a new view, until there is none.
func (l *Leader) Propose(now Tick) (Write, bool) {
	if w, ok := l.handOver(now); ok {
		return w, true
	}
	var w Write
	record := l.copy.Partition
	changed := l.proposeISR(&w, &record, now)
	for _, s := range l.standbys {
		changed = l.proposeStandby(&w, s, now) || changed
	}
	l.advance(now) // It may have given up on a peer that was joining.
	if !changed {
		return Write{}, false
	}
	w.guard(l.view.Same(ReignKey), Guard{Key: l.copy.key(), Revision: l.copy.Revision})
	w.put(l.copy.key(), record)
	return w, true
}

// Quiet reports whether Propose can return nothing until some other method is called, so that an
// idle partition needs no timer.
func (l *Leader) Quiet() bool {
	if l.refusing || l.durable < l.end {
		return false
	}
	for _, f := range l.followers {
		if f.awaited() && (!f.intact || !f.linked || f.at < l.end) {
			return false
		}
	}
	for _, s := range l.standbys {
		if s.awaited() && (s.out || s.confirmed() < l.committed) {
			return false
		}
	}
	return true
}

// Followers lists the brokers that are to be sent the whole log.
func (l *Leader) Followers() []stream.BrokerID {
	ids := make([]stream.BrokerID, len(l.followers))
	for i, f := range l.followers {
		ids[i] = f.id
	}
	return ids
}

// Standbys lists the regions that are to be sent what is committed. A standby's leader has none.
func (l *Leader) Standbys() []string {
	regions := make([]string, len(l.standbys))
	for i, s := range l.standbys {
		regions[i] = s.region
	}
	return regions
}
