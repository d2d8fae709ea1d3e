package replica

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
)

// proposeEvery is the pause between rounds, and so the precision of the leaders' timeouts.
const proposeEvery = 50 * time.Millisecond

// proposals lists the leaders that are not quiet. One loop asks them what to write to etcd, so an
// idle partition has no timer, and a change to thousands is written in batches.
type proposals struct {
	mu      sync.Mutex
	leaders []*Leader
	wake    chan struct{}
}

func (p *proposals) add(l *Leader) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaders = append(p.leaders, l)
	signal(p.wake)
}

func (p *proposals) take() []*Leader {
	p.mu.Lock()
	defer p.mu.Unlock()
	leaders := p.leaders
	p.leaders = nil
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
			if w, ok := l.propose(); ok {
				writes = append(writes, w)
			}
		}
		if len(writes) > 0 {
			err := m.cfg.Metadata.Apply(ctx, writes...)
			if err != nil && !failing && ctx.Err() == nil {
				m.cfg.Logger.Warn("changes to ISRs and standbys wait for etcd", "error", err)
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
	w, ok := l.state.Propose(l.r.m.now())
	l.restless = false
	l.stepLocked()
	return w, ok
}
