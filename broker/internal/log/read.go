package log

import (
	"fmt"
	"io"
	"sort"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// Range is a run of whole batches in one file, which it pins until Close. The zero Range is empty.
// If a truncation removes any of its batches, reading it fails with ErrTruncated.
type Range struct {
	pin      *pin
	from, to boundary
}

// Len is the size in bytes.
func (r Range) Len() int { return int(r.to.position - r.from.position) }

// End is the offset after the last batch.
func (r Range) End() stream.Offset { return r.to.offset }

// WriteTo sends the batches, without copying them if w is a *net.TCPConn.
func (r Range) WriteTo(w io.Writer) (n int64, err error) {
	err = r.use(func(f vfs.File) error {
		n, err = f.Send(w, r.from.position, int64(r.Len()))
		return err
	})
	return n, err
}

// Bytes returns a copy of the batches.
func (r Range) Bytes() (b []byte, err error) {
	err = r.use(func(f vfs.File) error {
		b = make([]byte, r.Len())
		return readAt(f, b, r.from.position)
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Close releases the file, for this Range and its copies. Closing again does nothing.
func (r Range) Close() {
	if r.pin != nil {
		r.pin.release()
	}
}

func (r Range) use(read func(vfs.File) error) error {
	if r.pin == nil {
		return nil
	}
	if err := r.pin.check(r.to, nil); err != nil {
		return err
	}
	return r.pin.check(r.to, read(r.pin.open))
}

// pin keeps one segment's file open.
type pin struct {
	store    *Store
	file     *segmentFile
	open     vfs.File
	released atomic.Bool
}

func (p *pin) release() {
	if !p.released.Swap(true) {
		p.store.files.unpin(p.file)
	}
}

// check returns err, unless there is a reason to distrust a read that went up to a boundary.
func (p *pin) check(to boundary, err error) error {
	switch {
	case p.released.Load():
		return fmt.Errorf("read %s: the range is closed", p.file.path)
	case p.file.cutAt.Load() < to.position:
		return ErrTruncated
	}
	return err
}

// view is a segment as it was at one moment.
type view struct {
	extent
	*pin
}

// view pins the segment that holds an offset. At the log's end there is none, and the pin is nil.
func (l *Log) view(at stream.Offset) (view, error) {
	if err := l.store.err(); err != nil {
		return view{}, err
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	switch end := l.state.history.End; {
	case at < 0 || at > end:
		return view{}, fmt.Errorf("offset %d is outside a log that ends at %d: %w", at, end, kerr.OffsetOutOfRange)
	case at == end:
		return view{}, nil
	}
	seg := l.segments[l.segmentOf(at)]
	open, err := l.store.files.pin(seg.file)
	if err != nil {
		return view{}, err
	}
	return view{seg.extent, &pin{store: l.store, file: seg.file, open: open}}, nil
}

func (l *Log) segmentOf(at stream.Offset) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > at }) - 1
}

// seek finds the last boundary that passes, and the one after it if there is one. The segment's
// start must pass, and after one boundary that fails all must.
func (v view) seek(passes func(boundary) bool) (at, next boundary, err error) {
	if passes(v.end) {
		return v.end, v.end, nil
	}
	if i := sort.Search(len(v.recent), func(i int) bool { return !passes(v.recent[i]) }); i > 0 {
		if i == len(v.recent) {
			return v.recent[i-1], v.end, nil
		}
		return v.recent[i-1], v.recent[i], nil
	}
	err = v.scan(v.lastEntry(func(e indexEntry) bool { return passes(e.boundary) }).boundary, func(s *scanner) (bool, error) {
		at, next = s.from, s.to()
		return passes(next), nil
	})
	return at, next, err
}

// lastEntry is the last index entry that passes, or else the first.
func (v view) lastEntry(passes func(indexEntry) bool) indexEntry {
	i := sort.Search(len(v.index), func(i int) bool { return !passes(v.index[i]) })
	return v.index[max(i-1, 0)]
}

func (v view) scan(from boundary, visit func(*scanner) (bool, error)) error {
	if err := scan(v.open, from, v.end.position, visit); err != nil {
		return v.check(v.end, err)
	}
	return nil
}

// Read returns whole batches, beginning with the one that holds from. None ends above limit. They
// fit in maxBytes, except that the first is returned whatever its size. They come from one segment,
// so there may be more even if they fall short of both bounds. An empty Range ends at from. An
// offset outside the log gives kerr.OffsetOutOfRange.
func (l *Log) Read(from, limit stream.Offset, maxBytes int) (Range, error) {
	r := Range{to: boundary{offset: from}}
	v, err := l.view(from)
	if v.pin != nil {
		var start, end boundary
		if start, end, err = v.bounds(from, limit, int64(maxBytes)); err == nil && start != end {
			return Range{v.pin, start, end}, nil
		}
		v.release()
	}
	if err != nil {
		return Range{}, fmt.Errorf("read partition %s: %w", l.partition, err)
	}
	return r, nil
}

func (v view) bounds(from, limit stream.Offset, maxBytes int64) (start, end boundary, err error) {
	if limit <= from {
		return start, start, nil
	}
	start, first, err := v.seek(func(b boundary) bool { return b.offset <= from })
	if err != nil || first.offset > limit {
		return start, start, err
	}
	end, _, err = v.seek(func(b boundary) bool {
		return b.offset <= first.offset || b.offset <= limit && b.position-start.position <= maxBytes
	})
	return start, end, err
}
