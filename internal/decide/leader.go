package decide

import (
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
	view   View
	copy   Copy
	reign  Reign
	policy StandbyPolicy

	// visible <= committed <= durable <= end. Only Rewind lowers any.
	visible, committed, durable, end stream.Offset
	// inherited is the end as the leadership began. All that was ever acknowledged is below it.
	inherited stream.Offset
	// former is the part of the log that earlier terms wrote.
	former stream.History
	// transactional is the end of the last batch of any transaction.
	transactional stream.Offset
	// wanted is the end that a producer last asked room for.
	wanted stream.Offset
	gaps   stream.Gaps
	// opening is set until the log is ready for this term. Nothing is shown or shipped before.
	opening bool

	followers []*follower
	standbys  []*standby
	fitness
	yielding
}

// NewLeader begins the leadership that v gives to c's leader. It assumes nothing of its peers, so
// both watermarks start at 0 (invariant 2).
func NewLeader(v View, c Copy, log Log, policy StandbyPolicy, now Tick) *Leader {
	l := &Leader{reign: v.Reign(), policy: policy, durable: log.Durable, end: log.End, opening: Open(v, c, log) != Opening{}}
	l.inherit(log)
	l.fitness = fitness{syncedAt: now, writableAt: now}
	l.Observe(v, c, now)
	return l
}

func (l *Leader) inherit(log Log) {
	l.inherited, l.gaps, l.former, l.transactional = log.End, log.Gaps, log.Before(l.reign.Term), log.Transactional
	l.former.Epochs = l.former.Epochs[max(len(l.former.Epochs)-recordedEpochs, 0):]
}

func (l *Leader) active() bool { return l.copy.Region == l.reign.Active }

// Opening reports whether the leader has yet to do what [Open] asks. Until then it takes no client.
func (l *Leader) Opening() bool { return l.opening }

// Opened takes the log once Open asks nothing more of it.
func (l *Leader) Opened(log Log, now Tick) {
	l.opening = false
	l.inherit(log)
	l.advance(now)
}

// Observe takes a later view, in which the leadership continues.
func (l *Leader) Observe(v View, c Copy, now Tick) {
	rewritten := c.Revision != l.copy.Revision
	l.view, l.copy = v, c
	l.observeYield(now)
	// A move may add replicas. It takes them away only with an election.
	for _, id := range c.Replicas {
		if id != c.Leader.Broker && !slices.ContainsFunc(l.followers, func(f *follower) bool { return f.id == id }) {
			l.followers = append(l.followers, &follower{id: id, peer: peer{since: now}})
		}
	}
	for _, f := range l.followers {
		f.observe(v, c, rewritten)
	}
	l.observeStandbys(rewritten, now)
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

// Transacted says that a transaction's batch or marker ends at an offset. It comes before Appended.
func (l *Leader) Transacted(end stream.Offset) { l.transactional = end }

// Synced takes the offset below which the leader's own log is on disk.
func (l *Leader) Synced(durable stream.Offset, now Tick) {
	l.durable, l.syncedAt = durable, now
	l.advance(now)
}

// StoodStill says that the leader's own process did not run for so long. It could hear nobody, so that
// time counts against no peer, and not against a sync.
func (l *Leader) StoodStill(d time.Duration, now Tick) {
	excuse := func(since *Tick) { *since = min(*since+d, now) }
	excuse(&l.syncedAt)
	excuse(&l.writableAt)
	for _, f := range l.followers {
		excuse(&f.since)
	}
	for _, s := range l.standbys {
		excuse(&s.since)
	}
}

// Rewind is for a leader that has cut its log, and has shown none of it. Its followers may still
// have that tail, so their positions are forgotten (invariant 11).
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
		if !f.intact && !f.leaving {
			f.approach(l.end, l.end, now)
		}
		if f.awaited() {
			committed = min(committed, f.at)
		}
	}
	if committed > l.committed {
		for _, s := range l.standbys {
			s.rest(l.committed, now)
			s.backlog.add(l.committed, s.confirmed(), now)
		}
		l.committed = committed
	}
	if l.opening {
		return
	}

	visible := l.committed
	if l.adrift(l.committed) {
		visible = 0
	}
	for _, s := range l.standbys {
		if s.admissible() {
			s.approach(l.committed, l.end, now)
		}
		l.tighten(s, now)
		visible = min(visible, l.showable(s))
	}
	l.visible = max(l.visible, l.gaps.Floor(visible))
}

// End is the offset of the next record.
func (l *Leader) End() stream.Offset { return l.end }

// Committed is the offset below which the whole ISR has synced the log.
func (l *Leader) Committed() stream.Offset { return l.committed }

// Visible is the offset below which records may be acknowledged and shown: committed here, and by
// every standby that etcd may still list as in sync (invariant 1), or else within the bound on what
// may be stranded (invariant 8).
func (l *Leader) Visible() stream.Offset { return l.visible }

// Settled reports whether Visible has reached all that an earlier leader could have shown.
func (l *Leader) Settled() bool { return !l.opening && l.visible >= l.inherited }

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
	record := l.copy.Partition
	if w, ok := l.giveWay(&record, now); ok {
		return w, true
	}
	var w Write
	changed := l.proposeISR(&w, &record, now) || record.Yield != l.copy.Yield
	for _, s := range l.standbys {
		changed = (!l.opening && l.proposeStandby(&w, &record, s, now)) || changed
	}
	if !l.opening && l.adrift(l.end) {
		l.reserve(&record)
		changed = true
	}
	if !l.opening && l.gapsDue() {
		record.Gaps, record.GapsTerm, changed = l.gaps[max(len(l.gaps)-recordedGaps, 0):], l.reign.Term, true
	}
	l.advance(now) // It may have given up on a peer that was joining.
	if !changed {
		return Write{}, false
	}
	w.guard(l.view.Same(ReignKey), l.view.Same(TopicKey(l.copy.Topic.Name)), Guard{Key: l.copy.key(), Revision: l.copy.Revision})
	w.put(l.copy.key(), record)
	return w, true
}

// Quiet reports whether Propose can return nothing until some other method is called, so that an
// idle partition needs no timer.
func (l *Leader) Quiet() bool {
	if l.refusing || l.opening || l.asked || l.durable < l.end || l.gapsDue() || l.adrift(l.end) {
		return false
	}
	for _, f := range l.followers {
		if f.awaited() && (!f.intact || !f.linked || f.at < l.end || (f.leaving && len(l.copy.ISR) > l.copy.Topic.MinInSync)) {
			return false
		}
	}
	return !slices.ContainsFunc(l.standbys, func(s *standby) bool { return !l.standbyQuiet(s) })
}

// Followers lists the brokers that are to be sent the whole log. Observe may add to it.
func (l *Leader) Followers() []stream.BrokerID {
	ids := make([]stream.BrokerID, len(l.followers))
	for i, f := range l.followers {
		ids[i] = f.id
	}
	return ids
}

// Standbys lists the regions that are sent what is committed, while Streams allows. A standby's
// leader has none. Observe may change the list, and no method takes a region that has left it.
func (l *Leader) Standbys() []string {
	regions := make([]string, len(l.standbys))
	for i, s := range l.standbys {
		regions[i] = s.region
	}
	return regions
}
