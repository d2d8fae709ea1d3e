package replica

import (
	"time"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// EvictOrphans and RefreshAll are the first steps of Run, so that a test can put a view between them.
func (m *Manager) EvictOrphans() { m.evictOrphans() }

func (m *Manager) RefreshAll() { m.refresh(m.cfg.Metadata.View(), metadata.Changes{All: true}) }

func (m *Manager) Evicted(p stream.Partition) bool { return m.evicted[p] }

func (m *Manager) ReleaseViewsEvery(pause time.Duration) { m.releasePause = pause }

// ViewOf is nil until the replica has seen one.
func (m *Manager) ViewOf(p stream.Partition) *metadata.View {
	r := m.existing(p)
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view
}
