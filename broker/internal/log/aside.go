package log

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// What leaves a log without being deleted goes to aside/<partition>/. A tail has a segment's format.
// A damaged file has whatever bytes were found. If a name is taken, ".1", ".2" and so on are added
// before the suffix.
//
//	<first offset>-<its epoch>.log    a tail
//	<first offset>.damaged            what followed a log's good prefix
const (
	asideName     = "aside"
	damagedSuffix = ".damaged"
)

// SetAside durably copies the records from to onwards to the aside folder, and then truncates the
// log. Repeating it after a crash makes no second copy. A corrupt tail is refused, and stays.
func (l *Log) SetAside(to stream.Offset) error {
	return l.mutate("set aside the tail of", func() error {
		if to == l.state.history.End {
			return nil
		}
		first, start, err := l.locate(to)
		if err != nil {
			return err
		}
		tail := func(w io.Writer) error {
			from := start
			for _, seg := range l.segments[first:] {
				err := l.readLocked(seg, func(f vfs.File) error {
					if err := scanVerified(f, from, seg.end.position, &l.state.history, everyBatch); err != nil {
						return err
					}
					_, err := f.Send(w, from.position, seg.end.position-from.position)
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
		stem := fileName(to, fmt.Sprintf("-%d", l.state.history.At(to)))
		if err := l.copyAside(stem, segmentSuffix, size, tail); err != nil {
			return err
		}
		return l.truncate(to)
	})
}

// copyAside durably stores the size bytes that content writes, unless a file of that stem already
// begins with them, as it does if a crash has left the log only partly truncated.
func (l *Log) copyAside(stem, suffix string, size int64, content func(io.Writer) error) error {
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
	return l.putAside(fileName(base, ""), damagedSuffix,
		func(vfs.File, int64) (bool, error) { return false, nil },
		func(path string) error { return s.fs.Rename(from, path) })
}

// putAside calls put with the first free name, unless it meets a file that will do.
func (l *Log) putAside(stem, suffix string, willDo func(vfs.File, int64) (bool, error), put func(path string) error) error {
	s := l.store
	dir := s.path(asideName, l.partition.String())
	for _, d := range []string{filepath.Dir(dir), dir} {
		if err := s.makeDir(d); err != nil {
			return err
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
			return err
		}
		if done {
			return s.syncDir(dir)
		}
	}
}
