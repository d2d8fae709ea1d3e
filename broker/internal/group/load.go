package group

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
)

// load rebuilds the partition's groups from its log. No request sees them until it has ended.
func (p *partition) load() {
	defer close(p.loaded)
	snapshots := map[string]*snapshot{}
	err := p.replay(func(r record) {
		e := p.findLocked(r.group)
		p.groups[r.group] = e
		if r.snapshot != nil {
			snapshots[r.group] = r.snapshot
		} else {
			p.setOffsetLocked(e, r)
		}
	})

	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	switch {
	case p.ended(err):
		p.closeLocked()
	case err != nil:
		if !log.Reported(err) {
			p.logger.Error("cannot load consumer groups; they are unavailable", "error", err)
		}
		p.failedAt, p.groups = now, nil
	default:
		for id, s := range snapshots {
			e := p.groups[id]
			e.group = restore(now, *s)
			p.scheduleLocked(now, e)
		}
	}
}

// replay calls applyLocked for each record of the log, in order.
func (p *partition) replay(applyLocked func(record)) error {
	// An earlier leader may have acknowledged anything up to the log's end, whatever is visible now.
	from, end := p.leader.bounds()
	if err := p.leader.Await(p.ctx, end); err != nil {
		return err
	}
	for from < end && p.ctx.Err() == nil {
		batches, next, err := p.leader.read(from, loadChunkBytes)
		if err == nil && next <= from {
			err = errors.New("the log ends early")
		}
		if err != nil {
			return fmt.Errorf("read at offset %d of %d: %w", from, end, err)
		}
		p.mu.Lock()
		err = eachRecord(batches, applyLocked)
		p.mu.Unlock()
		if err != nil {
			return fmt.Errorf("after offset %d: %w", from, err)
		}
		from = next
	}
	return nil
}

func eachRecord(batches []byte, each func(record)) error {
	for len(batches) > 0 {
		h, err := batch.Check(batches)
		if err != nil {
			return err
		}
		err = batch.Records(batches[:h.Size], func(raw batch.Record) error {
			r, err := decodeRecord(raw.Key, raw.Value)
			if err != nil {
				return fmt.Errorf("offset %d: %w", raw.Offset, err)
			}
			each(r)
			return nil
		})
		if err != nil {
			return err
		}
		batches = batches[h.Size:]
	}
	return nil
}

// needsReload reports whether the state was dropped, or failed to load long enough ago to try again.
func (p *partition) needsReload(now time.Time) bool {
	return p.ctx.Err() != nil || closed(p.loaded) && !p.failedAt.IsZero() && now.Sub(p.failedAt) >= loadRetry
}

// whenLoaded runs f under the partition's lock. It waits for the load, but only briefly.
func (p *partition) whenLoaded(ctx context.Context, f func(p *partition) error) error {
	if !closed(p.loaded) {
		select {
		case <-p.loaded:
		case <-ctx.Done():
			return kerr.CoordinatorLoadInProgress
		case <-time.After(time.Until(p.openedAt.Add(loadWait))):
			return kerr.CoordinatorLoadInProgress
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.ctx.Err() != nil:
		return kerr.NotCoordinator
	case !p.failedAt.IsZero():
		return kerr.CoordinatorNotAvailable
	}
	return f(p)
}
