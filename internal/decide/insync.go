package decide

import (
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// standby is another cluster's copy, as the active leader knows it.
type standby struct {
	peer
	region string
	// incarnation is that of the log that reported; recorded is the one in the view.
	incarnation, recorded stream.Incarnation

	// From the view: an exception covers the partition; it is the blanket one.
	out, blanketed bool
	// admitting is set while a write that removes the exception may still land.
	admitting bool
}

func (s *standby) observe(v View, c Copy, rewritten bool) {
	s.out, s.blanketed = v.OutOfSync(s.region, c.ID), v.Blanketed(s.region)
	s.recorded = v.Copy(s.region, c.Topic, c.ID.Index).Incarnation
	s.admitting = s.admitting && !rewritten
	s.joining = s.joining && s.admissible()
}

// admissible is false under a blanket exception, which only the controller can take apart.
func (s *standby) admissible() bool { return s.out && !s.blanketed && s.incarnation == s.recorded }

func (s *standby) awaited() bool { return !s.out || s.admitting || s.joining }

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
	l.advance(now)
}

// StandbyGone says that the stream to a standby has ended.
func (l *Leader) StandbyGone(region string, now Tick) {
	l.standby(region).unlink(l.committed, now)
	l.advance(now)
}

// AwaitsStandby reports whether acks wait for the standby.
func (l *Leader) AwaitsStandby(region string) bool { return l.standby(region).awaited() }

// proposeStandby adds a drop or an admission to w, and reports whether it did.
func (l *Leader) proposeStandby(w *Write, s *standby, now Tick) bool {
	key := ExceptionKey(s.region, l.copy.ID)
	silent := s.confirmed() < l.committed && now-s.since >= l.standbyTimeout
	if silent && s.joining {
		s.giveUp(l.committed, now)
	}
	switch {
	case s.joined():
		// A new incarnation puts the exception again, so comparing that compares the incarnation.
		w.guard(l.view.Same(key), Guard{Key: BlanketKey(s.region)})
		w.delete(key)
		s.admitting = true
	case s.admitting:
		// The standby failed while its admission was in flight. Any write shuts that one out.
	case !s.out && silent:
		w.put(key, Exception{Reason: ReasonSilent})
		w.tell(EventDropped, append(l.copy.attrs(), "standby", s.region, "reason", ReasonSilent)...)
	default:
		return false
	}
	return true
}
