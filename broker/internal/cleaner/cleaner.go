// Package cleaner applies retention and compaction to a broker's replicas. docs/cleaning.md gives
// the rules. The marks of package replica say how far it may go (invariant 10).
//
// Retention (retention.go) and compaction (compactor.go) each walk the replicas on a goroutine of
// their own, so that a long rewrite delays no deletion. Both decide from what the logs hold in
// memory, and touch a file only if there is work in it. Offloading (offload.go) has its own too, so that
// an object store that is down delays neither.
package cleaner

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// retryAfter is how long a partition is left alone after work on it has failed.
const retryAfter = time.Minute

// Config is what the cleaner works with.
type Config struct {
	// Name is the broker's, for the history.
	Name     string
	Policy   regions.StoragePolicy
	Replicas iter.Seq[replica.Cleanable]
	Logs     *log.Store
	Metadata *metadata.Store
	Logger   *slog.Logger

	// Tier is nil if the region has no object store. Sweeps picks the broker that clears up after deleted topics.
	Tier   *tier.Tier
	Tiered iter.Seq[*replica.Leader]
	Sweeps func(*metadata.View) bool
	// SetPressed, with a Tier, is told each round whether the disk is short of space.
	SetPressed func(bool)
}

// Run cleans until ctx ends. The logs must stay open until it returns.
func Run(ctx context.Context, cfg Config) {
	var all sync.WaitGroup
	all.Go(func() { repeat(ctx, cfg.Policy.CleanEvery, (&retainer{Config: cfg}).round) })
	all.Go(func() { repeat(ctx, cfg.Policy.CleanEvery, (&compactor{Config: cfg, maxKeys: maxKeys}).round) })
	if cfg.Tier != nil {
		all.Go(func() { repeat(ctx, cfg.Policy.CleanEvery, cfg.offload) })
		all.Go(func() {
			repeat(ctx, cfg.Policy.CleanEvery, (&sweeper{Config: cfg, seen: map[stream.TopicID]bool{}}).round)
		})
	}
	all.Wait()
}

// repeat pauses before each round, unless the last one left work.
func repeat(ctx context.Context, pause time.Duration, round func(context.Context, clock) (more bool)) {
	for wait := pause; ; {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		if wait = pause; round(ctx, wallClock) {
			wait = 0
		}
	}
}

// clock tells the time in milliseconds since 1970, like a record's timestamp.
type clock func() int64

func wallClock() int64 { return time.Now().UnixMilli() }

// setbacks holds when each partition whose work has failed may be tried again.
type setbacks map[stream.Partition]int64

func (s *setbacks) has(p stream.Partition) bool { return (*s)[p] != 0 }

func (s *setbacks) expire(now int64) {
	maps.DeleteFunc(*s, func(_ stream.Partition, until int64) bool { return until <= now })
}

// note takes the outcome of work on a replica. To be overtaken by an election, a truncation or
// retention is no failure: the next round starts afresh.
func (s *setbacks) note(logger *slog.Logger, c replica.Cleanable, what string, err error, now int64) {
	for _, overtaken := range []error{nil, context.Canceled, log.ErrTruncated, kerr.OffsetOutOfRange, kerr.NotLeaderForPartition} {
		if errors.Is(err, overtaken) {
			return
		}
	}
	if *s == nil {
		*s = setbacks{}
	}
	(*s)[c.Partition] = now + retryAfter.Milliseconds()
	if !log.Reported(err) {
		logger.Error(what+" failed, and will be tried again", "topic", c.Topic.Name, "partition", c.Partition.Index, "error", err)
	}
}
