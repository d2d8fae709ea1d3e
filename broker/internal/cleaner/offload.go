package cleaner

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// parallelUploads is how many partitions a broker tends at once.
	parallelUploads = 4
	// sweepEvery is how soon the objects of a deleted topic go if no broker that sweeps saw the deletion,
	// or if they landed after it.
	sweepEvery = 15 * time.Minute
	// sweepAgainAfter lets the uploads land that were under way as a topic was deleted.
	sweepAgainAfter = 30 * time.Second
	// confirmPatience bounds how long a sweep waits for etcd.
	confirmPatience = 10 * time.Second
)

// offload is a round of uploads and deletions, for the partitions that this broker leads in its cluster.
func (cfg Config) offload(ctx context.Context, _ clock) bool {
	var more atomic.Bool
	var turns errgroup.Group
	turns.SetLimit(parallelUploads)
	for l := range cfg.Tiered {
		if ctx.Err() != nil {
			break
		}
		turns.Go(func() error {
			if l.Tend(ctx) {
				more.Store(true)
			}
			return nil
		})
	}
	_ = turns.Wait() // No turn fails.
	return more.Load() && ctx.Err() == nil
}

// dropOffloaded applies local retention to the segments that the store has. A disk that is short of space keeps none of them.
func (r *retainer) dropOffloaded(c replica.Cleanable, outlines []log.Outline, now int64) error {
	to := c.Marks.Offloaded
	if to > 0 && !r.limit.pressed {
		to = min(to, expired(c.Cleaning.Local(), outlines, now))
	}
	for _, o := range slices.Backward(outlines) {
		if c.Log.Start() < o.End && o.End <= to {
			return c.Log.Offload(c.Confirm(o.End), c.Cuts)
		}
	}
	return nil
}

// sweeper deletes the objects of deleted topics, which have no leader to do so.
type sweeper struct {
	Config
	// seen is the tiered topics of this era's views, until their objects are gone.
	seen    map[stream.TopicID]bool
	view    *metadata.View
	due     bool
	sweptAt int64
}

func (s *sweeper) round(ctx context.Context, now clock) bool {
	if v := s.Metadata.View(); v != s.view {
		s.view = v
		for _, t := range v.Topics() {
			if !s.seen[t.ID] && t.Cleaning().Tiered {
				s.seen[t.ID] = true
			}
		}
		for id := range s.seen {
			s.due = s.due || v.TopicByID(id) == nil
		}
	}
	if (s.due || now()-s.sweptAt >= sweepEvery.Milliseconds()) && s.Sweeps(s.view) && s.sweep(ctx) == nil {
		if s.sweptAt = now(); s.due {
			s.due, s.sweptAt = false, s.sweptAt-(sweepEvery-sweepAgainAfter).Milliseconds()
		}
	}
	return false
}

func (s *sweeper) sweep(ctx context.Context) error {
	ids, err := s.Tier.Topics(ctx)
	if err != nil {
		return err
	}
	// A view from after the listing has heard of every topic that is in it, however new.
	confirming, cancel := context.WithTimeout(ctx, confirmPatience)
	defer cancel()
	v, err := s.Metadata.CaughtUp(confirming)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if v.TopicByID(id) != nil {
			continue
		}
		// A topic that a recovery of etcd did not know of was never deleted. One that was written to since, was.
		since := v.Lineage().Last().Term
		if s.seen[id] {
			since = 0
		}
		if err := s.Tier.DeleteTopic(ctx, id, since); err != nil {
			return err
		}
	}
	for id := range s.seen {
		if s.view.TopicByID(id) == nil {
			delete(s.seen, id)
		}
	}
	return nil
}
