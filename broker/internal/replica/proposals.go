package replica

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
)

const (
	// proposeEvery is the pause between rounds, and so the precision of the leaders' timeouts.
	proposeEvery = 50 * time.Millisecond
	blockedLimit = 4 * time.Second
)

// proposals lists the leaders that are not quiet. One loop asks them what to write to etcd, so an
// idle partition has no timer, and a change to thousands is written in batches.
type proposals struct {
	mu      sync.Mutex
	leaders []*Leader
	wake    chan struct{}
	// asked is the Tick at which the loop began to wait for a leader's mutex, or 0.
	asked atomic.Int64
}

// Responsive is false while a disk that hangs has blocked an append, and with it this loop. No
// leader here can then step down, so the broker must fail its probes instead.
func (m *Manager) Responsive() bool {
	asked := decide.Tick(m.proposals.asked.Load())
	return asked == 0 || m.now()-asked < blockedLimit
}

func (p *proposals) add(l *Leader) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaders = append(p.leaders, l)
	signal(p.wake)
}

func (p *proposals) take() []*Leader {
	p.mu.Lock()
	leaders := p.leaders
	p.leaders = nil
	p.mu.Unlock()
	// The writes of one topic share their guards, which etcd then tests once a batch.
	slices.SortFunc(leaders, func(a, b *Leader) int { return a.r.id.Compare(b.r.id) })
	return leaders
}

func (m *Manager) propose(ctx context.Context) {
	failing := false
	for {
		select {
		case <-m.proposals.wake:
		case <-ctx.Done():
			return
		}
		var writes []decide.Write
		for _, l := range m.proposals.take() {
			m.proposals.asked.Store(int64(m.now()))
			if w, ok := l.propose(); ok {
				writes = append(writes, w)
			}
		}
		m.proposals.asked.Store(0)
		if len(writes) > 0 {
			err := m.cfg.Metadata.Apply(ctx, writes...)
			if err != nil && !failing && ctx.Err() == nil {
				m.cfg.Logger.Warn("changes to ISRs and standbys wait for etcd; see holdfast runbook etcd-quorum-loss", "error", err)
			}
			failing = err != nil
		}
		select {
		case <-time.After(proposeEvery):
		case <-ctx.Done():
		}
	}
}

func (l *Leader) propose() (decide.Write, bool) {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	if l.r.observeLocked(); l.ended {
		return decide.Write{}, false
	}
	l.openLocked()
	for _, f := range l.feeds {
		f.excuseLocked()
	}
	now, stood := l.r.m.standstills.glance(l.r.m.now)
	l.state.StoodStill(stood-l.stood, now)
	l.stood = stood
	w, ok := l.state.Propose(now)
	l.restless = false
	l.stepLocked()
	return w, ok
}
