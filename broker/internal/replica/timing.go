package replica

import (
	"slices"

	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// maxTimed is how many of a partition's waiting batches are timed. Those behind them are not.
	maxTimed = 1024
	// keptTimed is the most that a partition keeps room for while none waits.
	keptTimed = 256
)

// timing splits the wait of producers' batches at the local commit. A connection awaits its batches one
// after another, so only the leader sees when each passes.
type timing struct {
	tally   *metrics.Tally
	batches []timed
	// committed counts the first batches, which wait only for the standby.
	committed int
}

type timed struct {
	end                 stream.Offset
	appended, committed decide.Tick
}

func (t *timing) add(end stream.Offset, now decide.Tick) {
	if len(t.batches) < maxTimed && !metrics.Off.Load() {
		t.batches = append(t.batches, timed{end: end, appended: now})
	}
}

// advance reads the clock only if a watermark has passed a batch.
func (t *timing) advance(committed, visible stream.Offset, m *Manager) {
	due := func() bool { return t.committed < len(t.batches) && t.batches[t.committed].end <= committed }
	if !due() && (t.committed == 0 || t.batches[0].end > visible) {
		return
	}
	now, shown := m.now(), 0
	for ; due(); t.committed++ {
		t.batches[t.committed].committed = now
	}
	for ; shown < t.committed && t.batches[shown].end <= visible; shown++ {
		b := t.batches[shown]
		t.tally.Shown(b.committed-b.appended, now-b.committed)
	}
	t.batches, t.committed = slices.Delete(t.batches, 0, shown), t.committed-shown
	if len(t.batches) == 0 && cap(t.batches) > keptTimed {
		t.batches = nil
	}
}
