package replica

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/stream"
)

type waiter struct {
	end     stream.Offset
	reached chan struct{}
}

// Await returns nil once every record below end may be acknowledged. After an error they may be
// kept or not.
func (l *Leader) Await(ctx context.Context, end stream.Offset) error {
	return l.AwaitUntil(ctx, end, nil)
}

// AwaitUntil is Await with a timer for its deadline, which costs far less than a context.
func (l *Leader) AwaitUntil(ctx context.Context, end stream.Offset, expired <-chan time.Time) error {
	w := waiter{end: end}
	l.r.mu.Lock()
	if l.announced >= end {
		l.r.mu.Unlock()
		return nil
	}
	w.reached = make(chan struct{})
	l.waiters = slices.Insert(l.waiters, l.waitersUpTo(end), w)
	l.r.mu.Unlock()

	var err error
	select {
	case <-w.reached:
		return nil
	case <-l.done:
		err = kerr.NotLeaderForPartition
	case <-ctx.Done():
		err = ctx.Err()
	case <-expired:
		err = context.DeadlineExceeded
	}
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	if l.announced >= end {
		return nil
	}
	l.waiters = slices.DeleteFunc(l.waiters, func(other waiter) bool { return other == w })
	return err
}

func (l *Leader) waitersUpTo(end stream.Offset) int {
	n, _ := slices.BinarySearchFunc(l.waiters, end+1, func(w waiter, o stream.Offset) int { return cmp.Compare(w.end, o) })
	return n
}

// awaitLocked lets go of the mutex until done holds, which it asks after every event.
func (l *Leader) awaitLocked(ctx context.Context, done func() bool) error {
	for !l.ended && !done() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if l.room == nil {
			l.stepLocked() // It may now have a reservation or a drop to propose.
			l.room = make(chan struct{})
		}
		changed := l.room
		l.r.mu.Unlock()
		select {
		case <-changed:
		case <-l.done:
		case <-ctx.Done():
		}
		l.r.mu.Lock()
	}
	if l.ended {
		return kerr.NotLeaderForPartition
	}
	return nil
}
