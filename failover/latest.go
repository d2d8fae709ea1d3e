package failover

import (
	"context"
	"sync"
	"time"
)

const (
	// An answer is given again for this long after it was complete.
	statusReuse, lagReuse = time.Second, 5 * time.Second
	// findLimit bounds the work on one answer.
	findLimit = 30 * time.Second
	// standInLife is how long an answer stands in for one that is slow to come. It spans Prometheus's
	// default interval, or a scrape that never waits long enough would never get one.
	standInLife = 90 * time.Second
)

// latest is what a controller's routes know of the group. Nothing is asked while nobody looks, and
// no number of callers loads etcd or the brokers. Callers share the answers, and must not change them.
type latest struct {
	// A pair has pairStatus, and any other group has status.
	status     *shared[Status]
	pairStatus *shared[PairStatus]
	// lag has no Seconds, which cost a fetch each.
	lag *shared[ConsumerLag]
}

// newLatest works until ctx ends. pair is nil unless the group is one. Errors are among the answers' problems.
func newLatest(ctx context.Context, client *Client, pair *Pair) *latest {
	l := &latest{lag: share(ctx, lagReuse, func(ctx context.Context) ConsumerLag {
		lag, err := undatedLag(ctx, client, pair)
		if err != nil {
			return ConsumerLag{At: time.Now().UTC(), Groups: []GroupLag{}, Problems: []string{err.Error()}}
		}
		return lag
	})}
	if pair != nil {
		l.pairStatus = share(ctx, statusReuse, func(ctx context.Context) PairStatus { s, _ := pair.Status(ctx); return s })
	} else {
		l.status = share(ctx, statusReuse, func(ctx context.Context) Status { s, _ := client.Status(ctx); return s })
	}
	return l
}

func undatedLag(ctx context.Context, client *Client, pair *Pair) (ConsumerLag, error) {
	if pair == nil {
		return client.lag(ctx, "", undated)
	}
	ledgers, err := pair.connect(ctx)
	if err != nil {
		return ConsumerLag{}, err
	}
	return PairConsumers{ledgers}.lag(ctx, "", "", undated)
}

// shared is an answer that is found on demand, once for all who ask meanwhile.
type shared[T any] struct {
	life  context.Context
	reuse time.Duration
	find  func(context.Context) T

	mu    sync.Mutex
	value *T
	found time.Time
	// finding is closed when the answer that is under way is complete. It is nil if none is.
	finding chan struct{}
}

func share[T any](life context.Context, reuse time.Duration, find func(context.Context) T) *shared[T] {
	return &shared[T]{life: life, reuse: reuse, find: find}
}

// get waits for a fresh answer. If ctx ends first the work goes on, and get returns the answer before,
// or nil if that is older than standInLife.
func (s *shared[T]) get(ctx context.Context) *T {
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
func (s *shared[T]) age() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.found)
}

// refresh returns nil if the answer is fresh.
func (s *shared[T]) refresh() <-chan struct{} {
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
