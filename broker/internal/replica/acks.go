package replica

import (
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/link"
)

// answered takes a sink's Accept, Ack or End.
func (r *replica) answered(from *sourceLink, m link.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leader == nil {
		return
	}
	for _, f := range r.leader.feeds {
		if f.link != from || f.stream != m.Stream {
			continue
		}
		switch {
		case m.Kind == link.Accept && !f.open && m.Offset <= r.log.End():
			f.open, f.next, f.fresh = true, m.Offset, r.log.End()
		case m.Kind == link.Ack && f.open && m.Offset <= f.next:
			f.ackedLocked(m)
		default:
			f.retryLocked()
		}
		r.leader.stepLocked()
	}
}

func (f *feed) ackedLocked(m link.Message) {
	freed := 0
	for len(f.flight) > 0 && f.flight[0].end <= m.Offset {
		freed += f.flight[0].bytes
		f.flight = f.flight[1:]
	}
	f.inBytes -= freed
	if freed > 0 || m.Offset >= f.limitLocked() {
		f.pause = 0
	}

	l, now := f.leader, f.leader.r.m.now()
	// A peer may not join while it still has records that a Trim has answered for without it.
	if f.has = m.Marks; f.has.Start < min(l.marks.Start, m.Offset) && !f.awaitedLocked() {
		return
	}
	if f.standby != "" {
		l.state.StandbyAt(f.standby, m.Incarnation, m.Offset, now)
	} else {
		l.state.FollowerAt(decide.Member{Broker: f.follower, Session: f.link.conn.Peer.Session}, m.Offset, now)
	}
}
