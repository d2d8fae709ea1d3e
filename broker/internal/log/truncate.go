package log

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// Truncate removes the records from to onwards, where to is a batch boundary. If there are any,
// then on return they are gone for good and all before them is durable. A crash before that leaves
// the log ending anywhere from to up to its old end, or lower by what was not yet durable.
// Where compaction has put one filler across that boundary, the whole filler goes.
func (l *Log) Truncate(to stream.Offset) error {
	return l.mutate("truncate", func() error { return l.truncate(to) })
}

func (l *Log) truncate(to stream.Offset) error {
	if to == l.state.history.End {
		return nil
	}
	if to >= 0 && to < l.origin() {
		return l.truncateOrigin(to)
	}
	i, at, err := l.locate(to)
	if err != nil {
		return err
	}
	if to = at.offset; at.position == 0 && i > 0 {
		return l.truncateAt(to, i-1, l.segments[i-1].end.position)
	}
	return l.truncateAt(to, i, at.position)
}

// locate finds the segment of the batch that begins at an offset below End, and where in it that is.
// A segment's start takes no read, so that a partition can be deleted whatever its files hold.
func (l *Log) locate(offset stream.Offset) (segment int, at boundary, err error) {
	if segment = l.segmentOf(offset); segment >= 0 && l.segments[segment].base == offset {
		return segment, boundary{offset: offset}, nil
	}
	err = l.withView(offset, func(v view) error {
		if at, err = v.seek(offset); err != nil || at.offset == offset {
			return err
		}
		return v.scan(at, func(s *scanner) (bool, error) {
			if s.header.IsFiller() {
				return false, nil
			}
			return false, fmt.Errorf("offset %d is inside the batch from %d to %d", offset, at.offset, s.header.End())
		})
	})
	return segment, at, err
}

// truncateOrigin leaves an empty log that ends below its old origin.
func (l *Log) truncateOrigin(to stream.Offset) error {
	s, st, partial := l.store, l.state.below(to), l.originPath()+partialSuffix
	// The new origin is written before anything changes, so that a full disk only refuses the cut.
	if to > 0 {
		if err := s.writeFile(partial, writeBytes(encodeOrigin(&st, min(l.Start(), to)))); err != nil {
			return err
		}
	}
	return l.record(func() (entry, error) {
		_, err := l.syncLocked()
		return l.syncedEntry(entryTruncated, to), err
	}, func(frame int64) error {
		if err := s.journal.awaitCommit(frame); err != nil {
			return err
		}
		l.mu.Lock()
		paths := l.forgetLocked(0, st)
		l.mu.Unlock()
		// The segments go first, for a lower origin would make the first of them look like a stray.
		if err := l.removeFiles(paths); err != nil {
			return s.failOn(err)
		}
		if to == 0 {
			return s.failOn(l.removeFiles([]string{l.originPath()}))
		}
		if err := s.fs.Rename(partial, l.originPath()); err != nil {
			return s.failOn(err)
		}
		return s.syncDir(l.dir())
	})
}

// forgetLocked keeps so many segments, and returns the paths of the rest. The caller holds mu.
func (l *Log) forgetLocked(keep int, st state) (paths []string) {
	for _, gone := range l.segments[keep:] {
		l.store.files.drop(gone.file)
		paths = append(paths, l.path(gone.base, summarySuffix), gone.file.path)
	}
	l.segments, l.state = slices.Delete(l.segments, keep, len(l.segments)), st
	l.sealed = slices.DeleteFunc(l.sealed, func(s summary) bool { return s.segment.file.cutAt.Load() < s.covers })
	l.start, l.cleaning = min(l.start, st.history.End), l.cleaning.upTo(st.history.End)
	l.floor = min(l.floor, st.history.End)
	l.cuts++
	return paths
}

