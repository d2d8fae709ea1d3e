package replica

import (
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// EvictOrphans and RefreshAll are the first steps of Run, so that a test can put a view between them.
func (m *Manager) EvictOrphans() { m.evictOrphans() }

func (m *Manager) RefreshAll() { m.refresh(m.cfg.Metadata.View(), metadata.Changes{All: true}) }

func (m *Manager) Evicted(p stream.Partition) bool { return m.evicted[p] }
