package log

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// Found is a record that a search by time has found.
type Found struct {
	Offset    stream.Offset
	Timestamp int64
	Epoch     stream.Epoch
}

// OffsetForTime finds the first record whose timestamp is at least the given one, among the batches
// that end at or below limit.
func (l *Log) OffsetForTime(timestamp int64, limit stream.Offset) (Found, bool, error) {
	return l.find(timestamp, limit, func(best *Found, record Found) {
		if best.Offset < 0 && record.Timestamp >= timestamp {
			*best = record
		}
	})
}

// MaxTimestamp finds the first record with the largest timestamp, among the batches that end at or
// below limit.
func (l *Log) MaxTimestamp(limit stream.Offset) (Found, bool, error) {
	largest, err := l.largestTimestamp(limit)
	if err != nil {
		return Found{}, false, fmt.Errorf("search partition %s: %w", l.partition, err)
	}
	return l.find(largest, limit, func(best *Found, record Found) {
		if best.Offset < 0 || record.Timestamp > best.Timestamp {
			*best = record
		}
	})
}

// extents describes the segments that begin below limit.
func (l *Log) extents(limit stream.Offset) []extent {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var extents []extent
	for _, seg := range l.segments {
		if seg.base < limit {
			extents = append(extents, seg.extent)
		}
	}
	return extents
}

// withView runs use on the segment at base.
func (l *Log) withView(base stream.Offset, use func(view) error) error {
	v, err := l.view(base)
	if err != nil {
		return err
	}
	if v.pin == nil {
		return ErrTruncated
	}
	defer v.release()
	return use(v)
}

func (l *Log) largestTimestamp(limit stream.Offset) (largest int64, err error) {
	largest = noTimestamp
	for _, e := range l.extents(limit) {
		if e.end.offset <= limit {
			largest = max(largest, e.maxTimestamp)
			continue
		}
		err = l.withView(e.base, func(v view) error {
			entry := v.lastEntry(func(e indexEntry) bool { return e.offset <= limit })
			largest = max(largest, entry.maxBefore)
			return v.scan(entry.boundary, func(s *scanner) (bool, error) {
				if s.header.End() > limit {
					return false, nil
				}
				largest = max(largest, s.header.MaxTimestamp)
				return true, nil
			})
		})
	}
	return largest, err
}

// find shows choose the records of each batch whose header reaches timestamp, and stops after the
// first batch in which it chooses one.
func (l *Log) find(timestamp int64, limit stream.Offset, choose func(best *Found, record Found)) (Found, bool, error) {
	if err := l.store.err(); err != nil {
		return Found{}, false, err
	}
	best := Found{Offset: -1}
	visit := func(s *scanner) (bool, error) {
		if s.header.End() > limit {
			return false, nil
		}
		if s.header.MaxTimestamp < timestamp {
			return true, nil
		}
		b, err := s.at(s.from.position, s.header.Size)
		if err != nil {
			return false, err
		}
		err = batch.Records(b, func(r batch.Record) error {
			choose(&best, Found{r.Offset, r.Timestamp, s.header.Epoch})
			return nil
		})
		return best.Offset < 0, err
	}
	for _, e := range l.extents(limit) {
		if e.maxTimestamp < timestamp {
			continue
		}
		err := l.withView(e.base, func(v view) error {
			return v.scan(v.lastEntry(func(e indexEntry) bool { return e.maxBefore < timestamp }).boundary, visit)
		})
		if err != nil {
			return Found{}, false, fmt.Errorf("search partition %s: %w", l.partition, err)
		}
		if best.Offset >= 0 {
			return best, true, nil
		}
	}
	return Found{}, false, nil
}
