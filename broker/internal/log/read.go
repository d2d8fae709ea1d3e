package log

import (
	"errors"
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
	filled   filled
	// omitted is how many bytes between from and to Dense has left out.
	omitted int64
}

// Hollow reports whether no batch has a record.
func (r Range) Hollow() bool { return r.filled == filled{} }

// Len is the size in bytes.
func (r Range) Len() int { return int(r.to.position - r.from.position - r.omitted) }

// End is the offset after the last batch.
func (r Range) End() stream.Offset { return r.to.offset }

// Base is the offset of the first batch.
func (r Range) Base() stream.Offset { return r.from.offset }

// WriteTo sends the batches, without copying them if w is a *net.TCPConn.
func (r Range) WriteTo(w io.Writer) (n int64, err error) {
	err = r.use(func(f vfs.File) error {
		if r.omitted > 0 {
			n, err = r.copyDense(w, f)
		} else {
			n, err = f.Send(w, r.from.position, int64(r.Len()))
		}
		return err
	})
	return n, err
}

// Bytes returns a copy of the batches.
func (r Range) Bytes() (b []byte, err error) {
	err = r.use(func(f vfs.File) error {
		if r.omitted > 0 {
			b, err = r.denseBytes(f)
			return err
		}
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

// pin keeps one segment's file open, or one chunk in its cache.
type pin struct {
	store    *Store
	file     *segmentFile
	open     vfs.File
	released atomic.Bool
	// The pin of a chunk has no store, and calls done instead.
	chunk *Chunk
	done  func()
}

func (p *pin) release() {
	switch {
	case p.released.Swap(true):
	case p.chunk != nil:
		p.done()
	default:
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
	log     *Log
	history stream.History
}

// view pins the segment that holds an offset. At the log's end there is none, and the pin is nil.
func (l *Log) view(at stream.Offset) (view, error) {
	if err := l.store.err(); err != nil {
		return view{}, err
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	switch end := l.state.history.End; {
	case at < l.origin() || at > end:
		return view{}, fmt.Errorf("offset %d is outside a log that runs from %d to %d: %w", at, l.origin(), end, kerr.OffsetOutOfRange)
	case at == end:
		return view{}, nil
	}
	seg := l.segments[l.segmentOf(at)]
	open, err := l.store.files.pin(seg.file)
	if err != nil {
		return view{}, l.blame(seg.base, seg.file, err)
	}
	return view{seg.extent, &pin{store: l.store, file: seg.file, open: open}, l, l.state.history}, nil
}

func (l *Log) segmentOf(at stream.Offset) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > at }) - 1
}

// seek finds where the batch that holds an offset begins. It trusts the headers on its way, so the
// answer stands only once that batch is verified.
func (v view) seek(offset stream.Offset) (at boundary, err error) {
	if i := sort.Search(len(v.recent), func(i int) bool { return v.recent[i].offset > offset }); i > 0 {
		return v.recent[i-1], nil
	}
	if at = v.lastEntry(func(e indexEntry) bool { return e.offset <= offset }).boundary; at.offset == offset {
		return at, nil
	}
	err = scan(v.open, at, v.end.position, func(s *scanner) (bool, error) {
		at = s.from
		return s.header.End() <= offset, nil
	})
	return at, v.explain(err)
}

// lastEntry is the last index entry that passes, or else the first.
func (v view) lastEntry(passes func(indexEntry) bool) indexEntry {
	i := sort.Search(len(v.index), func(i int) bool { return !passes(v.index[i]) })
	return v.index[max(i-1, 0)]
}

// scan visits verified batches.
func (v view) scan(from boundary, visit func(*scanner) (bool, error)) error {
	return v.explain(scanVerified(v.open, from, v.end.position, &v.history, visit))
}

// explain tells a read that raced with a truncation from one that met corruption. A truncation marks
// the file before it changes it.
func (v view) explain(err error) error {
	if err == nil || v.chunk != nil {
		return err
	}
	return v.log.blame(v.base, v.file, v.check(v.end, err))
}

// Read returns whole batches, beginning with the one that holds from. None ends above limit. They
// fit in maxBytes, except that the first is returned whatever its size. They come from one segment,
// so there may be more even if they fall short of both bounds. An empty Range ends at from. An
// offset below Origin or above End gives kerr.OffsetOutOfRange.
//
// Every batch has been verified. The Range stops short of a corrupt one, and if that would be the
// first, the error wraps ErrCorrupt.
func (l *Log) Read(from, limit stream.Offset, maxBytes int) (Range, error) {
	r, err := l.read(from, limit, int64(maxBytes))
	for errors.Is(err, ErrTruncated) { // What was cut may lie beyond what was asked for.
		r, err = l.read(from, limit, int64(maxBytes))
	}
	if err != nil {
		return Range{}, fmt.Errorf("read partition %s: %w", l.partition, err)
	}
	return r, nil
}

// ReadFresh is Read for batches that were appended a moment ago, and that go to a peer who checks them.
// It reads nothing to find them, and so does not verify them, unless they are not among the last few.
// Hollow and Dense do not apply to its Range.
func (l *Log) ReadFresh(from, limit stream.Offset, maxBytes int) (Range, error) {
	if v, _ := l.view(from); v.pin != nil { // Read explains any error.
		if start, end := v.recentBounds(from, limit, int64(maxBytes)); start != end {
			return Range{pin: v.pin, from: start, to: end}, nil
		}
		v.release()
	}
	return l.Read(from, limit, maxBytes)
}

// recentBounds is bounds from memory. It finds nothing unless one of the recent batches begins at from.
func (e extent) recentBounds(from, limit stream.Offset, maxBytes int64) (start, end boundary) {
	i := sort.Search(len(e.recent), func(i int) bool { return e.recent[i].offset >= from })
	if i == len(e.recent) || e.recent[i].offset != from {
		return start, start
	}
	for start, end = e.recent[i], e.recent[i]; end != e.end; {
		next := e.end
		if i++; i < len(e.recent) {
			next = e.recent[i]
		}
		if next.offset > limit || end != start && next.position-start.position > maxBytes {
			break
		}
		end = next
	}
	return start, end
}

func (l *Log) read(from, limit stream.Offset, maxBytes int64) (Range, error) {
	v, err := l.view(from)
	if v.pin == nil {
		return Range{to: boundary{offset: from}}, err
	}
	return v.read(from, limit, maxBytes)
}

// read hands the view's pin to the Range, or else releases it.
func (v view) read(from, limit stream.Offset, maxBytes int64) (r Range, err error) {
	r.pin = v.pin
	if r.from, r.to, r.filled, err = v.bounds(from, limit, maxBytes); r.from != r.to {
		return r, nil
	}
	v.release()
	return Range{to: boundary{offset: from}}, err
}

// bounds finds the good batches that a read may return, and any error that it met after them.
func (v view) bounds(from, limit stream.Offset, maxBytes int64) (start, end boundary, records filled, err error) {
	if limit <= from {
		return start, start, records, nil
	}
	if start, err = v.seek(from); err != nil {
		return start, start, records, err
	}
	end = start
	var padding int64
	err = scan(v.open, start, v.end.position, func(s *scanner) (bool, error) {
		// The first is verified even if it seems to end above limit, for that may be the corruption.
		first, next := s.from == start, s.to()
		if !first && (next.offset > limit || next.position-start.position > maxBytes) {
			return false, nil
		}
		if err := s.verify(&v.history); err != nil || next.offset > limit {
			return false, err
		}
		if end = next; s.header.Records > 0 {
			records = filled{end, padding}
		} else {
			padding += int64(s.header.Size)
		}
		return end.offset < limit && end.position-start.position < maxBytes, nil
	})
	if err = v.explain(err); errors.Is(err, ErrTruncated) {
		end = start
	}
	return start, end, records, err
}

// BytesFrom is the size of the files from an offset to its end. It reads no file, and so may count up
// to one step of the index too many.
func (l *Log) BytesFrom(offset stream.Offset) (bytes int64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if offset >= l.state.history.End || len(l.segments) == 0 {
		return 0
	}
	segments := l.segments[max(l.segmentOf(offset), 0):]
	for _, seg := range segments {
		bytes += seg.end.position
	}
	first := view{extent: segments[0].extent}
	if i := sort.Search(len(first.recent), func(i int) bool { return first.recent[i].offset > offset }); i > 0 {
		return bytes - first.recent[i-1].position
	}
	return bytes - first.lastEntry(func(e indexEntry) bool { return e.offset <= offset }).position
}
