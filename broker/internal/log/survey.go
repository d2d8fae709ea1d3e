package log

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// survey is the recovery of one partition: what it should hold, what it does, and what to do.
type survey struct {
	log *Log

	// From the checkpoint and the journal:
	expected frontier      // what may have been reported durable
	synced   stream.Offset // what the segments are known to have made durable
	copies   []journaled   // in order, but perhaps with gaps where large appends were
	epochs   epochSpans

	// From examine, which also gives the log its good prefix:
	unproven  []stretch       // of that prefix, what lies above synced
	excess    int64           // bytes that follow it in its last segment
	strays    []stream.Offset // segments that are no part of it
	summaries []stream.Offset // those that do not describe it
	leftovers []string        // files that a reclaim or a rewrite had yet to remove
	patch     []journaled     // the copies that continue it
	orphans   []journaled     // those beyond a gap

	lost bool // some of what is missing had been durable
}

type journaled struct {
	batch.Header
	data []byte
}

// stretch is a segment from a position to its end.
type stretch struct {
	segment *segment
	from    int64
}

func (v *survey) replay(e entry) error {
	v.expected.apply(e)
	switch e.kind {
	case entryBatches:
		for rest := e.data; len(rest) > 0; {
			h, err := batch.ParseHeader(rest)
			if err != nil || h.Size > len(rest) {
				return errors.Join(ErrCorrupt, err)
			}
			v.copies, rest = append(v.copies, journaled{h, rest[:h.Size]}), rest[h.Size:]
			v.epochs.add(epochSpan{h.Epoch, Span{h.Base, h.End()}})
		}
	case entrySynced:
		v.synced = max(v.synced, e.span.End)
		v.epochs.decode(&decoder{rest: e.data})
	case entryTruncated:
		v.synced, v.copies = e.span.End, nil
		v.log.cleaning = v.log.cleaning.upTo(e.span.End)
		v.epochs.truncate(e.span.End)
		v.epochs.decode(&decoder{rest: e.data})
	case entryRepaired:
		v.log.damaged.Store(false)
	case entryTrimmed:
	}
	return nil
}

// examine finds the good prefix, and changes no file.
func (v *survey) examine() error {
	l := v.log
	names, err := l.store.list(l.dir())
	if err != nil {
		return err
	}
	// With a corrupt origin the log is empty, and its segments are strays.
	if l.state, l.floor, err = l.loadOrigin(); errors.Is(err, ErrCorrupt) {
		l.state, l.floor, v.leftovers = state{}, 0, append(v.leftovers, l.originPath())
	} else if err != nil {
		return fmt.Errorf("read %s: %w", l.originPath(), err)
	}
	for _, name := range names {
		if base, ok := parseFileName(name, summarySuffix); ok {
			v.summaries = append(v.summaries, base)
		} else if strings.HasSuffix(name, partialSuffix) {
			v.leftovers = append(v.leftovers, filepath.Join(l.dir(), name))
		}
	}
	for _, name := range names {
		base, ok := parseFileName(name, segmentSuffix)
		if !ok {
			continue
		}
		if base < l.state.history.End {
			v.leftovers = append(v.leftovers, l.path(base, segmentSuffix))
			continue
		}
		if base == l.state.history.End && v.excess == 0 {
			err := l.store.withFile(l.path(base, segmentSuffix), func(f vfs.File, size int64) error {
				return v.examineSegment(l.newSegment(base), f, size)
			})
			if err != nil {
				return err
			}
		}
		if last := l.last(); last == nil || last.base != base {
			v.strays = append(v.strays, base)
		}
	}
	end, epoch := l.state.history.End, l.state.history.Last()
	for _, c := range v.copies {
		if follows(c.Header, end, epoch) == nil {
			v.patch, end, epoch = append(v.patch, c), c.End(), c.Epoch
		} else if c.Base >= end {
			v.orphans = append(v.orphans, c)
		}
	}
	return nil
}

