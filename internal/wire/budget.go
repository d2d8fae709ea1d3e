package wire

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// ordinaryBytes parts the two lanes. Most clients send no request over 1 MiB.
	ordinaryBytes = 2 << 20
	// trialTimeout is how long a request may wait for its trial.
	trialTimeout = 30 * time.Second
)

var errNoTrial = fmt.Errorf("%w: it found no room for %s, while other new connections were sending large requests", ErrProtocol, trialTimeout)

// Budget bounds the bytes of the large requests that are being read or await their answers. A Reader
// that finds it spent stops reading, and TCP holds its client back.
//
// A frame claims all that it needs at once, so frames never wait for each other's halves. Three rules keep
// those that are never finished from starving the rest. Huge frames have a lane of their own. A frame
// from a connection that has sent none like it is on trial, and trials share half of a lane. And a frame
// that comes slowly is given up as soon as another waits.
type Budget struct{ ordinary, huge lane }

// NewBudget gives each lane half of so many bytes. A frame that is larger than its lane passes alone.
func NewBudget(bytes int) *Budget {
	b := new(Budget)
	for _, l := range []*lane{&b.ordinary, &b.huge} {
		l.size = bytes / 2
		l.room, l.trials.free = semaphore.NewWeighted(int64(l.size)), l.size/2
	}
	return b
}

// Spent reports whether a frame waits for room that others hold. A wait for a trial does not count.
func (b *Budget) Spent() bool { return b.ordinary.waiting.Load()+b.huge.waiting.Load() > 0 }

func (b *Budget) laneFor(bytes int) *lane {
	if bytes > ordinaryBytes {
		return &b.huge
	}
	return &b.ordinary
}

type lane struct {
	size    int
	room    *semaphore.Weighted
	waiting atomic.Int64
	trials  stack
}

// claim is one frame's share of a lane, and of its trials. The zero claim holds nothing.
type claim struct {
	lane         *lane
	bytes, trial int
	// held counts the claims of the frame's connection.
	held *atomic.Int64
}

func (l *lane) claim(ctx context.Context, bytes int, onTrial bool, held *atomic.Int64) (claim, error) {
	c := claim{lane: l, held: held}
	if onTrial {
		if err := l.trials.take(ctx, min(bytes, l.size/2)); err != nil {
			return claim{}, err
		}
		c.trial = min(bytes, l.size/2)
	}
	if bytes = min(bytes, l.size); !l.room.TryAcquire(int64(bytes)) {
		l.waiting.Add(1)
		defer l.waiting.Add(-1)
		if err := l.room.Acquire(ctx, int64(bytes)); err != nil {
			c.endTrial()
			return claim{}, err
		}
	}
	c.bytes = bytes
	held.Add(1)
	return c, nil
}

// wanted reports whether another frame waits for what this one holds.
func (c *claim) wanted() bool {
	return c.lane != nil && (c.lane.waiting.Load() > 0 || c.trial > 0 && c.lane.trials.crowded())
}

func (c *claim) endTrial() {
	if c.trial > 0 {
		c.lane.trials.give(c.trial)
		c.trial = 0
	}
}

func (c *claim) release() {
	if c.lane != nil {
		c.endTrial()
		c.lane.room.Release(int64(c.bytes))
		c.held.Add(-1)
		*c = claim{}
	}
}

// stack is a semaphore that serves the newest first, so that thousands of stalled frames cost a newcomer
// one turn and not thousands. Honest connections come here about once, so the oldest are reached too.
type stack struct {
	mu      sync.Mutex
	free    int
	waiters list.List // of *waiter
}

type waiter struct {
	bytes  int
	served chan struct{}
}

func (s *stack) take(ctx context.Context, bytes int) (err error) {
	s.mu.Lock()
	if bytes <= s.free {
		s.free -= bytes
		s.mu.Unlock()
		return nil
	}
	w := &waiter{bytes, make(chan struct{})}
	e := s.waiters.PushFront(w)
	s.mu.Unlock()
	select {
	case <-w.served:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(trialTimeout):
		err = errNoTrial
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-w.served:
		return nil
	default:
		s.waiters.Remove(e)
		return err
	}
}

// give stops at the first that does not fit, so that smaller ones beneath it cannot keep it waiting.
func (s *stack) give(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free += bytes
	for e := s.waiters.Front(); e != nil && e.Value.(*waiter).bytes <= s.free; e = s.waiters.Front() {
		w := s.waiters.Remove(e).(*waiter)
		s.free -= w.bytes
		close(w.served)
	}
}

func (s *stack) crowded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiters.Len() > 0
}
