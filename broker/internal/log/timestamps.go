package log

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// maxSearches bounds the memory of searches by time, each of which reads and decompresses whole batches.
const maxSearches = 2

// Found is a record that a search by time has found.
type Found struct {
	Offset    stream.Offset
	Timestamp int64
	Epoch     stream.Epoch
}

// OffsetForTime finds the first record in the files from Start on whose timestamp is at least the given one, among
// the batches that end at or below limit.
func (l *Log) OffsetForTime(timestamp int64, limit stream.Offset) (Found, bool, error) {
	if err := l.store.err(); err != nil {
		return Found{}, false, err
	}
	var first Found
	start, found := l.Start(), false
	visit := func(s *scanner) (bool, error) {
		if s.header.MaxTimestamp < timestamp {
			return true, nil
		}
		err := s.records(start, func(r Found) {
			if !found && r.Timestamp >= timestamp {
				first, found = r, true
			}
		})
		return !found, err
	}
	for _, e := range l.extents(start, limit) {
		if found || e.maxTimestamp < timestamp {
			continue
		}
		if err := l.search(e, start, limit, func(e indexEntry) bool { return e.maxBefore < timestamp }, visit); err != nil {
			return Found{}, false, fmt.Errorf("search partition %s: %w", l.partition, err)
		}
	}
	return first, found, nil
}

// MaxTimestamp finds the first record with the largest timestamp, among the same.
func (l *Log) MaxTimestamp(limit stream.Offset) (Found, bool, error) {
	largest, err := l.largestTimestamp(limit)
	if err != nil {
		return Found{}, false, fmt.Errorf("search partition %s: %w", l.partition, err)
	}
	return l.OffsetForTime(largest, limit)
}

// extents describes the segments that reach above start and begin below limit.
func (l *Log) extents(start, limit stream.Offset) []extent {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var extents []extent
	for _, seg := range l.segments {
		if seg.end.offset > start && seg.base < limit {
			extents = append(extents, seg.extent)
		}
	}
	return extents
}

// withView runs use on the segment that holds an offset.
func (l *Log) withView(at stream.Offset, use func(view) error) error {
	v, err := l.view(at)
	if err != nil {
		return err
	}
	if v.pin == nil {
		return ErrTruncated
	}
	defer v.release()
	return use(v)
}

// search visits the batches of one segment that have records from start on and end at or below limit,
// beginning at the last index entry that passes. A segment that was reclaimed meanwhile has none.
func (l *Log) search(e extent, start, limit stream.Offset, passes func(indexEntry) bool, visit func(*scanner) (bool, error)) error {
	l.store.searches <- struct{}{}
	defer func() { <-l.store.searches }()
	err := l.withView(e.base, func(v view) error {
		from := v.lastEntry(func(e indexEntry) bool { return e.offset <= start || passes(e) })
		return v.scan(from.boundary, func(s *scanner) (bool, error) {
			if s.header.End() <= start || s.header.End() > limit {
				return s.header.End() <= limit, nil
			}
			return visit(s)
		})
	})
	if e.base < l.Origin() {
		return nil
	}
	return err
}

// records shows each the records of the scanner's batch from start on.
func (s *scanner) records(start stream.Offset, each func(Found)) error {
	b, err := s.at(s.from.position, s.header.Size)
	if err != nil {
		return err
	}
	return batch.Records(b, func(r batch.Record) error {
		if r.Offset >= start {
			each(Found{r.Offset, r.Timestamp, s.header.Epoch})
		}
		return nil
	})
}

func (l *Log) largestTimestamp(limit stream.Offset) (int64, error) {
	start, largest := l.Start(), int64(noTimestamp)
	for _, e := range l.extents(start, limit) {
		// The index covers what is before an entry, which is of no use if some of that is trimmed.
		whole := e.base >= start
		if whole && e.end.offset <= limit {
			largest = max(largest, e.maxTimestamp)
			continue
		}
		passes := func(e indexEntry) bool { return whole && e.offset <= limit }
		if whole {
			largest = max(largest, view{extent: e}.lastEntry(passes).maxBefore)
		}
		err := l.search(e, start, limit, passes, func(s *scanner) (bool, error) {
			if s.header.Base < start || s.header.Records == 0 {
				return true, s.records(start, func(r Found) { largest = max(largest, r.Timestamp) })
			}
			largest = max(largest, s.header.MaxTimestamp)
			return true, nil
		})
		if err != nil {
			return 0, err
		}
	}
	return largest, nil
}
