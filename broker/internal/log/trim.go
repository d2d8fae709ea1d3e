package log

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// reclaimSegments is how many segments go in one hold of the log, for appends wait meanwhile.
const reclaimSegments = 4

// Start is the first offset that clients may read, or End if there is none. It may be inside a batch.
func (l *Log) Start() stream.Offset {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.startLocked()
}

func (l *Log) startLocked() stream.Offset { return max(l.start, l.floor) }

// DurableStart is an offset below which no loss of power would bring a record back.
func (l *Log) DurableStart() stream.Offset {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return min(max(l.durable.start, l.floor), l.durable.end)
}

// Trim raises Start, at once and durably later, when OnDurable is called. It frees no space.
func (l *Log) Trim(to stream.Offset) error {
	return l.mutate("trim", func() error {
		if to > l.state.history.End {
			return fmt.Errorf("offset %d is beyond the log's end at %d", to, l.state.history.End)
		}
		if to <= l.Start() {
			return nil
		}
		return l.record(func() (entry, error) { return entry{kind: entryTrimmed, log: l, span: Span{End: to}}, nil }, func(int64) error {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.start = to
			return nil
		})
	})
}

// Reclaim deletes the segments that lie wholly below Start. It works on a full disk too, as far as
// they have summaries.
func (l *Log) Reclaim() error {
	for l.segmentsBelow(l.Start()) > 0 {
		if err := l.mutate("reclaim the space of", func() error { return l.dropBelow(l.Start()) }); err != nil {
			return err
		}
	}
	return nil
}

// segmentsBelow counts those that end at or below an offset, up to as many as go at once.
func (l *Log) segmentsBelow(to stream.Offset) (n int) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for n < min(len(l.segments), reclaimSegments) && l.segments[n].end.offset <= to {
		n++
	}
	return n
}

func (l *Log) dropBelow(to stream.Offset) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	n := l.segmentsBelow(to)
	if n == 0 {
		return nil
	}
	_, st, err := l.rebuildLocked(n-1, l.segments[n-1].end.position)
	if err != nil {
		return err
	}
	// Recovery would otherwise take the journal's copies of these for what continues the log.
	if _, err := l.syncLocked(); err != nil {
		return err
	}
	floor := min(l.Start(), st.history.End)
	if err = l.writeOrigin(&st, floor); vfs.IsFull(err) && l.store.err() == nil {
		n, floor, err = l.adoptSummaryLocked(n, err)
	}
	if err != nil {
		return err
	}
	return l.dropLocked(n, nil, floor)
}

// adoptSummaryLocked makes an origin without writing a byte, by renaming the summary of the last of
// the first n segments that has a whole one and would not move Start. It returns how many that leaves
// behind, and the floor.
func (l *Log) adoptSummaryLocked(n int, full error) (int, stream.Offset, error) {
	s := l.store
	for ; n > 0; n-- {
		seg := l.segments[n-1]
		ext, _, ok := l.loadSummary(seg.base, seg.end.position)
		if !ok || ext.end != seg.end || !l.mayHaveFloor(ext.floor()) {
			continue
		}
		path := l.path(seg.base, summarySuffix)
		if err := s.withFile(path, func(f vfs.File, _ int64) error { return s.sync(f.Sync) }); err != nil {
			return 0, 0, err
		}
		if err := s.fs.Rename(path, l.originPath()); err != nil {
			return 0, 0, err
		}
		return n, ext.floor(), s.syncDir(l.dir())
	}
	return 0, 0, full
}

// mayHaveFloor reports whether a floor would neither raise Start nor let a crash take DurableStart back.
func (l *Log) mayHaveFloor(floor stream.Offset) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return floor <= l.startLocked() && max(floor, l.durable.start) >= l.floor
}