// examineSegment adds seg to the log, as far as it is good.
func (v *survey) examineSegment(seg *segment, f vfs.File, size int64) error {
	l := v.log
	recheck := slices.Contains(l.store.options.Recheck, Segment{l.partition, seg.base})
	if ext, st, ok := l.loadSummary(seg.base, size); ok && !recheck {
		l.extend(seg)
		seg.extent, l.state = ext, st
		seg.synced, seg.summarised = ext.end.position, ext.end.position
		v.summaries = slices.DeleteFunc(v.summaries, func(base stream.Offset) bool { return base == seg.base })
	}
	proven := seg.end.position
	err := scanVerified(f, seg.end, size, v.epochs, func(s *scanner) (bool, error) {
		if err := follows(s.header, l.state.history.End, l.state.history.Last()); err != nil {
			return false, s.corrupt(err)
		}
		l.extend(seg, s.header)
		if s.header.End() <= v.synced {
			proven = seg.end.position
		}
		return true, nil
	})
	if err != nil && !errors.Is(err, ErrCorrupt) {
		return fmt.Errorf("read %s: %w", seg.file.path, err)
	}
	if seg == l.last() {
		v.excess = size - seg.end.position
		// Sealing has queued a summary of the segment before, which may be on disk already.
		if n := len(l.sealed) - 1; n >= 0 && l.sealed[n].covers == l.sealed[n].segment.summarised {
			l.sealed = slices.Delete(l.sealed, n, n+1)
		}
	}
	if proven < seg.end.position {
		v.unproven = append(v.unproven, stretch{seg, proven})
	}
	return nil
}

// reach is where the log ends once it is patched.
func (v *survey) reach() stream.Offset {
	if n := len(v.patch); n > 0 {
		return v.patch[n-1].End()
	}
	return v.log.state.history.End
}

func (v *survey) hasRemains() bool { return v.excess > 0 || len(v.strays) > 0 || len(v.orphans) > 0 }

// repair cuts the files to the good prefix and patches it. The checkpoint that follows syncs them.
func (v *survey) repair() error {
	l := v.log
	if v.lost {
		if err := v.saveRemains(); err != nil {
			return fmt.Errorf("set aside the damaged part of partition %s: %w", l.partition, err)
		}
	}
	// A killed process may not have synced the rename that made the leftovers needless.
	if len(v.leftovers) > 0 {
		if err := l.store.syncDir(l.dir()); err != nil {
			return err
		}
	}
	paths := v.leftovers
	for _, base := range v.summaries {
		paths = append(paths, l.path(base, summarySuffix))
	}
	for _, base := range v.strays {
		paths = append(paths, l.path(base, segmentSuffix))
	}
	// This syncs the folder even with nothing to remove, for the sake of a killed process's changes.
	if err := l.removeFiles(paths); err != nil {
		return err
	}
	if v.excess > 0 {
		if err := l.cutFile(l.last()); err != nil {
			return err
		}
	}
	for _, s := range v.unproven {
		if err := v.rewrite(s); err != nil {
			return err
		}
	}
	for _, c := range v.patch {
		seg := l.last()
		if seg == nil {
			seg = l.newSegment(c.Base)
		}
		if err := l.write(seg, c.data); err != nil {
			return err
		}
		l.extend(seg, c.Header)
	}
	if last := l.last(); last != nil {
		// Have it synced whatever it holds: a killed process may have cut it and not synced that.
		last.synced = min(last.synced, last.end.position-1)
	}
	end := l.state.history.End
	l.start, l.cleaning = min(v.expected.start, end), l.cleaning.upTo(end)
	l.durable.start, l.durable.end = l.start, end
	return nil
}

// rewrite writes bytes over themselves. If the last process ended on a failed sync, they may be in
// the page cache only, marked clean, where no sync would find them.
func (v *survey) rewrite(s stretch) error {
	return v.log.store.files.with(s.segment.file, func(f vfs.File) error {
		_, err := f.Send(io.NewOffsetWriter(f, s.from), s.from, s.segment.end.position-s.from)
		return err
	})
}

// saveRemains puts everything beyond the good prefix in the aside folder.
func (v *survey) saveRemains() error {
	l := v.log
	if last := l.last(); v.excess > 0 {
		_, err := l.copyAside(fileName(last.end.offset, ""), damagedSuffix, v.excess, func(w io.Writer) error {
			return l.store.files.with(last.file, func(f vfs.File) error {
				_, err := f.Send(w, last.end.position, v.excess)
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	for _, base := range v.strays {
		if err := l.moveAside(base); err != nil {
			return err
		}
	}
	if len(v.orphans) == 0 {
		return nil
	}
	var data []byte
	for _, c := range v.orphans {
		data = append(data, c.data...)
	}
	_, err := l.copyAside(fileName(v.orphans[0].Base, ""), damagedSuffix, int64(len(data)), writeBytes(data))
	return err
}
