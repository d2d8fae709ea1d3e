package log

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// What leaves a log without being deleted goes to aside/<partition>/. A tail has a segment's format.
// A damaged file has whatever bytes were found. If a name is taken, ".1", ".2" and so on are added
// before the suffix.
//
//	<first offset>-<its epoch>.log    a tail
//	<first offset>-<its epoch>.tail   its description
//	<first offset>.damaged            what followed a log's good prefix
const (
	asideName     = "aside"
	damagedSuffix = ".damaged"
)

// tailCopy is a tail whose batches are in the aside folder, and that is still in the log.
type tailCopy struct {
	Span
	// last is the epoch of its last batch. With the span, that fixes its contents.
	last stream.Epoch
	tail stream.Tail
}

// SetAside durably copies the records from to onwards to the aside folder, describes them, and then
// truncates the log. It fills in what the log knows of the description. Repeating it after a crash
// makes no second copy. A corrupt tail is refused, and stays. Records that are offloaded are only
// described: their objects are kept until salvage has finished with them.
func (l *Log) SetAside(to stream.Offset, t stream.Tail) error {
	return l.mutate("set aside the tail of", func() error {
		if to < l.Start() {
			if err := l.raiseFloor(); err != nil {
				return err
			}
		}
		if max(to, l.Start()) == l.state.history.End {
			return l.truncate(to)
		}
		c, err := l.copyTail(to)
		if err != nil {
			return err
		}
		t.Name, t.Runs, t.Bytes = c.tail.Name, c.tail.Runs, c.tail.Bytes
		t.TopicID, t.Index, t.From = l.partition.Topic, l.partition.Index, c.tail.From
		if err := l.store.describe(t); err != nil {
			return err
		}
		l.copied.Store(nil)
		return l.truncate(to)
	})
}

// CopyTail does the slow part of SetAside ahead of it, and leaves the log as it is.
func (l *Log) CopyTail(to stream.Offset) error {
	return l.mutate("copy the tail of", func() error {
		if max(to, l.Start()) == l.state.history.End {
			return nil
		}
		_, err := l.copyTail(to)
		return err
	})
}

// Uncopied is about how many bytes SetAside would have to copy.
func (l *Log) Uncopied(to stream.Offset) int64 {
	if l.copyOf(to) != nil {
		return 0
	}
	return l.BytesFrom(max(to, l.Start()))
}

func (l *Log) copyOf(to stream.Offset) *tailCopy {
	h := l.History()
	if c := l.copied.Load(); c != nil && c.Span == (Span{to, h.End}) && c.last == h.Last() {
		return c
	}
	return nil
}

func (l *Log) copyTail(to stream.Offset) (*tailCopy, error) {
	if c := l.copyOf(to); c != nil {
		return c, nil
	}
	kept := max(to, l.Start())
	first, start, err := l.locateKept(to, kept)
	if err != nil {
		return nil, err
	}
	named := start.offset
	if kept < l.origin() {
		named = kept
	}
	c := &tailCopy{Span: Span{to, l.state.history.End}, last: l.state.history.Last()}
	content := func(w io.Writer) error {
		from := start
		c.tail = stream.Tail{From: to, Runs: l.offloadedRuns(kept)}
		for _, seg := range l.segments[first:] {
			err := l.readLocked(seg, func(f vfs.File) error {
				err := scanVerified(f, from, seg.end.position, &l.state.history, func(s *scanner) (bool, error) {
					addBatch(&c.tail, s.header, kept)
					return true, nil
				})
				if err != nil {
					return err
				}
				_, err = f.Send(w, from.position, seg.end.position-from.position)
				return err
			})
			if err != nil {
				return err
			}
			from = boundary{offset: seg.end.offset}
		}
		return nil
	}
	size := -start.position
	for _, seg := range l.segments[first:] {
		size += seg.end.position
	}
	name, err := l.copyAside(fileName(named, fmt.Sprintf("-%d", l.state.history.At(named))), segmentSuffix, size, content)
	if err != nil {
		return nil, err
	}
	c.tail.Name = name
	l.copied.Store(c)
	return c, nil
}

// locateKept is locate, but passes over the batches that were trimmed away or are offloaded.
func (l *Log) locateKept(to, start stream.Offset) (segment int, at boundary, err error) {
	if to >= 0 && start <= l.origin() {
		return 0, boundary{offset: l.origin()}, nil
	}
	if to < 0 || to == start {
		return l.locate(to)
	}
	err = l.withView(start, func(v view) error {
		at, err = v.seek(start)
		return err
	})
	return l.segmentOf(start), at, err
}

// addBatch leaves out the offsets below kept. It cannot tell which of those were vacant.
func addBatch(t *stream.Tail, h batch.Header, kept stream.Offset) {
	from := max(h.Base, kept)
	vacant := max(h.Vacant()-int64(from-h.Base), 0)
	switch last := len(t.Runs) - 1; {
	case h.InGap():
	case last >= 0 && !t.Runs[last].Offloaded && t.Runs[last].Epoch == h.Epoch && t.Runs[last].To == h.Base:
		t.Runs[last].To = h.End()
		t.Runs[last].Vacant += vacant
	default:
		t.Runs = append(t.Runs, stream.TailRun{Run: stream.Run{Epoch: h.Epoch, From: from, To: h.End()}, Position: t.Bytes, Vacant: vacant})
	}
	t.Bytes += int64(h.Size)
}

// copyAside durably stores the size bytes that content writes, unless a file of that stem already
// begins with them, as it does if a crash has left the log only partly truncated. It returns the
// file's name without the suffix.
func (l *Log) copyAside(stem, suffix string, size int64, content func(io.Writer) error) (string, error) {
	return l.putAside(stem, suffix,
		func(f vfs.File, has int64) (bool, error) {
			if has < size {
				return false, nil
			}
			theirs, ours := sha256.New(), sha256.New()
			_, err := f.Send(theirs, 0, size)
			err = errors.Join(err, content(ours))
			return bytes.Equal(theirs.Sum(nil), ours.Sum(nil)), err
		},
		func(path string) error { return l.store.replaceFile(path, content) })
}

// moveAside moves a whole segment. The caller syncs the folder that it leaves.
func (l *Log) moveAside(base stream.Offset) error {
	s, from := l.store, l.path(base, segmentSuffix)
	if err := s.withFile(from, func(f vfs.File, _ int64) error { return s.sync(f.Sync) }); err != nil {
		return err
	}
	_, err := l.putAside(fileName(base, ""), damagedSuffix,
		func(vfs.File, int64) (bool, error) { return false, nil },
		func(path string) error { return s.fs.Rename(from, path) })
	return err
}

// putAside calls put with the first free name, unless it meets a file that will do.
func (l *Log) putAside(stem, suffix string, willDo func(vfs.File, int64) (bool, error), put func(path string) error) (string, error) {
	s := l.store
	dir := s.path(asideName, l.partition.String())
	for _, d := range []string{filepath.Dir(dir), dir} {
		if err := s.makeDir(d); err != nil {
			return "", err
		}
	}
	for n, name := 1, stem; ; n, name = n+1, fmt.Sprintf("%s.%d", stem, n) {
		path := filepath.Join(dir, name+suffix)
		var done bool
		err := s.withFile(path, func(f vfs.File, size int64) (err error) {
			done, err = willDo(f, size)
			return err
		})
		if errors.Is(err, fs.ErrNotExist) && !done {
			done, err = true, put(path)
		}
		if err != nil {
			return "", err
		}
		if done {
			return name, s.syncDir(dir)
		}
	}
}
