package wan

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	maxExtraDelay = time.Minute
	// A throttled direction is one queue, first in first out, for all its connections. Once it takes
	// queueLimit to pass, senders are held back, as TCP's are by a router that drops: each then adds
	// only a turn's worth at a time, and its backlog waits in its own socket.
	queueLimit = 200 * time.Millisecond
	turn       = 10 * time.Millisecond
)

// Link is what is wrong with one direction between two sites. The zero Link is a sound one.
type Link struct {
	// Drop holds back data and closes, and hangs new connections, whichever site dials. Nothing is
	// closed. What was held arrives once the direction is mended.
	Drop bool `json:"drop,omitempty"`
	// Reset closes what is open and refuses what is new. Every connection between the two sites needs
	// both directions, so it ends them all, whichever site dialled.
	Reset bool `json:"reset,omitempty"`
	// BytesPerSecond is shared by all connections. Zero means no limit.
	BytesPerSecond int `json:"bytes_per_second,omitempty"`
	// ExtraDelay is added to half the round trip.
	ExtraDelay time.Duration `json:"extra_delay_ns,omitempty"`
}

func (l Link) check() error {
	if l.BytesPerSecond < 0 {
		return fmt.Errorf("a rate of %d bytes a second is negative; use 0 for no limit", l.BytesPerSecond)
	}
	if l.ExtraDelay < 0 || l.ExtraDelay > maxExtraDelay {
		return fmt.Errorf("an extra delay of %v is out of range; choose one from 0 to %v", l.ExtraDelay, maxExtraDelay)
	}
	return nil
}

// direction is the way from one site to another.
type direction struct {
	delay time.Duration

	mu    sync.Mutex
	state state
	// booked is when the throttle has passed all that it has been given.
	booked time.Time
}

type state struct {
	Link
	// mended is when the last drop ended. What was sent before then sets out again.
	mended time.Time
	// changed is closed when this state is replaced.
	changed chan struct{}
}

func newDirection(delay time.Duration) *direction {
	return &direction{delay: delay, state: state{changed: make(chan struct{})}}
}

func (d *direction) current() state {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.state
}

func (d *direction) set(l Link) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l == d.state.Link {
		return
	}
	d.booked = time.Now()
	if d.state.Drop {
		d.state.mended = d.booked
	}
	close(d.state.changed)
	d.state.Link, d.state.changed = l, make(chan struct{})
}

// enter puts the first of n bytes into the throttle's queue. It returns how many, when they leave it,
// and the state in which that holds.
func (d *direction) enter(n int) (part int, leaves time.Time, s state) {
	d.mu.Lock()
	defer d.mu.Unlock()
	rate := d.state.BytesPerSecond
	if rate == 0 {
		return n, time.Now(), d.state
	}
	part = min(n, max(rate/int(time.Second/turn), 1))
	d.booked = later(d.booked, time.Now()).Add(time.Duration(part) * time.Second / time.Duration(rate))
	return part, d.booked, d.state
}

// carry waits until what set out at that time has crossed. The delay runs from then and not from the
// call, so bytes in flight wait together.
func (d *direction) carry(ctx context.Context, sent time.Time) error {
	for ctx.Err() == nil {
		s := d.current()
		if s.Drop || s.Reset { // a reset is about to end ctx, and nothing may slip through first
			select {
			case <-s.changed:
			case <-ctx.Done():
			}
		} else if s.lastsUntil(ctx, later(sent, s.mended).Add(d.delay+s.ExtraDelay)) {
			return nil
		}
	}
	return ctx.Err()
}

// lastsUntil waits for a time, unless the state or ctx ends first.
func (s state) lastsUntil(ctx context.Context, t time.Time) bool {
	wait := time.Until(t)
	if wait <= 0 {
		return true
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-s.changed:
	case <-ctx.Done():
	}
	return false
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
