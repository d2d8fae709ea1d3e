package decide

import (
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// How far a leader may run ahead of a standby (invariant 8), and what it records of that in etcd.

const (
	// unmirroredStride widens the reservations of a topic that is not mirrored. It has no standby to
	// confirm anything, so only they let it go on while etcd is away.
	unmirroredStride = 4096
	// drainWithin is how close an async standby must be before a drain makes acks wait for it.
	drainWithin = 500 * time.Millisecond
	// recordedGaps is how many of a log's gaps its record lists. The log knows them all.
	recordedGaps = 32
	// recordedEpochs is the same for the epochs that a term inherits.
	recordedEpochs = 32
)

func (l *Leader) maxStranded() stream.Offset { return stream.Offset(l.copy.Topic.MaxStranded) }

// aloneUpTo is a bound that the standby can compute whatever it holds.
func (l *Leader) aloneUpTo(s *standby) stream.Offset {
	return max(s.confirmed()+l.maxStranded(), l.copy.Reserved)
}

// synchronous also holds of an async partition while the standby lacks a transaction's batch (invariant 9).
// An async standby is promoted only after a drain or by force, so it is owed neither.
func (l *Leader) synchronous(s *standby) bool {
	return s.tight || ((!s.async || s.blocking) && (l.copy.Topic.Protection == Sync || s.confirmed() < l.transactional))
}

// ceiling is the highest end that may be acknowledged, as far as this standby is concerned.
func (l *Leader) ceiling(s *standby) stream.Offset {
	switch {
	case !l.awaits(s):
		return l.aloneUpTo(s)
	case l.synchronous(s):
		return s.confirmed()
	}
	return s.confirmed() + l.maxStranded()
}

// showable is how much of what is committed this standby lets the leader show. It is always the
// end of a batch, which the ceiling may not be.
func (l *Leader) showable(s *standby) stream.Offset {
	recorded := l.inheritanceRecorded()
	if recorded && l.committed <= l.ceiling(s) {
		return l.committed
	}
	// What earlier terms wrote can be read while acks wait. A cluster that was in sync had it all from
	// the former active, which therefore needs no word from etcd. A third cluster may have none of it.
	var shown stream.Offset
	wasInSync := l.reign.Loss == LossNone || l.reign.Loss == LossAsync
	if wasInSync && s.region == l.reign.Former {
		shown = min(l.committed, l.former.End)
	}
	if !recorded {
		return shown
	}
	// The gap goes with them, or readers would not learn where the log ends.
	if begins := min(l.committed, l.gaps.Translate(l.former.End)); begins <= l.aloneUpTo(s) {
		shown = max(shown, begins)
	}
	return max(shown, s.confirmed())
}

// inheritanceRecorded reports whether etcd says where this term's records begin, or has no need to.
func (l *Leader) inheritanceRecorded() bool {
	if was := l.copy.ProtectionAsOf(l.reign.Term); was == absent || was == None {
		return true
	}
	has := l.copy.Inherited
	return l.copy.InheritedIn == l.reign.Term && has.End == l.former.End && has.Last() == l.former.Last()
}

// Room reports whether a producer may append so many records now. If not, it is to wait for the
// standby or for a reservation. Safety does not rest on this, but on Visible.
func (l *Leader) Room(records int32, now Tick) bool {
	// A batch that is larger than the bound goes alone, and is not acknowledged alone.
	l.wanted = l.end + min(stream.Offset(records), l.maxStranded())
	if slices.ContainsFunc(l.standbys, func(s *standby) bool { return l.holdsBack(s, now) }) {
		return false
	}
	l.wanted = 0 // The batch may yet be refused, or be a duplicate.
	return true
}

// holdsBack reports whether the standby keeps the producer that last asked for room waiting.
func (l *Leader) holdsBack(s *standby, now Tick) bool {
	switch limit := l.copy.Topic.MaxLag; {
	case l.wanted <= l.end:
		return false
	case !l.awaits(s):
		return l.wanted > l.ceiling(s)
	case s.blocks() && s.out && s.confirmed() < l.former.End:
		return true // A retry would be acknowledged from what is only readable.
	case l.synchronous(s):
		return false // It waits for its ack instead.
	default:
		return l.wanted > l.ceiling(s) || (limit > 0 && s.lag(l.committed, now) > limit)
	}
}

// tighten makes acks wait for an async standby, if a drain asks for it and that pauses them little.
func (l *Leader) tighten(s *standby, now Tick) {
	if s.drain != 0 && !s.tight && s.linked && s.confirmed() >= l.inherited && s.lag(l.committed, now) <= drainWithin {
		s.tight, s.drainGoal = true, l.end
	}
}

func (l *Leader) drainDue(s *standby) bool {
	return s.tight && s.protection == Async && l.copy.Drained != s.drain && s.confirmed() >= s.drainGoal
}

// reservationDue looks ahead by half the bound, so that producers need not wait for etcd. It leaves
// out what the standby has confirmed, which a truncation or a new incarnation may take back.
func (l *Leader) reservationDue(s *standby, alone bool) bool {
	limit := l.maxStranded()
	unheard := l.copy.Heard[s.region] != s.recorded
	if l.copy.Topic.Protection == None {
		return (s.added && unheard) || (l.end > 0 && l.end+limit*unmirroredStride/2 > l.copy.Reserved)
	}
	reserved := max(l.copy.Reserved, limit)
	return !l.inheritanceRecorded() || unheard || (alone && max(l.end+limit/2, l.wanted) > reserved)
}

// adrift reports whether a leader without a standby must reserve before it shows up to an offset. A
// standby that is added later may be forced to take over, and skips only UnknownGap.
func (l *Leader) adrift(end stream.Offset) bool {
	return len(l.standbys) == 0 && l.active() && end > l.copy.Reserved+UnknownGap/2
}

// reserve moves the reservation above the log's end, and so above all that any earlier incarnation
// of a standby has let the leader acknowledge.
func (l *Leader) reserve(record *Partition) {
	ahead := l.maxStranded()
	if l.copy.Topic.Protection == None {
		ahead *= unmirroredStride
	}
	record.Reserved, record.Heard = max(record.Reserved, l.end+ahead), make(map[string]stream.Incarnation)
	maps.Copy(record.Heard, l.copy.Heard)
	for _, s := range l.standbys {
		record.Heard[s.region] = s.recorded
	}
	record.Inherited, record.InheritedIn = l.former, l.reign.Term
}

// gapsDue reports whether etcd lacks this term's word on the log's gaps, and they are committed.
func (l *Leader) gapsDue() bool {
	n := len(l.gaps)
	return n > 0 && l.active() && l.copy.GapsTerm != l.reign.Term && l.committed >= l.gaps[n-1].To
}

// Streams reports whether a standby is to be offered the log. One that is out may cut its own log
// on an offer, and its bound with it, so a reservation must first cover the earlier terms.
func (l *Leader) Streams(region string) bool {
	s := l.standby(region)
	return l.copy.Topic.Protection != None && !l.opening && (!s.out || l.inherited <= max(l.copy.Reserved, l.maxStranded()))
}
