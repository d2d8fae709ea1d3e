package latest

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/failover/internal/status"
)

const (
	// findLimit bounds the work on one answer.
	findLimit = 30 * time.Second
	// standInLife is how long an answer stands in for one that is slow to come. It spans Prometheus's
	// default interval, or a scrape that never waits long enough would never get one.
	standInLife = 90 * time.Second
	// typingPatience is how long a search waits for a fresh table before the last one will do.
	typingPatience = 200 * time.Millisecond
	// scrapeWait outlasts a survey of a frozen zone without etcd.
	scrapeWait = 2*status.AskLimit + 500*time.Millisecond
	// A scrape waits only briefWait if there is an answer younger than recentEnough, since a
	// Prometheus that asks so often gives up soon.
	briefWait, recentEnough = 500 * time.Millisecond, 8 * time.Second
)

var errNoAnswer = errors.New("the controller has not found out yet; try again shortly")

// Shared is an answer that is found on demand, once for all who ask meanwhile.
type Shared[T any] struct {
	life  context.Context
	reuse time.Duration
	find  func(context.Context) T

	mu    sync.Mutex
	value *T
	found time.Time
	// finding is closed when the answer that is under way is complete. It is nil if none is.
	finding chan struct{}
}

// Share gives an answer again until it is older than reuse. The work on it ends with life.
func Share[T any](life context.Context, reuse time.Duration, find func(context.Context) T) *Shared[T] {
	return &Shared[T]{life: life, reuse: reuse, find: find}
}

// Get waits for a fresh answer. If ctx ends first the work goes on, and Get returns the answer before,
// or nil if that is older than standInLife.
func (s *Shared[T]) Get(ctx context.Context) *T {
	if finding := s.refresh(); finding != nil {
		select {
		case <-finding:
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.found) > standInLife {
		return nil
	}
	return s.value
}

// age is that of the last answer.
func (s *Shared[T]) age() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.found)
}

// refresh returns nil if the answer is fresh.
func (s *Shared[T]) refresh() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finding == nil && time.Since(s.found) >= s.reuse {
		s.finding = make(chan struct{})
		go func() {
			ctx, cancel := context.WithTimeout(s.life, findLimit)
			defer cancel()
			value := s.find(ctx)
			s.mu.Lock()
			defer s.mu.Unlock()
			close(s.finding)
			s.value, s.found, s.finding = &value, time.Now(), nil
		}()
	}
	return s.finding
}

// Await is Get with an error in place of nil.
func (s *Shared[T]) Await(ctx context.Context) (value T, err error) {
	if found := s.Get(ctx); found != nil {
		return *found, nil
	}
	return value, errNoAnswer
}

// ForSearch is Await for someone who is typing, and would rather have the last answer than wait.
func (s *Shared[T]) ForSearch(ctx context.Context) (T, error) {
	briefly, cancel := context.WithTimeout(ctx, typingPatience)
	defer cancel()
	if value, err := s.Await(briefly); err == nil {
		return value, nil
	}
	return s.Await(ctx)
}

// ForScrape is Get for no longer than Prometheus is likely to wait.
func (s *Shared[T]) ForScrape() *T {
	wait := scrapeWait
	if s.age() < recentEnough {
		wait = briefWait
	}
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	return s.Get(ctx)
}
