package replica

import (
	"errors"
	"slices"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// A follower of the active cluster serves the consumers of its own zone, if its leader is in another
// (KIP-392). It shows only what that leader has said is visible.

// ErrAskLeader says that a follower cannot serve a read, and that the leader may.
var ErrAskLeader = errors.New("the follower is not in step with its leader")

// Follower reads a replica for as long as it takes one stream, and keeps up with it.
type Follower struct {
	r  *replica
	in *intake
}

// Follower returns this broker's replica of p in the active cluster, if it serves consumers now.
func (m *Manager) Follower(p stream.Partition) (Follower, bool) {
	r := m.existing(p)
	if r == nil {
		return Follower{}, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observeLocked()
	f := Follower{r, r.intake}
	return f, f.servingLocked()
}

// servingLocked is false in a standby, whose followers are told of nothing visible.
func (f Follower) servingLocked() bool {
	r, in := f.r, f.in
	return in != nil && in == r.intake && !in.ended && !in.overtaken && in.link.open() &&
		0 < in.marks.Visible && in.marks.Visible <= r.log.End() && slices.Contains(r.copy.ISR, r.m.self)
}

// Serving reports whether the follower is still in the ISR, and in touch with its leader.
func (f Follower) Serving() bool {
	f.r.mu.Lock()
	defer f.r.mu.Unlock()
	return f.servingLocked()
}

// Bounds holds only if the follower is Serving afterwards.
func (f Follower) Bounds() Bounds {
	f.r.mu.Lock()
	defer f.r.mu.Unlock()
	end := f.r.log.End()
	return boundsOf(f.r.log, min(f.in.marks.Visible, end), end, true)
}

// Read is like the leader's.
func (f Follower) Read(from stream.Offset, maxBytes int) (log.Range, error) {
	b := f.Bounds()
	found, err := f.r.read(b, from, b.Visible, maxBytes)
	if err = f.still(err); err != nil {
		found.Close()
		return log.Range{}, err
	}
	return found, nil
}

// ReadCommitted is like the leader's.
func (f Follower) ReadCommitted(from stream.Offset, maxBytes int) (log.Range, []log.Aborted, error) {
	found, aborted, err := f.r.readCommitted(f.Bounds(), from, maxBytes)
	if err = f.still(err); err != nil {
		found.Close()
		return log.Range{}, nil, err
	}
	return found, aborted, nil
}

// still follows a read: a follower's log is cut only after its stream has ended. The leader is the one
// to say that an offset is out of range, for that makes a consumer skip.
func (f Follower) still(err error) error {
	if err != nil && !errors.Is(err, tier.ErrPending) || !f.Serving() {
		return ErrAskLeader
	}
	return err
}

// Watch makes a non-blocking send whenever Bounds or Serving may have changed, until cancelled.
func (f Follower) Watch(wake chan<- struct{}) (cancel func()) { return f.r.watch(wake) }

// wakeReadersOf is for a link that has broken.
func (m *Manager) wakeReadersOf(broken *peerLink) {
	for _, r := range m.all() {
		r.mu.Lock()
		if r.intake != nil && r.intake.link == broken {
			r.wakeWatchersLocked()
		}
		r.mu.Unlock()
	}
}

// FollowerIn names a follower in another zone than the leader's that can serve an offset.
func (l *Leader) FollowerIn(zone string, from stream.Offset) (stream.BrokerID, bool) {
	r := l.r
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range l.feeds {
		if f.zone == zone && f.told.Visible > 0 && max(l.marks.Start, f.has.Start) <= from && from <= l.announced &&
			slices.ContainsFunc(r.view.Intact(r.copy, r.view.Live), f.leadsTo) {
			return f.follower, true
		}
	}
	return stream.NoBroker, false
}

// otherZone is a broker's zone, or empty if that is this broker's too.
func (m *Manager) otherZone(id stream.BrokerID) string {
	for _, region := range m.cfg.Topology.Sites() {
		if i := slices.IndexFunc(region.Brokers, func(b regions.Broker) bool { return stream.BrokerID(b.ID) == id }); i >= 0 &&
			region.Brokers[i].Zone != m.cfg.Self.Zone {
			return region.Brokers[i].Zone
		}
	}
	return ""
}

func (f *feed) leadsTo(m decide.Member) bool {
	return m == decide.Member{Broker: f.follower, Session: f.link.conn.Peer.Session}
}

// marksLocked is what the feed's peer is to be told. Visible costs a frame each time that it rises, so
// only those hear of it that may serve consumers.
func (f *feed) marksLocked() stream.Marks {
	marks := f.leader.marks
	if f.standby == "" {
		marks.Offloaded = f.leader.offloaded
	}
	if f.zone != "" && f.leader.state.Settled() {
		marks.Visible = f.leader.announced
	}
	return marks
}
