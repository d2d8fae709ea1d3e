// Package log stores a broker's partitions: append-only segments of unmodified v2 record batches,
// made durable by group commit. docs/storage.md describes the folder and what recovery does.
//
// An append goes to its segment at once and becomes durable in one of two ways. A small one is
// copied to the journal that all partitions share. A large one has its segment synced, and the
// journal then notes how far. Either way Durable rises only when the journal has been synced, so
// the journal and the checkpoint together know of everything that was ever reported durable. That
// is how recovery tells lost data from a torn tail.
//
// Locks nest in this order: Log.writeMu, Store.running, Store.checkpointMu, Log.syncMu, Log.mu, and
// then any one of the rest. Nobody waits for room in the journal under syncMu or mu, because the
// checkpoint that makes room needs both.
package log

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// parallelSyncs bounds how many partitions one task works on at a time.
const parallelSyncs = 8

var (
	// ErrClosed is the answer of a store that has been closed.
	ErrClosed = errors.New("the log store is closed")
	// ErrFailed is wrapped by every answer of a store whose disk has failed.
	ErrFailed = errors.New("the log store has failed")
	// ErrTruncated means that the bytes being read have been cut from the log.
	ErrTruncated = errors.New("the log was truncated during the read")
	// ErrCorrupt means that a file does not hold what was written to it.
	ErrCorrupt = errors.New("corrupt data")
)

// Store is the logs in one folder. Only one process may have the folder open.
type Store struct {
	fs      vfs.FS
	dir     string
	options Options
	id      stream.DiskID
	journal *journal
	files   *fileCache
	// searches has an element for each search by time that is running.
	searches chan struct{}

	mu   sync.Mutex
	logs map[stream.Partition]*Log

	unsynced *logQueue // those with large appends to sync
	risen    *logQueue // those that OnDurable must hear of

	checkpointMu sync.Mutex
	largeBytes   atomic.Int64 // appended since the last checkpoint began

	full  spell
	aside catalog

	rootMu    sync.Mutex
	rootDirty atomic.Bool // dir has names that are not yet durable

	running sync.RWMutex // read-locked by every mutation, so that Close can wait them out
	opened  atomic.Bool
	refusal atomic.Pointer[error]
	stopped chan struct{} // closed when refusal is set
	workers sync.WaitGroup
}

// Open opens the store in dir, or makes one, and recovers its logs. All that they hold is durable
// when it returns.
func Open(fs vfs.FS, dir string, o Options) (*Store, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("open the logs in %s: %w", dir, err)
	}
	s := &Store{
		fs: fs, dir: dir, options: o,
		files:    &fileCache{fs: fs, limit: o.OpenFiles},
		logs:     map[stream.Partition]*Log{},
		unsynced: newLogQueue(),
		risen:    newLogQueue(),
		stopped:  make(chan struct{}),
		searches: make(chan struct{}, maxSearches),
	}
	s.journal = newJournal(o.JournalBytes)
	if err := s.recover(); err != nil {
		s.files.close()
		return nil, fmt.Errorf("open the logs in %s: %w", dir, err)
	}
	s.files.closeIdle()
	s.opened.Store(true)
	s.workers.Go(s.commitLoop)
	s.workers.Go(s.syncLoop)
	s.workers.Go(s.checkpointLoop)
	go s.notifyLoop()
	return s, nil
}

// ID names the store's contents. It changes when the journal or the checkpoint is lost, since any
// partition may then have lost data without being listed as damaged.
func (s *Store) ID() stream.DiskID { return s.id }

// Log returns the partition's log, the same one each time. It touches no file.
func (s *Store) Log(p stream.Partition) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.logs[p]
	if l == nil {
		l = &Log{store: s, partition: p}
		s.logs[p] = l
	}
	return l
}

// Partitions lists, in order, those that have records or are damaged.
func (s *Store) Partitions() []stream.Partition {
	return s.partitions(func(l *Log) bool { return l.End() > 0 || l.damaged.Load() })
}

// Damaged lists, in order, the partitions that have lost data that had been durable. Each keeps its
// good prefix, and stays listed across restarts until ClearDamage or Delete.
func (s *Store) Damaged() []stream.Partition {
	return s.partitions(func(l *Log) bool { return l.damaged.Load() })
}

// ClearDamage durably takes a partition off the Damaged list.
func (s *Store) ClearDamage(p stream.Partition) error {
	l := s.Log(p)
	return l.mutate("clear the damage of", l.clearDamage)
}

// Delete durably removes a partition's records, and leaves its Log empty. Tails that were set aside
// stay. A crash before it returns may leave a prefix of the log.
func (s *Store) Delete(p stream.Partition) error {
	l := s.Log(p)
	return l.mutate("delete", func() error {
		if err := l.truncate(0); err != nil {
			return err
		}
		return l.clearDamage()
	})
}

// Close makes everything durable and releases the files, but for those that a Range still pins. It
// does not wait for a callback that is under way.
func (s *Store) Close() error {
	s.running.Lock()
	defer s.running.Unlock()
	if errors.Is(s.err(), ErrClosed) {
		return nil
	}
	err := s.checkpoint()
	s.refuse(ErrClosed)
	s.workers.Wait()
	s.files.close()
	return errors.Join(err, s.journal.close())
}

func (s *Store) allLogs() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.logs))
}

func (s *Store) partitions(keep func(*Log) bool) []stream.Partition {
	var kept []stream.Partition
	for _, l := range s.allLogs() {
		if keep(l) {
			kept = append(kept, l.partition)
		}
	}
	slices.SortFunc(kept, stream.Partition.Compare)
	return kept
}

// err is why the store refuses everything, or nil.
func (s *Store) err() error {
	if err := s.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// refuse stops the store, and reports whether it was still running.
func (s *Store) refuse(err error) bool {
	if !s.refusal.CompareAndSwap(nil, &err) {
		return false
	}
	close(s.stopped)
	s.journal.stop(err)
	return true
}

// failOn stops the store for good if cause is not nil.
func (s *Store) failOn(cause error) error {
	if cause == nil {
		return nil
	}
	err := fmt.Errorf("%w: %w; check the disk, then restart the broker", ErrFailed, cause)
	if s.refuse(err) && s.opened.Load() {
		s.options.Logger.Error("the log store has failed", "dir", s.dir, "error", cause)
		if s.options.OnFailure != nil {
			go s.options.OnFailure(err)
		}
	}
	return s.err()
}

// inParallel runs do on every item, a few at a time, and returns the first error.
func inParallel[T any](items []T, do func(T) error) error {
	var next atomic.Int64
	var group errgroup.Group
	for range min(parallelSyncs, len(items)) {
		group.Go(func() error {
			for i := next.Add(1); i <= int64(len(items)); i = next.Add(1) {
				if err := do(items[i-1]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
