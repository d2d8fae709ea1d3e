package group

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// write is one batch of one group's records, on its way to being acknowledged.
type write struct {
	entry   *entry
	records []record
	size    int
	end     stream.Offset
	applied chan struct{}
}

// appendLocked appends the records as one batch, so that they survive together or not at all.
// They take effect once they may be acknowledged, whether or not anyone still waits for them.
func (p *partition) appendLocked(now time.Time, e *entry, records []record) (*write, error) {
	encoded := make([]batch.Record, len(records))
	for i, r := range records {
		key, value := r.encode()
		encoded[i] = batch.Record{Timestamp: now.UnixMilli(), Key: key, Value: value}
	}
	b := batch.Build(encoded...)
	if len(p.writes) >= maxWrites || p.writeBytes+len(b) > maxWriteBytes {
		return nil, kerr.CoordinatorNotAvailable
	}
	end, err := p.leader.append(b)
	if errors.Is(err, kerr.NotEnoughReplicas) || log.LacksSpace(err) { // The log is as it was.
		return nil, kerr.CoordinatorNotAvailable
	}
	if err != nil {
		p.abandonLocked(err)
		return nil, kerr.NotCoordinator
	}
	w := &write{entry: e, records: records, size: len(b), end: end, applied: make(chan struct{})}
	p.writes = append(p.writes, w)
	p.writeBytes += w.size
	e.writes++
	if len(p.writes) == 1 {
		p.running.Go(func() { p.applyWrites(w) })
	}
	return w, nil
}

// applyWrites runs for as long as there are writes, beginning with the oldest.
func (p *partition) applyWrites(w *write) {
	for w != nil {
		err := p.leader.Await(p.ctx, w.end)
		p.mu.Lock()
		if err != nil || p.ctx.Err() != nil {
			p.abandonLocked(err)
			w = nil
		} else {
			w = p.applyOldestLocked()
		}
		p.mu.Unlock()
	}
}

// applyOldestLocked returns the write that was next at the moment of taking the oldest. If there
// was none, a write that this one leads to has its own applyWrites.
func (p *partition) applyOldestLocked() (next *write) {
	w, now := p.writes[0], time.Now()
	p.writes[0], p.writes = nil, p.writes[1:]
	if len(p.writes) > 0 {
		next = p.writes[0]
	}
	p.writeBytes -= w.size
	w.entry.writes--
	for _, r := range w.records {
		if r.snapshot != nil {
			w.entry.group.stored(now, r.snapshot.generation, nil)
		} else {
			p.setOffsetLocked(w.entry, r)
		}
	}
	close(w.applied)
	p.settleLocked(now, w.entry)
	return next
}

func (p *partition) setOffsetLocked(e *entry, r record) {
	if e.offsets == nil {
		e.offsets = map[stream.Partition]Position{}
	}
	before := len(e.offsets)
	e.offsets[r.partition] = r.position
	p.offsetCount += len(e.offsets) - before
}

// abandonLocked drops the state when a write's fate is unknown, as memory could then differ from
// the log. If this broker still leads, the next request loads the partition again.
func (p *partition) abandonLocked(err error) {
	if !p.ended(err) {
		p.logger.Warn("dropping group state after a failed write; it will be loaded again", "error", err)
	}
	p.closeLocked()
}

// ended reports whether err is only the end of the leadership or of the coordinator.
func (p *partition) ended(err error) bool {
	return p.ctx.Err() != nil || closed(p.leader.Done()) || errors.Is(err, kerr.NotLeaderForPartition)
}
