package log

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// The checkpoint says how far each partition's segments are durable, and with which frame the
// journal takes over. It is replaced whole. Version 1, in an envelope:
//
//	| store id 8 | journal salt 8 | first frame 8 |
//	| count 4 | topic id 16 | partition 4 | start 8 | end 8 | damaged 1 | cleaning | epoch spans | ...
//	cleaning: | clean 8 | aging 8 | aging since 8 | swept 8 |
const (
	checkpointName  = "checkpoint"
	checkpointMagic = "HFCP"
)

// fullDiskRetry is the pause before a checkpoint that found no space is tried again.
const fullDiskRetry = 250 * time.Millisecond

type checkpoint struct {
	id         stream.DiskID
	salt       int64
	frame      int64
	partitions map[stream.Partition]standing
}

// standing is what a checkpoint says of one partition.
type standing struct {
	start, end stream.Offset
	cleaning   Cleaning
	damaged    bool
	epochs     epochSpans
}

func (s *Store) writeCheckpoint(c checkpoint) error {
	e := newEnvelope(checkpointMagic)
	e.int64(int64(c.id))
	e.int64(c.salt)
	e.int64(c.frame)
	e.count(len(c.partitions))
	for _, p := range slices.SortedFunc(maps.Keys(c.partitions), stream.Partition.Compare) {
		e.partition(p)
		st := c.partitions[p]
		e.offset(st.start)
		e.offset(st.end)
		e.flag(st.damaged)
		st.cleaning.encode(&e)
		st.epochs.encode(&e)
	}
	return s.replaceRootFile(checkpointName, writeBytes(e.seal()))
}

// readCheckpoint returns an empty one, with id 0, if the file is missing or corrupt.
func (s *Store) readCheckpoint() (checkpoint, error) {
	data, err := s.readFile(s.path(checkpointName))
	if err == nil {
		var c checkpoint
		if c, err = decodeCheckpoint(data); err == nil {
			return c, nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrCorrupt) {
		return checkpoint{partitions: map[stream.Partition]standing{}}, nil
	}
	return checkpoint{}, fmt.Errorf("read the checkpoint: %w", err)
}

func decodeCheckpoint(data []byte) (checkpoint, error) {
	d, err := openEnvelope(data, checkpointMagic)
	if err != nil {
		return checkpoint{}, err
	}
	c := checkpoint{stream.DiskID(d.int64()), d.int64(), d.int64(), map[stream.Partition]standing{}}
	for range d.count() {
		p := d.partition()
		st := standing{start: d.offset(), end: d.offset(), damaged: d.flag(), cleaning: decodeCleaning(d)}
		st.epochs.decode(d)
		c.partitions[p] = st
	}
	return c, d.finish()
}

func (s *Store) checkpointLoop() {
	for s.await(s.journal.checkpointDue) {
		if !s.journal.halfFull() && s.largeBytes.Load() < s.options.CheckpointBytes {
			continue // The signal came while the last checkpoint ran.
		}
		for {
			err := s.checkpoint()
			if !vfs.IsFull(err) || s.err() != nil {
				if s.failOn(err) != nil {
					return
				}
				break
			}
			// The old checkpoint and the journal still hold everything, so nothing is in doubt.
			s.noteFull(err)
			s.journal.stall(fmt.Errorf("the journal is full: %w", err))
			select {
			case <-time.After(fullDiskRetry):
			case <-s.stopped:
				return
			}
		}
	}
}

// Checkpoint does most of what Close would do. If the disk is full, the error satisfies
// vfs.IsFull, and the store could not be opened again.
func (s *Store) Checkpoint() error {
	s.running.RLock()
	defer s.running.RUnlock()
	return s.checkpoint()
}

// checkpoint syncs every segment that needs it, and frees the journal. Logs go on changing
// meanwhile: all that happens to one after its turn is in frames that come after the cut.
func (s *Store) checkpoint() error {
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	s.largeBytes.Store(0)
	frame, position := s.journal.cut()
	if err := s.journal.awaitCommit(frame - 1); err != nil {
		return err
	}
	c := checkpoint{s.id, s.journal.salt, frame, map[stream.Partition]standing{}}
	var mu sync.Mutex
	logs := s.allLogs()
	summaryBytes := s.options.SummaryBytes * sharingLogs / int64(max(len(logs), sharingLogs))
	err := inParallel(logs, func(l *Log) error {
		st, err := l.checkpoint(summaryBytes)
		if st.end > 0 || st.damaged {
			mu.Lock()
			defer mu.Unlock()
			c.partitions[l.partition] = st
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := s.writeCheckpoint(c); err != nil {
		return err
	}
	s.journal.release(position)
	return nil
}

func (l *Log) checkpoint(summaryBytes int64) (standing, error) {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	summaries := l.takeSummariesLocked(summaryBytes)
	end, err := l.syncLocked()
	if err != nil {
		return standing{}, err
	}
	for _, sum := range summaries {
		l.writeSummaryLocked(sum)
	}
	cleaning, _ := l.Cleaning()
	return standing{l.Start(), end, cleaning, l.damaged.Load(), spansOf(l.History(), Span{End: end})}, nil
}

func (l *Log) clearDamage() error {
	if !l.damaged.Load() {
		return nil
	}
	return l.record(func() (entry, error) { return entry{kind: entryRepaired, log: l}, nil }, func(frame int64) error {
		if err := l.store.journal.awaitCommit(frame); err != nil {
			return err
		}
		l.damaged.Store(false)
		return nil
	})
}
