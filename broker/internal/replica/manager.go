package replica

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// releaseViewsEvery bounds how long an idle replica keeps an old view in memory.
const releaseViewsEvery = 30 * time.Second

// Config is what a Manager works with.
type Config struct {
	Topology *regions.Topology
	Self     regions.Broker
	// Hello is this broker as its peers know it. The view must show its session.
	Hello    link.Hello
	Metadata *metadata.Store
	Logs     *log.Store
	// Tier is nil if the region has no object store.
	Tier    *tier.Tier
	Metrics *metrics.Broker
	Logger  *slog.Logger
	// SaveMetadata brings the broker's copy of the metadata up to the latest view.
	SaveMetadata func() error
}

// Manager holds all of one broker's replicas.
type Manager struct {
	cfg     Config
	self    decide.Member
	started time.Time
	// releasePause is releaseViewsEvery, but in a test.
	releasePause time.Duration

	mu       sync.RWMutex
	replicas map[stream.Partition]*replica
	// evicted has the partitions that have moved away, and whose logs are still here.
	evicted  map[stream.Partition]bool
	evicting chan struct{}

	peers       peers
	throttle    throttle
	pace        pace
	proposals   proposals
	standstills standstills
	streams     atomic.Int64
	// pressed is set while the disk is short of space.
	pressed atomic.Bool
	// background copies tails, one at a time.
	background sync.WaitGroup
	copySlot   chan struct{}
}

// New returns a Manager, which keeps up with etcd and its peers once Run is called.
func New(cfg Config) *Manager {
	return &Manager{
		cfg:          cfg,
		self:         decide.Member{Broker: cfg.Hello.Broker, Session: cfg.Hello.Session},
		started:      time.Now(),
		releasePause: releaseViewsEvery,
		replicas:     make(map[stream.Partition]*replica),
		peers:        peers{sinks: make(map[stream.BrokerID][]*sourceLink), changed: make(chan struct{}, 1)},
		evicted:      make(map[stream.Partition]bool),
		evicting:     make(chan struct{}, 1),
		pace:         pace{sinks: make(map[stream.BrokerID]*throttle), wake: make(chan struct{}, 1)},
		copySlot:     make(chan struct{}, 1),
		proposals:    proposals{wake: make(chan struct{}, 1)},
	}
}

// Run works until ctx ends, and then ends every leadership.
func (m *Manager) Run(ctx context.Context) {
	m.evictOrphans()
	var workers sync.WaitGroup
	workers.Go(func() { m.propose(ctx) })
	workers.Go(func() { m.noticeStandstills(ctx) })
	workers.Go(func() { m.paceMoves(ctx) })
	workers.Go(func() { m.discardEvicted(ctx) })
	workers.Go(func() { m.releaseViews(ctx) })
	m.shareCatchUp(m.cfg.Metadata.View().View)
	workers.Go(func() { m.keepShare(ctx) })
	workers.Go(func() { follow.Each(ctx, m.cfg.Topology, m.neighbours, m.keepLinkTo) })

	for seen := (*metadata.View)(nil); ctx.Err() == nil; {
		v := m.cfg.Metadata.View()
		m.refresh(v, v.Since(seen))
		select {
		case <-v.Superseded():
			seen = v
		case <-m.peers.changed:
			seen = nil
		case <-ctx.Done():
		}
	}

	workers.Wait()
	m.mu.Lock()
	replicas := m.replicas
	m.replicas = nil
	m.mu.Unlock()
	for _, r := range replicas {
		r.mu.Lock()
		r.retireLocked()
		r.mu.Unlock()
	}
	m.background.Wait()
}

// refresh visits the replicas that the changes bear on. The others take a later view when they are next used.
func (m *Manager) refresh(v *metadata.View, changes metadata.Changes) {
	for _, p := range changes.Partitions {
		if r := m.find(p); r != nil {
			r.refresh()
		}
	}
	if !changes.All {
		return
	}
	for c := range v.Copies(m.cfg.Self.Region) {
		if slices.Contains(c.Replicas, m.self.Broker) {
			m.find(c.ID)
		}
	}
	for _, r := range m.all() {
		r.refresh()
	}
}

// releaseViews brings the idle replicas up to date once in a while, if etcd has changed. Each keeps the
// last view that it saw, so topics that were created one by one would otherwise keep one each for good.
func (m *Manager) releaseViews(ctx context.Context) {
	for v := m.cfg.Metadata.View(); ; {
		select {
		case <-v.Superseded():
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(m.releasePause):
		case <-ctx.Done():
			return
		}
		v = m.cfg.Metadata.View()
		for _, r := range m.all() {
			r.mu.Lock()
			r.observeLocked()
			r.mu.Unlock()
		}
	}
}

// Leader returns this broker's leadership of p in the active cluster, or NotLeaderForPartition.
func (m *Manager) Leader(p stream.Partition) (*Leader, error) {
	if r := m.find(p); r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		// Metadata answers come from the latest view, and a client may act on one at once.
		if r.observeLocked(); r.leader != nil && r.leader.active && !r.leader.state.Opening() {
			return r.leader, nil
		}
	}
	return nil, kerr.NotLeaderForPartition
}

// Synced is to be called when more of p's log has become durable.
func (m *Manager) Synced(p stream.Partition) {
	if r := m.existing(p); r != nil {
		r.synced()
	}
}

func (m *Manager) now() decide.Tick { return time.Since(m.started) }

func (m *Manager) existing(p stream.Partition) *replica {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.replicas[p]
}

// find returns this broker's replica of p, making it on first use. It is nil if there is none.
func (m *Manager) find(p stream.Partition) *replica {
	if r := m.existing(p); r != nil {
		return r
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// The view is read under the lock, so that a replica that was just deleted is not made again.
	if _, ours := m.copyIn(m.cfg.Metadata.View(), p); ours && m.replicas != nil && m.replicas[p] == nil && !m.evicted[p] {
		m.replicas[p] = &replica{m: m, id: p, log: m.cfg.Logs.Log(p)}
	}
	return m.replicas[p]
}

func (m *Manager) all() []*replica {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.replicas))
}

// copyIn finds this cluster's copy of p, and reports whether this broker has a replica of it.
func (m *Manager) copyIn(v *metadata.View, p stream.Partition) (decide.Copy, bool) {
	t := v.TopicOf(p)
	if t == nil {
		return decide.Copy{}, false
	}
	c := v.Copy(m.cfg.Self.Region, t, p.Index)
	return c, slices.Contains(c.Replicas, m.self.Broker)
}
