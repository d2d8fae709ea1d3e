// Package follow keeps work and values in step with a server's list of servers, which changes as it runs.
// No change is missed: the channel that tells of the next one is always taken before the list is read.
package follow

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// Changing is a list whose Changed is closed when it next changes.
type Changing interface {
	Changed() <-chan struct{}
}

// List can also give a copy of itself that does not change.
type List[L any] interface {
	Changing
	Now() L
}

// Each runs work for everything that list names, for as long as it does, and returns once ctx and all work
// have ended. The work for an entry that changes has ended before that for its new form begins.
func Each[S comparable](ctx context.Context, t Changing, list func() []S, work func(context.Context, S)) {
	type job struct {
		end   context.CancelFunc
		ended chan struct{}
	}
	jobs := make(map[S]job)
	var working sync.WaitGroup
	defer working.Wait()
	for ctx.Err() == nil {
		changed, wanted := t.Changed(), list()
		for s, j := range jobs {
			if !slices.Contains(wanted, s) {
				j.end()
				<-j.ended
				delete(jobs, s)
			}
		}
		for _, s := range wanted {
			if _, running := jobs[s]; !running {
				own, end := context.WithCancel(ctx)
				j := job{end, make(chan struct{})}
				jobs[s] = j
				working.Go(func() { defer close(j.ended); work(own, s) })
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Derived returns a function that answers as derive does, and calls it again only when the list has changed.
// derive gets its last answer, and is never called twice at once.
func Derived[L List[L], T any](t L, derive func(now L, last T) T) func() T {
	type made struct {
		value T
		from  <-chan struct{}
	}
	var mu sync.Mutex
	var latest atomic.Pointer[made]
	var none T
	first := &made{from: t.Changed()}
	first.value = derive(t.Now(), none)
	latest.Store(first)
	return func() T {
		if m := latest.Load(); m.from == t.Changed() {
			return m.value
		}
		mu.Lock()
		defer mu.Unlock()
		if m, from := latest.Load(), t.Changed(); m.from != from {
			latest.Store(&made{derive(t.Now(), m.value), from})
		}
		return latest.Load().value
	}
}
