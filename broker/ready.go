package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// readiness tells a rolling upgrade that the next broker may be stopped.
type readiness struct {
	*broker

	// The partitions are counted once for each view, however often anyone asks.
	mu      sync.Mutex
	counted *metadata.View
	behind  error
}

func (r *readiness) check(ctx context.Context) error {
	select {
	case <-r.Shutdown:
		return errors.New("it is shutting down")
	default:
	}
	if err := r.metadata.Ready(ctx); err != nil {
		return err
	}
	s, v := r.serving.Load(), r.metadata.View()
	switch {
	case s == nil:
		return errors.New("it is opening its logs, and has not registered yet")
	case !v.Live(s.self.Broker):
		return errors.New("the controller does not find it alive")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counted != v {
		r.counted, r.behind = v, catchingUp(v.View, r.self.Region, s.self.Broker)
	}
	return r.behind
}

// catchingUp leaves out partitions that have had no election yet, and those that are moving here: nothing counts on them.
func catchingUp(v decide.View, region string, self stream.BrokerID) error {
	var all, behind int
	for c := range v.Copies(region) {
		if c.Revision == 0 || !slices.Contains(c.Replicas, self) || c.Filling(self) {
			continue
		}
		all++
		if !v.Led(c, v.Live) || !slices.ContainsFunc(v.Intact(c, v.Live), func(m decide.Member) bool { return m.Broker == self }) {
			behind++
		}
	}
	if behind > 0 {
		return fmt.Errorf("%d of its %d partitions have no leader, or do not have it in their ISR yet", behind, all)
	}
	return nil
}
