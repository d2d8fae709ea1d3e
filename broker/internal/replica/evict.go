package replica

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// evictRetry is how often a log that cannot go yet is looked at again.
	evictRetry       = time.Second
	parallelDiscards = 8
)

// evict forgets a replica that a view has shown elsewhere, or deleted. None is made for the partition until its log has gone.
func (m *Manager) evict(p stream.Partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.replicas, p)
	m.evicted[p] = true
	signal(m.evicting)
}

// evictOrphans finds the logs of topics that were deleted, and of replicas that moved, while this broker was down.
func (m *Manager) evictOrphans() {
	held := m.cfg.Logs.Partitions()
	m.mu.Lock()
	defer m.mu.Unlock()
	v := m.cfg.Metadata.View()
	for _, p := range held {
		// A replica evicts itself. Each is made on this same view, or one that moved just after it would leave its log.
		switch c, ours := m.copyIn(v, p); {
		case m.replicas[p] != nil || m.evicted[p]:
		case ours:
			m.replicas[p] = &replica{m: m, id: p, log: m.cfg.Logs.Log(p)}
		case v.TopicByID(p.Topic) == nil || c.Topic != nil:
			m.evicted[p] = true
			signal(m.evicting)
		}
	}
}

// discardEvicted deletes the logs of the evicted replicas until ctx ends.
func (m *Manager) discardEvicted(ctx context.Context) {
	var retry <-chan time.Time
	for failing := false; ; {
		select {
		case <-m.evicting:
		case <-retry:
		case <-ctx.Done():
			return
		}
		m.mu.RLock()
		due := slices.Collect(maps.Keys(m.evicted))
		m.mu.RUnlock()
		left, err := m.discardAll(ctx, due)
		if err != nil && !failing && ctx.Err() == nil {
			m.cfg.Logger.Warn("cannot delete the log of a replica that has moved away, or of a deleted topic", "error", err)
		}
		if failing, retry = err != nil, nil; left {
			retry = time.After(evictRetry)
		}
	}
}

func (m *Manager) discardAll(ctx context.Context, due []stream.Partition) (left bool, err error) {
	// A recovery from an older copy would take the empty log for a replica that has lost nothing. That only
	// makes its report too hopeful, so a full disk does not hold up the deletions that would relieve it.
	_ = m.cfg.SaveMetadata()
	var waiting atomic.Bool
	var all errgroup.Group
	all.SetLimit(parallelDiscards)
	for _, p := range due {
		all.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			if done, err := m.discard(p); !done {
				waiting.Store(true)
				return err
			}
			m.mu.Lock()
			delete(m.evicted, p)
			m.mu.Unlock()
			if r := m.find(p); r != nil { // It has been added again.
				r.refresh()
			}
			return nil
		})
	}
	err = all.Wait()
	return waiting.Load(), err
}

// discard deletes a log, once it has set aside what salvage may need of it (invariant 11).
func (m *Manager) discard(p stream.Partition) (done bool, err error) {
	v, own := m.cfg.Metadata.View(), m.cfg.Logs.Log(p)
	if c, ours := m.copyIn(v, p); c.Topic != nil && c.Topic.Name != stream.CanaryTopic {
		cut, known := decide.Discard(v.View, c, own.History())
		if !known {
			return ours, nil // A leader can now say where to cut it.
		}
		if cut.SetAside {
			tail := decide.DescribeTail(v.View, c, m.self.Broker, own.History().Last(), time.Now())
			if err := setAsideFrom(own, cut.To, tail); err != nil {
				return false, err
			}
			m.cfg.Logger.Info("set aside the tail of a replica that has moved away", "topic", c.Topic.Name, "partition", p.Index, "from", cut.To)
		}
	}
	err = m.cfg.Logs.Delete(p)
	return err == nil, err
}

// setAsideFrom begins with the batch that holds an offset.
func setAsideFrom(own *log.Log, from stream.Offset, tail stream.Tail) error {
	if from > max(own.Start(), own.Origin()) {
		first, err := own.Read(from, own.End(), 1)
		if err != nil {
			return fmt.Errorf("find where its tail begins: %w", err)
		}
		from = first.Base()
		first.Close()
	}
	return own.SetAside(from, tail)
}
