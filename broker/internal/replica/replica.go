package replica

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// replica is this broker's log of one partition, and its present role. It has no goroutine.
type replica struct {
	m   *Manager
	id  stream.Partition
	log *log.Log
	// objects is nil until this seat has needed the object store.
	objects atomic.Pointer[tier.Shelf]

	mu   sync.Mutex
	view *metadata.View
	copy decide.Copy
	// cleaning is that of copy.Topic.
	cleaning decide.Cleaning
	// retired is set once the replica has moved, the topic is deleted or the broker stops.
	retired bool
	// copying is set while a large tail is copied aside, and copyErr is how that failed.
	copying bool
	copyErr error
	// downloads counts the times that a read of the object store became worth repeating.
	downloads int64

	// An active leader has only leader, a follower only intake, and a standby's leader both.
	leader *Leader
	intake *intake
	// watchers are the reads that wait for either.
	watchers map[chan<- struct{}]int
}

// refresh brings the replica up to the latest view, and its feeds onto the present links.
func (r *replica) refresh() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.observeLocked() && r.leader != nil {
		r.leader.routeLocked()
	}
}

// observeLocked takes the role that the latest view gives, and reports whether that view was new.
func (r *replica) observeLocked() bool {
	v := r.m.cfg.Metadata.View()
	if v == r.view || r.retired {
		return false
	}
	c, ours := r.m.copyIn(v, r.id)
	if !ours {
		r.retireLocked()
		r.m.evict(r.id)
		return true
	}
	if r.view != nil && v.Seat(c) != r.view.Seat(r.copy) {
		r.resignLocked() // This is the fence.
	}
	if c.Topic != r.copy.Topic {
		r.cleaning = c.Topic.Cleaning()
		r.log.SetSegmentBytes(r.cleaning.SegmentBytes)
		r.log.SetTiered(r.cleaning.Tiered)
	}
	if c.Leader == r.m.self && r.copy.Revision != 0 && c.Revision != r.copy.Revision {
		r.m.cfg.Metrics.ISRChanged(absent(r.copy.ISR, c.ISR), absent(c.ISR, r.copy.ISR))
	}
	r.view, r.copy = v, c

	switch {
	case r.leader != nil:
		r.leader.state.Observe(v.View, c, r.m.now())
		r.leader.feedStandbysLocked()
	case c.Leader == r.m.self:
		r.log.SetUnread(false)
		r.leader = newLeader(r)
		r.leader.openLocked()
	default:
		r.wakeWatchersLocked() // It may have left the ISR.
		return true
	}
	r.leader.feedFollowersLocked()
	r.leader.routeLocked()
	return true
}

// absent counts the members that another ISR lacks.
func absent(members, from []decide.Member) (n int) {
	for _, m := range members {
		if !slices.Contains(from, m) {
			n++
		}
	}
	return n
}

func (r *replica) resignLocked() {
	r.objects.Store(nil)
	if r.leader != nil {
		r.leader.endLocked()
		r.leader = nil
	}
	if r.intake != nil {
		r.intake.endLocked(decide.ErrStale)
		r.intake = nil
	}
}

func (r *replica) retireLocked() {
	r.resignLocked()
	r.retired = true
}

func (r *replica) synced() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leader != nil {
		r.leader.state.Synced(r.log.Durable(), r.m.now())
		r.leader.stepLocked()
	} else if r.intake != nil {
		r.intake.scheduleLocked()
	}
}
