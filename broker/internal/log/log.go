package log

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// Span is the offsets from Base up to End.
type Span struct{ Base, End stream.Offset }

// Log is one partition's records. Reads may run alongside anything.
type Log struct {
	store     *Store
	partition stream.Partition
	damaged   atomic.Bool
	copied    atomic.Pointer[tailCopy]
	// segmentBytes overrides the option, unless it is 0.
	segmentBytes atomic.Int64
	unread       atomic.Bool
	tiered       atomic.Bool

	// writeMu is held through each mutation, which may therefore read segments and state freely.
	writeMu sync.Mutex
	// syncMu keeps syncs, summaries and truncations apart, so none acts on a stale view of the files.
	syncMu sync.Mutex

	mu       sync.RWMutex
	segments []*segment
	state    state
	// Start is the higher of start, which the journal keeps, and floor, which the origin does.
	start, floor stream.Offset
	durable      frontier
	cleaning     Cleaning
	cuts         Cuts
	sealed       []summary // of segments sealed since the last checkpoint
}

// End is the offset that the next record gets.
func (l *Log) End() stream.Offset {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.state.history.End
}

// Durable is the end of what would survive a loss of power. Only a truncation lowers it.
func (l *Log) Durable() stream.Offset {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.durable.end
}

// History says which epoch wrote each record. The copy is the caller's.
func (l *Log) History() stream.History {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return stream.History{Epochs: slices.Clone(l.state.history.Epochs), End: l.state.history.End}
}

// SetUnread says that nobody reads the log, as nobody does a follower's. What it syncs then leaves the
// page cache, and so does not push out what consumers do read.
func (l *Log) SetUnread(unread bool) { l.unread.Store(unread) }

// Append adds whole batches that begin at End, all or none. The caller has checked their CRCs. They
// are readable at once and durable later: Append waits for the disk only if the journal is full. It
// keeps no reference to batches. If the disk is full, the error satisfies vfs.IsFull.
func (l *Log) Append(batches []byte) error {
	return l.mutate("append to", func() error {
		var few [8]batch.Header
		headers, err := l.parse(batches, few[:0])
		if err != nil {
			return err
		}
		seg := l.last()
		if before := l.store.options.BeforeFirst; seg == nil && before != nil {
			if err := before(l.partition); err != nil {
				return err
			}
		}
		if seg == nil || seg.closed() ||
			seg.end.position+int64(len(batches)) > cmp.Or(l.segmentBytes.Load(), l.store.options.SegmentBytes) {
			seg = l.newSegment(l.state.history.End)
		}
		if err := l.write(seg, batches); err != nil {
			return err
		}
		if err := l.publish(seg, headers, batches); err != nil {
			return l.undo(seg, err)
		}
		l.store.noteRoom()
		return nil
	})
}

func (l *Log) mutate(what string, run func() error) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.store.running.RLock()
	defer l.store.running.RUnlock()
	err := l.store.err()
	if err == nil {
		err = run()
	}
	if err != nil {
		l.store.noteFull(err)
		return fmt.Errorf("%s partition %s: %w", what, l.partition, err)
	}
	return nil
}

// parse adds the batches' headers to headers, if they continue the log.
func (l *Log) parse(batches []byte, headers []batch.Header) ([]batch.Header, error) {
	end, epoch := l.state.history.End, l.state.history.Last()
	for {
		h, err := batch.ParseHeader(batches)
		if err != nil {
			return nil, err
		}
		if h.Size > len(batches) {
			return nil, fmt.Errorf("the batch at offset %d has only %d of its %d bytes", h.Base, len(batches), h.Size)
		}
		if err := follows(h, end, epoch); err != nil {
			return nil, err
		}
		headers, end, epoch = append(headers, h), h.End(), h.Epoch
		if batches = batches[h.Size:]; len(batches) == 0 {
			return headers, nil
		}
	}
}

// write puts batches after seg's end, where no reader looks yet. If it fails, it leaves nothing.
func (l *Log) write(seg *segment, batches []byte) error {
	s := l.store
	if len(l.segments) == 0 {
		if err := s.fs.Mkdir(l.dir()); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		s.rootDirty.Store(true)
	}
	open := s.files.pin
	if seg != l.last() {
		open = s.files.create
	}
	f, err := open(seg.file)
	if err != nil {
		if len(l.segments) == 0 {
			_ = s.fs.Remove(l.dir()) // If the empty folder stays, the next Open removes it.
			return err
		}
		return l.blame(l.last().base, l.last().file, err)
	}
	defer s.files.unpin(seg.file)
	if _, err = f.WriteAt(batches, seg.end.position); vfs.IsFull(err) {
		return l.undo(seg, err)
	}
	return s.failOn(err)
}

// publish makes written batches part of the log, and starts them on their way to being durable.
func (l *Log) publish(seg *segment, headers []batch.Header, batches []byte) error {
	s := l.store
	large := int64(len(batches)) >= s.options.LargeBytes
	e := entry{kind: entryBatches, log: l, span: Span{headers[0].Base, headers[len(headers)-1].End()}, data: batches}
	// The entry and the batches appear under one lock. A checkpoint that leaves the entry behind
	// is thus sure to see the batches, and sync them.
	for l.mu.Lock(); !large; l.mu.Lock() {
		if _, ok := s.journal.offer(e); ok {
			break
		}
		l.mu.Unlock()
		if err := s.journal.awaitRoom(e); err != nil {
			return err
		}
	}
	l.extend(seg, headers...)
	l.mu.Unlock()
	if large {
		s.unsynced.add(l)
		if s.largeBytes.Add(int64(len(batches))) >= s.options.CheckpointBytes {
			signal(s.journal.checkpointDue)
		}
	}
	return nil
}

// extend notes batches at the end of seg, which is the last segment or else becomes it.
func (l *Log) extend(seg *segment, headers ...batch.Header) {
	if last := l.last(); seg != last {
		if last != nil {
			l.sealed = append(l.sealed, l.summariseLocked(last))
			last.recent = nil
		}
		l.segments = append(l.segments, seg)
	}
	for _, h := range headers {
		l.state.add(h, &seg.extent, l.store.options.IndexBytes)
	}
}

// undo removes what a refused append wrote, durably, so that no crash can bring it back.
func (l *Log) undo(seg *segment, cause error) error {
	s := l.store
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if err := s.err(); err != nil {
		return err
	}
	var err error
	if seg == l.last() {
		err = l.cutFile(seg)
	} else {
		s.files.drop(seg.file)
		err = l.removeFiles([]string{seg.file.path})
	}
	if err != nil {
		return s.failOn(errors.Join(cause, err))
	}
	return cause
}

func (l *Log) last() *segment {
	if len(l.segments) == 0 {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

func (l *Log) newSegment(base stream.Offset) *segment {
	return &segment{file: newSegmentFile(l.path(base, segmentSuffix)), extent: emptyExtent(base)}
}

func (l *Log) dir() string { return l.store.path(l.partition.String()) }

func (l *Log) path(base stream.Offset, suffix string) string {
	return l.store.path(l.partition.String(), fileName(base, suffix))
}
