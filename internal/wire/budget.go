package wire

import (
	"context"
	"sync"
)

// Budget bounds the memory of the requests that are being read or await their answers. A Reader
// that finds it spent stops reading, and TCP holds its client back.
//
// Frames are charged as they grow, so half-read ones could spend it all and wait for each other.
// To prevent that, one frame at a time may overdraw it: the true bound is one frame higher.
type Budget struct {
	mu        sync.Mutex
	free      int
	overdrawn bool
	// released is closed at the next release. It is nil while nobody waits.
	released chan struct{}
}

// NewBudget makes a budget of so many bytes.
func NewBudget(bytes int) *Budget { return &Budget{free: bytes} }

// claim is one frame's share of a budget.
type claim struct {
	budget    *Budget
	bytes     int
	overdraws bool
}

func (c *claim) growTo(ctx context.Context, bytes int) error {
	for {
		released := c.tryGrowTo(bytes)
		if released == nil {
			return nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tryGrowTo returns nil if it succeeds, and otherwise what to wait for.
func (c *claim) tryGrowTo(bytes int) <-chan struct{} {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	switch more := bytes - c.bytes; {
	case c.overdraws:
	case more <= b.free:
		b.free -= more
		c.bytes = bytes
	case !b.overdrawn:
		b.overdrawn, c.overdraws = true, true
	default:
		if b.released == nil {
			b.released = make(chan struct{})
		}
		return b.released
	}
	return nil
}

func (c *claim) release() {
	if c.bytes == 0 && !c.overdraws {
		return
	}
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free += c.bytes
	if c.overdraws {
		b.overdrawn = false
	}
	c.bytes, c.overdraws = 0, false
	if b.released != nil {
		close(b.released)
		b.released = nil
	}
}
