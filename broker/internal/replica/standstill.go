package replica

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
)

const (
	// A running process looks at the clock every glanceEvery, so one that has not for standstillAfter stood still.
	glanceEvery     = 250 * time.Millisecond
	standstillAfter = time.Second
)

// standstills adds up the time for which the whole process did not run, as in a frozen machine.
type standstills struct {
	mu      sync.Mutex
	glanced decide.Tick
	total   time.Duration
}

// glance returns the time, and the total up to that very time.
func (s *standstills) glance(clock func() decide.Tick) (now decide.Tick, total time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now = clock(); now-s.glanced >= standstillAfter {
		s.total += now - s.glanced
	}
	s.glanced = now
	return now, s.total
}

// noticeStandstills waits for no disk and no replica, so that a hang of either is not excused.
func (m *Manager) noticeStandstills(ctx context.Context) {
	ticker := time.NewTicker(glanceEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.standstills.glance(m.now)
		case <-ctx.Done():
			return
		}
	}
}
