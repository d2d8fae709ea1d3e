package decide

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// StandbyPolicy says what a leader does about a standby that does not answer.
type StandbyPolicy struct {
	// Timeout is how long it may hold up producers before it is dropped.
	Timeout time.Duration
	// Block keeps acks waiting for it instead, whether etcd lists it as in sync or not, unless another
	// standby protects the group.
	Block bool
}

// standby is another cluster's copy, as the active leader knows it. That of an async partition is
// in sync while the bound on what may be stranded holds.
type standby struct {
	peer
	region string
	// incarnation is that of the log that reported; recorded is the one in the view.
	incarnation, recorded stream.Incarnation
	backlog               backlog

	// From the view: an exception covers the partition; it is a blanket one.
	out, blanketed bool
	// protection is the topic's, but no more than Async if the standby is async.
	protection Protection
	async      bool
	// added is set unless its region founded the group.
	added bool
	// blocking is set if the block policy is about this standby, and cover then names any other that protects.
	blocking bool
	cover    string
	// admitting is set while a write that removes the exception may still land.
	admitting bool

	// drain is the ID of the drain towards this standby, or 0. Once tight, acks wait for the standby
	// until that drain ends, and drainGoal is the log's end as they began to.
	drain     int64
	tight     bool
	drainGoal stream.Offset
}

// observeStandbys brings the list, and each standby in it, into line with the view.
func (l *Leader) observeStandbys(rewritten bool, now Tick) {
	if !l.active() {
		return
	}
	l.standbys = slices.DeleteFunc(l.standbys, func(s *standby) bool { return !l.view.Belongs(s.region) })
	reign := l.view.Reign()
	for _, region := range reign.Regions {
		if !reign.isStandby(region) {
			continue
		}
		if !slices.ContainsFunc(l.standbys, func(s *standby) bool { return s.region == region.Name }) {
			l.standbys = append(l.standbys, &standby{region: region.Name, peer: peer{since: now}})
		}
		s := l.standby(region.Name)
		s.observe(l.view, l.copy, region, rewritten)
		if s.blocking, s.cover = l.policy.Block && l.view.mustProtect(s.region), ""; s.blocking {
			s.cover, _ = l.view.cover(s.region)
		}
	}
}

// blocks reports whether acks wait for the standby even if it is out of sync.
func (s *standby) blocks() bool { return s.blocking && s.cover == "" }

func (s *standby) observe(v View, c Copy, region Region, rewritten bool) {
	s.out, s.blanketed = v.OutOfSync(s.region, c.ID), v.underBlanket(s.region, c.ID.Topic)
	s.recorded = v.Copy(s.region, c.Topic, c.ID.Index).Incarnation
	s.admitting = s.admitting && !rewritten
	// A goal that was set under a weaker protection does not cover what was acknowledged since.
	protection := c.Topic.Protection
	if protection == Sync && region.Async {
		protection = Async
	}
	s.joining = s.joining && s.admissible() && s.protection == protection && s.async == region.Async
	s.protection, s.async, s.added = protection, region.Async, region.Entry != 0

	var id int64
	if drain := v.Drain(); drain.To == s.region {
		id = drain.ID
	}
	s.tight = id != 0 && (c.Drained == id || (s.tight && s.drain == id))
	s.drain = id
}

// admissible is false under a blanket exception, which only the controller can take apart.
func (s *standby) admissible() bool { return s.out && !s.blanketed && s.incarnation == s.recorded }

// awaits reports whether acks are held to what the standby confirms: to that very offset if the
// partition is sync, and to within its bound if it is async.
func (l *Leader) awaits(s *standby) bool {
	return s.protection != None && (!s.out || s.admitting || s.joining || s.tight || s.blocks())
}

// confirmed counts only what the log that etcd names has committed (invariant 4).
func (s *standby) confirmed() stream.Offset {
	if s.incarnation != s.recorded {
		return 0
	}
	return s.at
}

func (l *Leader) standby(region string) *standby {
	return l.standbys[slices.IndexFunc(l.standbys, func(s *standby) bool { return s.region == region })]
}

// StandbyAt takes the offset below which a standby has committed this leader's log.
func (l *Leader) StandbyAt(region string, incarnation stream.Incarnation, at stream.Offset, now Tick) {
	s := l.standby(region)
	if s.incarnation != incarnation {
		s.forget()
		s.incarnation = incarnation
	}
	s.report(at, l.committed, now)
	s.backlog.trim(s.confirmed())
	l.advance(now)
}

// StandbyPassedOver says that a standby has confirmed all that it was sent, and that its link
// carries other partitions first. That is no silence of the standby's.
func (l *Leader) StandbyPassedOver(region string, now Tick) {
	if s := l.standby(region); s.linked && !l.synchronous(s) {
		s.since = now
	}
}

// StandbyGone says that the stream to a standby has ended.
func (l *Leader) StandbyGone(region string, now Tick) {
	l.standby(region).unlink(l.committed, now)
	l.advance(now)
}

// AwaitsStandby reports whether every ack waits for the standby.
func (l *Leader) AwaitsStandby(region string) bool {
	s := l.standby(region)
	return l.awaits(s) && l.synchronous(s)
}

// CatchingUp reports whether nothing waits for the standby, not even at a bound.
func (l *Leader) CatchingUp(region string) bool { return !l.awaits(l.standby(region)) }

// silent leaves out an async copy until it holds something up, for until then the bound holds and it may
// be promoted.
func (l *Leader) silent(s *standby, now Tick) bool {
	return s.confirmed() < l.committed && now-s.since >= l.policy.Timeout && (l.committed > l.ceiling(s) || l.holdsBack(s, now))
}

// proposeStandby adds to w and to the record what is due for a standby, and reports whether any was.
func (l *Leader) proposeStandby(w *Write, record *Partition, s *standby, now Tick) bool {
	key := ExceptionKey(s.region, l.copy.ID)
	silent := l.silent(s, now)
	if silent && s.joining {
		s.giveUp(l.committed, now)
	}
	changed, alone := true, s.out
	switch {
	case s.joined():
		// A new incarnation puts the exception again, so comparing that compares the incarnation.
		w.guard(l.view.Same(key), Guard{Key: BlanketKey(s.region)}, l.view.Same(TopicKey(l.copy.Topic.Name)))
		w.delete(key)
		s.admitting = true
	case s.admitting:
		// The standby failed while its admission was in flight. Any write shuts that one out.
	case !s.out && silent && s.protection != None && s.drain == 0 && (!s.blocking || (s.cover != "" && !l.silent(l.standby(s.cover), now))):
		if s.blocking {
			// Of two leaders that drop different standbys, only one succeeds.
			w.guard(Guard{Key: exceptionsOf(s.cover), Test: Empty})
		}
		w.put(key, Exception{Reason: ReasonSilent})
		w.tell(EventDropped, append(l.copy.attrs(), "standby", s.region, "reason", ReasonSilent, "see", "holdfast runbook mirror-lag")...)
		alone = true
	default:
		changed = false
	}
	if l.reservationDue(s, alone) {
		l.reserve(record)
		changed = true
	}
	if l.drainDue(s) {
		record.Drained, changed = s.drain, true
	}
	return changed
}

// standbyQuiet reports whether proposeStandby has nothing to add, however much time passes.
func (l *Leader) standbyQuiet(s *standby) bool {
	owes := l.awaits(s) && (s.joining || s.admitting || s.confirmed() < l.committed)
	return !owes && !l.reservationDue(s, s.out) && !l.drainDue(s)
}
