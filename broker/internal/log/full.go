package log

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/vfs"
)

// spellEnd is how long the disk must have refused nothing before an append that works ends a spell.
// A disk that is all but full takes some writes and refuses others.
const spellEnd = 2 * time.Second

// spell is a time in which the disk is full. Its start and its end are each logged once.
type spell struct {
	on atomic.Bool

	mu      sync.Mutex
	refused time.Time
	// eased is set if an append has worked since.
	eased bool
}

// LacksSpace reports whether err is a full disk's refusal, which leaves a log as it was. A sync that
// fails for lack of space is a failed sync like any other.
func LacksSpace(err error) bool { return vfs.IsFull(err) && !errors.Is(err, ErrFailed) }

// Free is the share, from 0 to 1, that is free of the store's disk.
func (s *Store) Free() (float64, error) { return s.fs.Free(s.dir) }

// Full reports whether the disk refuses writes for lack of space.
func (s *Store) Full() bool {
	s.full.mu.Lock()
	defer s.full.mu.Unlock()
	return s.full.on.Load() && (!s.full.eased || time.Since(s.full.refused) < spellEnd)
}

// Bytes is the size of all segments.
func (s *Store) Bytes() (bytes int64) {
	for _, l := range s.allLogs() {
		l.mu.RLock()
		for _, seg := range l.segments {
			bytes += seg.end.position
		}
		l.mu.RUnlock()
	}
	return bytes
}

// noteFull reports whether err is for lack of space, in which case it needs no more logging.
func (s *Store) noteFull(err error) bool {
	if !LacksSpace(err) {
		return false
	}
	s.full.mu.Lock()
	defer s.full.mu.Unlock()
	s.full.refused, s.full.eased = time.Now(), false
	if s.opened.Load() && !s.full.on.Swap(true) {
		s.options.Logger.Warn("the disk is full: writes are refused until there is space; see holdfast runbook disk-full", "dir", s.dir, "error", err)
	}
	return true
}

// noteRoom follows an append that has worked.
func (s *Store) noteRoom() {
	if !s.full.on.Load() {
		return
	}
	s.full.mu.Lock()
	defer s.full.mu.Unlock()
	s.full.eased = true
	if time.Since(s.full.refused) >= spellEnd && s.full.on.Swap(false) {
		s.options.Logger.Info("the disk has space again", "dir", s.dir)
	}
}
