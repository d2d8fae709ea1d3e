package cleaner

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// retainer moves the starts of the partitions that this broker leads, and in every replica seals
// segments and deletes those below the start.
type retainer struct {
	Config
	// ends dates records without a timestamp, and births the segments that take appends.
	ends, births calendar
	setbacks     setbacks
	limit        diskLimit
	warm         bool // a round has run
}

func (r *retainer) round(ctx context.Context, now clock) bool {
	r.ends.turn()
	r.births.turn()
	r.setbacks.expire(now())
	r.measureDisk()
	for c := range r.Replicas {
		if ctx.Err() != nil {
			return false
		}
		outlines := r.ends.outlines(c.Partition, c.Log, now())
		if n := len(outlines); n > 0 && !outlines[n-1].Sealed && r.sealDue(c, outlines[n-1], now()) {
			c.Log.Seal()
		}
		if r.setbacks.has(c.Partition) {
			continue
		}
		// A full disk is no reason to pause the work that makes room.
		if err := errors.Join(r.expire(c, outlines, now()), c.Log.Reclaim(), r.dropOffloaded(c, outlines, now())); !log.LacksSpace(err) {
			r.setbacks.note(r.Logger, c, "retention", err, now())
		}
	}
	r.warm = true
	r.recordOutrun(ctx, now())
	return false
}

// sealDue counts a segment's age by the broker's clock, since records with old timestamps would
// otherwise get a segment each round. Only one that an earlier run began goes by its first record.
func (r *retainer) sealDue(c replica.Cleanable, last log.Outline, now int64) bool {
	born, age := now, c.Cleaning.SegmentMs
	if !r.warm && !last.Hollow {
		born = min(now, last.FirstTimestamp)
	}
	if c.Cleaning.Compact {
		age = min(age, c.Cleaning.MaxCompactionLagMs)
	}
	if local := c.Cleaning.LocalRetentionMs; c.Cleaning.Tiered && local >= 0 {
		age = min(age, local)
	}
	// A segment that cleaning has reached must stop growing, or what is dead in it would never go.
	progress, _ := c.Log.Cleaning()
	return now-r.births.since(place{c.Partition, last.Base}, born) >= age || max(c.Log.Start(), progress.Clean) > last.Base
}

func (r *retainer) expire(c replica.Cleanable, outlines []log.Outline, now int64) error {
	if c.Leader == nil || !c.Cleaning.Delete {
		return nil
	}
	offloaded, known := c.Leader.OffloadedOutlines()
	if !known {
		return nil // They come first, and may be younger than their successors.
	}
	to := expired(c.Cleaning, append(r.ends.dated(c.Partition, offloaded, now), outlines...), now)
	if to <= c.Marks.Start {
		return nil
	}
	outrun, err := c.Leader.Expire(to, r.limit.pressed)
	for _, o := range outrun {
		r.warnOutrun(c, o)
	}
	return err
}

// expired is the end of the first segments that retention lets go, or 0. As in Kafka, one goes when
// its newest record is too old, or when the rest are large enough without it. The last may go too.
func expired(policy decide.Cleaning, outlines []log.Outline, now int64) (to stream.Offset) {
	var rest int64
	for _, o := range outlines {
		rest += o.Bytes
	}
	for _, o := range outlines {
		rest -= o.Bytes
		old := policy.RetentionMs >= 0 && now-o.MaxTimestamp > policy.RetentionMs
		switch {
		case o.Hollow: // It neither holds retention up nor moves it.
		case old || policy.RetentionBytes >= 0 && rest >= policy.RetentionBytes:
			to = o.End
		default:
			return to
		}
	}
	return to
}