// truncateAt keeps segment i up to size, and those before it.
//
// The journal hears first. Its entry lowers what recovery expects to find, and voids the log's
// earlier entries, which is safe because the log has just been synced.
func (l *Log) truncateAt(to stream.Offset, i int, size int64) error {
	var ext extent
	var st state
	return l.record(func() (entry, error) {
		var err error
		if ext, st, err = l.rebuildLocked(i, size); err == nil {
			_, err = l.syncLocked()
		}
		return l.syncedEntry(entryTruncated, to), err
	}, func(frame int64) error {
		if err := l.store.journal.awaitCommit(frame); err != nil {
			return err
		}
		return l.store.failOn(l.cutLocked(i, ext, st))
	})
}

// rebuildLocked works out segment i's extent and the log's state as they were when that segment had
// the given size. It starts from the nearest summary below there.
func (l *Log) rebuildLocked(i int, size int64) (ext extent, st state, err error) {
	sizeOf := func(k int) int64 {
		if k == i {
			return size
		}
		return l.segments[k].end.position
	}
	k := i
	for ; k >= 0; k-- {
		var ok bool
		if ext, st, ok = l.loadSummary(l.segments[k].base, sizeOf(k)); ok {
			break
		}
	}
	if k < 0 {
		k, ext = 0, emptyExtent(l.segments[0].base)
		if st, err = l.originState(); err != nil {
			return ext, st, err
		}
	}
	for ; ; k++ {
		if ext.end.position < sizeOf(k) {
			err = l.readLocked(l.segments[k], func(f vfs.File) error {
				return scanVerified(f, ext.end, sizeOf(k), &l.state.history, func(s *scanner) (bool, error) {
					st.add(s.header, &ext, l.store.options.IndexBytes)
					return true, nil
				})
			})
		}
		if err != nil || k == i {
			return ext, st, err
		}
		ext = emptyExtent(l.segments[k+1].base)
	}
}

// cutLocked makes ext the extent of segment i and the end of the log, in memory and then on disk.
//
// A file that is cut takes no more appends. Checking a Range as it is sent would not do instead:
// sendfile returns while the socket still refers to the file's pages, and would pass on whatever is
// written to them next.
func (l *Log) cutLocked(i int, ext extent, st state) error {
	seg, size, keep := l.segments[i], ext.end.position, i+1
	if size == 0 {
		keep = i
	}
	shortened := size > 0 && size < seg.end.position
	var paths []string

	l.mu.Lock()
	if shortened {
		seg.file.cutAt.Store(size)
		seg.end, seg.maxTimestamp, seg.index, seg.recent, seg.aborted = ext.end, ext.maxTimestamp, ext.index, ext.recent, ext.aborted
		seg.firstTimestamp, seg.synced, seg.summarised = ext.firstTimestamp, size, 0
		paths = append(paths, l.path(seg.base, summarySuffix))
	}
	paths = append(paths, l.forgetLocked(keep, st)...)
	l.mu.Unlock()

	if err := l.removeFiles(paths); err != nil || !shortened {
		return err
	}
	return l.cutFile(seg)
}

// cutFile durably removes whatever follows a segment's last batch.
func (l *Log) cutFile(seg *segment) error {
	return l.store.files.with(seg.file, func(f vfs.File) error {
		if err := f.Truncate(seg.end.position); err != nil {
			return err
		}
		return l.store.sync(f.Sync)
	})
}

// removeFiles durably removes files from the log's folder, and the folder too if the log is empty.
func (l *Log) removeFiles(paths []string) error {
	s := l.store
	for _, path := range paths {
		if err := s.remove(path); err != nil {
			return err
		}
	}
	if len(l.segments) > 0 {
		return s.syncDir(l.dir())
	}
	left, err := s.fs.List(l.dir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.syncDir(l.dir()); err != nil || len(left) > 0 {
		return err
	}
	// If a crash brings it back, it is empty. If a Rewrite has just put a file in it, it stays until the next Open.
	if err := s.remove(l.dir()); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
