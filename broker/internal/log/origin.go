package log

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// A log whose first segments are gone has an origin: the summary of the last of them. Its end is
// where the first segment begins, or the log's end if there is none. Segments below it are leftovers.
// Unlike other summaries it is synced, and replaced whole. It also has the floor, below which the log cannot
// start: its own end, unless records below that are offloaded.
const originName = "origin"

// Origin is the first offset that the files hold. It is above Start only if records are offloaded.
func (l *Log) Origin() stream.Offset {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.origin()
}

func (l *Log) origin() stream.Offset {
	if len(l.segments) == 0 {
		return l.state.history.End
	}
	return l.segments[0].base
}

func (l *Log) originPath() string { return filepath.Join(l.dir(), originName) }

func encodeOrigin(st *state, floor stream.Offset) []byte {
	ext := emptyExtent(st.history.End)
	ext.kept = st.history.End - floor
	return summarise(&segment{extent: ext}, st).data
}

// decodeOrigin leaves out the open transactions. One with records from here on opens again by them,
// and compaction may have removed the marker of any other.
func decodeOrigin(data []byte) (st state, floor stream.Offset, err error) {
	ext, st, err := decodeAnySummary(data)
	st.transactions.open = nil
	return st, ext.floor(), err
}

func (e extent) floor() stream.Offset { return e.end.offset - e.kept }

// loadOrigin gives the zero state if there is no origin.
func (l *Log) loadOrigin() (st state, floor stream.Offset, err error) {
	data, err := l.store.readFile(l.originPath())
	if errors.Is(err, fs.ErrNotExist) {
		return state{}, 0, nil
	} else if err != nil {
		return state{}, 0, err
	}
	return decodeOrigin(data)
}

// originState is the state at Origin. The caller holds writeMu.
func (l *Log) originState() (state, error) {
	if l.origin() == 0 {
		return state{}, nil
	}
	st, _, err := l.loadOrigin()
	if err == nil && st.history.End != l.origin() {
		err = fmt.Errorf("%w: the log begins at offset %d, and its origin says %d", ErrCorrupt, l.origin(), st.history.End)
	}
	return st, l.blame(l.origin(), newSegmentFile(l.originPath()), err)
}

// writeOrigin durably replaces the origin. An error that has not stopped the store has changed nothing.
func (l *Log) writeOrigin(st *state, floor stream.Offset) error {
	s := l.store
	if err := s.fs.Mkdir(l.dir()); err == nil {
		s.rootDirty.Store(true)
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := s.replaceFile(l.originPath(), writeBytes(encodeOrigin(st, floor))); err != nil {
		return err
	}
	return errors.Join(s.syncDir(l.dir()), s.syncRoot())
}

// Seed is what a peer of the same cluster needs in order to begin its files at Origin.
func (l *Log) Seed() (seed []byte, origin stream.Offset, err error) {
	err = l.mutate("read the origin of", func() error {
		st, err := l.originState()
		seed, origin = encodeOrigin(&st, l.Offloaded().Base), st.history.End
		return err
	})
	return seed, origin, err
}

// Reseed drops all of a log that is a prefix of a peer's and ends below that one's Origin, and has it
// go on from there. Durable follows soon, as after an append.
func (l *Log) Reseed(seed []byte) error {
	return l.mutate("reseed", func() error {
		st, floor, err := decodeOrigin(seed)
		if err != nil {
			return fmt.Errorf("the seed cannot be read: %s", err.Error()) // It is no corruption of this disk.
		}
		if own := l.state.history; st.history.End <= own.End || own.Shared(st.history) != own.End {
			return fmt.Errorf("a seed at offset %d does not continue a log that ends at %d", st.history.End, own.End)
		}
		if before := l.store.options.BeforeFirst; l.state.history.End == 0 && before != nil {
			if err := before(l.partition); err != nil {
				return err
			}
		}
		l.syncMu.Lock()
		defer l.syncMu.Unlock()
		floor = max(floor, l.Start())
		if err := l.writeOrigin(&st, floor); err != nil {
			return err
		}
		defer l.store.unsynced.add(l)
		return l.dropLocked(len(l.segments), &st, floor)
	})
}

// dropLocked removes the first n segments, which an origin with this floor has left behind. If st is
// not nil, it becomes the log's state.
func (l *Log) dropLocked(n int, st *state, floor stream.Offset) error {
	l.mu.Lock()
	l.floor = floor
	paths := l.retireLocked(l.segments[:n])
	if l.segments = slices.Delete(l.segments, 0, n); st != nil {
		l.state = *st
	}
	l.mu.Unlock()
	return l.store.failOn(l.removeFiles(paths))
}

// retireLocked gives up segments that were not wrong, so reads of them that are under way go on. It
// returns the paths of their files. The caller holds mu.
func (l *Log) retireLocked(segments []*segment) (paths []string) {
	for _, seg := range segments {
		l.store.files.retire(seg.file)
		paths = append(paths, l.path(seg.base, summarySuffix), seg.file.path)
	}
	l.sealed = slices.DeleteFunc(l.sealed, func(s summary) bool { return s.segment.file.retired.Load() })
	return paths
}

// below is the state of an empty log at an offset below its origin. It has forgotten its producers.
func (s *state) below(end stream.Offset) state {
	st := state{history: stream.History{End: end}, transactions: transactions{end: min(s.transactions.end, end)}}
	for _, e := range s.history.Epochs {
		if e.Start < end {
			st.history.Epochs = append(st.history.Epochs, e)
		}
	}
	for _, g := range s.gaps {
		if g.From < end {
			g.Unfinished, g.To = g.Unfinished || g.To > end, min(g.To, end)
			st.gaps = append(st.gaps, g)
		}
	}
	return st
}
