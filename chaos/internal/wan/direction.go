package wan

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	maxExtraDelay = time.Minute
	// turn is how long one connection may have a throttled direction before the others get it. It is
	// also the most unused time that can be made up for.
	turn = 10 * time.Millisecond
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

// carry waits until some of n bytes that were sent at that time have crossed, and returns how many.
// The delay runs from the sending and not from the call, so bytes in flight wait together. A signal,
// such as a close, has no bytes.
func (d *direction) carry(ctx context.Context, sent time.Time, n int) (int, error) {
	for ctx.Err() == nil {
		s := d.current()
		if s.Drop || s.Reset { // a reset is about to end ctx, and nothing may slip through first
			select {
			case <-s.changed:
			case <-ctx.Done():
			}
			continue
		}
		due := later(sent, s.mended).Add(d.delay + s.ExtraDelay)
		if !s.lastsUntil(ctx, due) {
			continue
		}
		if s.BytesPerSecond == 0 {
			return n, nil
		}
		part := min(n, max(s.BytesPerSecond/int(time.Second/turn), 1))
		if s.lastsUntil(ctx, d.book(due, time.Duration(part)*time.Second/time.Duration(s.BytesPerSecond))) {
			return part, nil
		}
	}
	return 0, ctx.Err()
}

// book takes the throttle's next free time, and returns its end. The time may begin a little in the
// past, so that timers which fire late do not lower the rate.
func (d *direction) book(ready time.Time, length time.Duration) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.booked = later(d.booked, later(ready, time.Now().Add(-turn))).Add(length)
	return d.booked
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
