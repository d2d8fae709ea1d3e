package log

import (
	"sync"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// evictBytes is the step in which an unread log leaves the page cache. Its last page must stay, or the
// next append would have to read that back.
const evictBytes = 256 << 10

// frontier works out how much of a log is durable from the journal's entries, in their order.
// Recovery runs the same rule, so it expects all that was ever reported.
type frontier struct {
	start, end stream.Offset
	ahead      []Span // in the journal, but behind a large append that is not yet synced
}

func (f *frontier) apply(e entry) {
	switch e.kind {
	case entryBatches:
		if n := len(f.ahead); n > 0 && f.ahead[n-1].End == e.span.Base {
			f.ahead[n-1].End = e.span.End
		} else {
			f.ahead = append(f.ahead, e.span)
		}
	case entrySynced:
		f.end = max(f.end, e.span.End)
	case entryTruncated:
		f.start, f.end, f.ahead = min(f.start, e.span.End), e.span.End, nil
	case entryTrimmed:
		f.start = max(f.start, e.span.End)
	case entryRepaired:
	}
	joined := 0
	for ; joined < len(f.ahead) && f.ahead[joined].Base <= f.end; joined++ {
		f.end = max(f.end, f.ahead[joined].End)
	}
	f.ahead = append(f.ahead[:0], f.ahead[joined:]...)
}

// await waits for a signal, and is false once the store has stopped.
func (s *Store) await(c <-chan struct{}) bool {
	select {
	case <-c:
		return s.err() == nil
	case <-s.stopped:
		return false
	}
}

// commitLoop writes the journal: one sync for all that came while the last one ran.
func (s *Store) commitLoop() {
	j := s.journal
	for s.await(j.framesDue) {
		for f := j.take(); f != nil; f = j.take() {
			// With direct I/O the write is the sync, so they are timed as one.
			err := s.sync(func() error {
				if err := j.write(f); err != nil {
					return err
				}
				return j.file.Sync()
			})
			if err != nil {
				return
			}
			for _, e := range f.entries {
				e.log.committed(e)
			}
			j.finish(f)
		}
	}
}

// committed cannot be overtaken by a truncation, which waits for an entry of its own.
func (l *Log) committed(e entry) {
	l.mu.Lock()
	before := l.durable.end
	l.durable.apply(e)
	risen := l.durable.end > before || e.kind == entryTrimmed
	l.mu.Unlock()
	if risen && l.store.options.OnDurable != nil {
		l.store.risen.add(l)
	}
}

// notifyLoop is apart from all other work, because OnDurable may block on a lock whose holder is
// waiting for that work.
func (s *Store) notifyLoop() {
	for s.await(s.risen.due) {
		for _, l := range s.risen.take() {
			if s.err() == nil {
				s.options.OnDurable(l.partition)
			}
		}
	}
}

// syncLoop syncs the segments that large appends went to.
func (s *Store) syncLoop() {
	for s.await(s.unsynced.due) {
		if inParallel(s.unsynced.take(), (*Log).syncLarge) != nil {
			return // The store has stopped.
		}
	}
}

func (l *Log) syncLarge() error {
	return l.record(func() (entry, error) {
		end, err := l.syncLocked()
		return l.syncedEntry(entrySynced, end), err
	}, func(int64) error { return nil })
}

// record queues the entry that prepare returns and then runs queued with its frame's number, all in
// one hold of syncMu. If the journal is full it lets go, waits, and begins again.
func (l *Log) record(prepare func() (entry, error), queued func(frame int64) error) error {
	j := l.store.journal
	try := func() (e entry, done bool, err error) {
		l.syncMu.Lock()
		defer l.syncMu.Unlock()
		if e, err = prepare(); err != nil {
			return e, true, err
		}
		frame, ok := j.offer(e)
		if !ok {
			return e, false, nil
		}
		return e, true, queued(frame)
	}
	for {
		e, done, err := try()
		if done {
			return err
		}
		if err := j.awaitRoom(e); err != nil {
			return err
		}
	}
}

// syncLocked makes the segments and their names durable, and returns how far they reach. The caller
// holds syncMu. Any error has stopped the store.
func (l *Log) syncLocked() (stream.Offset, error) {
	s := l.store
	type task struct {
		*segment
		size int64
	}
	var tasks []task
	l.mu.RLock()
	end, first := l.state.history.End, len(l.segments)
	for ; first > 0 && l.segments[first-1].synced < l.segments[first-1].end.position; first-- {
		tasks = append(tasks, task{l.segments[first-1], l.segments[first-1].end.position})
	}
	l.mu.RUnlock()

	var newNames bool
	for _, t := range tasks {
		if err := s.sync(func() error { return s.files.with(t.file, vfs.File.Sync) }); err != nil {
			return 0, err
		}
		newNames = newNames || t.synced == 0
		if t.synced = t.size; l.unread.Load() {
			_ = s.files.with(t.file, func(f vfs.File) error { // It is only a hint.
				f.Evict(t.size / evictBytes * evictBytes)
				return nil
			})
		}
	}
	if newNames {
		if err := s.syncDir(l.dir()); err != nil {
			return 0, err
		}
		if first == 0 {
			return end, s.syncRoot()
		}
	}
	return end, s.err()
}

// logQueue holds each log at most once.
type logQueue struct {
	due chan struct{}

	mu     sync.Mutex
	logs   []*Log
	queued map[*Log]bool
}

func newLogQueue() *logQueue {
	return &logQueue{due: make(chan struct{}, 1), queued: map[*Log]bool{}}
}

func (q *logQueue) add(l *Log) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.queued[l] {
		q.queued[l], q.logs = true, append(q.logs, l)
		signal(q.due)
	}
}

func (q *logQueue) take() []*Log {
	q.mu.Lock()
	defer q.mu.Unlock()
	logs := q.logs
	q.logs = nil
	for _, l := range logs {
		delete(q.queued, l)
	}
	return logs
}
