// Package recall is each controller's memory of how far each standby was behind. Only the active
// leaders know that, and they are gone just when it matters.
package recall

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Path is the controllers' route. It answers with a list of [Reading].
const Path = "/internal/v1/readings"

// partitionsPerSecond spaces the polls of a large group, so that their cost does not grow with it.
const partitionsPerSecond = 2500

// Reading is what an active leader said of one standby.
type Reading struct {
	Topic   stream.TopicID  `json:"topic"`
	Index   int32           `json:"index"`
	Term    stream.Term     `json:"term"`
	Visible stream.Offset   `json:"visible"`
	Gaps    stream.Gaps     `json:"gaps,omitempty"`
	Standby measure.Standby `json:"standby"`
	// Incarnation is that of the standby's copy. What an earlier one confirmed is gone.
	Incarnation stream.Incarnation `json:"incarnation,omitempty"`
	// Age is how long ago the leader was asked.
	Age time.Duration `json:"age"`
}

// Key names one standby's copy of a partition.
type Key struct {
	Partition stream.Partition
	Standby   string
}

// Read takes a leader's account of c, the active copy. It reports false if the account is missing or
// a deposed leader's, or the leader does not know yet what has been acknowledged.
func Read(v decide.View, c decide.Copy, p measure.Partition, region string) (Reading, bool) {
	standby, fed := p.Standby(region)
	if !p.Current(v, c) || !p.Settled || !fed {
		return Reading{}, false
	}
	return Reading{
		Topic: p.Topic, Index: p.Index, Term: p.Term, Visible: p.Visible, Gaps: p.Gaps, Standby: standby,
		Incarnation: v.Copy(standby.Region, c.Topic, p.Index).Incarnation,
	}, true
}

// Memory holds the last reading of each partition that is at risk.
type Memory struct {
	topology *regions.Topology
	region   string
	store    *metadata.Store

	mu sync.Mutex
	// kept is replaced, never changed.
	kept map[Key]kept
}

type kept struct {
	Reading
	at time.Time
}

// New returns the memory of a region's controller, which fills once Run is called.
func New(t *regions.Topology, region string, store *metadata.Store) *Memory {
	return &Memory{topology: t, region: region, store: store}
}

// Run polls the active brokers until ctx ends. It asks nothing while no topic is at risk, or from
// within the active region, whose controller would be lost with the brokers.
func (m *Memory) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		v := m.store.View()
		topics, partitions := v.AtRisk(), 0
		for _, t := range topics {
			partitions += t.Partitions()
		}
		if partitions == 0 || v.Active() == m.region {
			m.keep(nil)
			_, _ = m.store.Wait(ctx, func(next *metadata.View) bool { return next != v }) // The loop checks ctx.
			continue
		}
		rest := time.Duration((partitions-1)/partitionsPerSecond) * time.Second
		m.poll(ctx, v, topics, rest+time.Second)
		select {
		case <-time.After(rest + link.NextBeat()):
		case <-ctx.Done():
		}
	}
	return nil
}

func (m *Memory) poll(ctx context.Context, v *metadata.View, topics []*decide.Topic, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	asked, active := time.Now(), v.Active()
	measured := measure.Briefly(ctx, m.topology.Identity(), m.topology.BrokersHTTP(active), measure.AtRisk)

	last, standbys := m.held(), v.Standbys()
	next := make(map[Key]kept, len(last))
	for _, t := range topics {
		for i := range int32(t.Partitions()) {
			c := v.Copy(active, t, i)
			for _, standby := range standbys {
				key := Key{c.ID, standby}
				if r, ok := Read(v.View, c, measured[c.ID], standby); ok {
					next[key] = kept{r, asked}
				} else if old := last[key]; old.Term == v.Term() {
					next[key] = old
				}
			}
		}
	}
	m.keep(next)
}

func (m *Memory) keep(next map[Key]kept) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept = next
}

func (m *Memory) held() map[Key]kept {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.kept
}

// Readings lists all that is remembered.
func (m *Memory) Readings() []Reading {
	readings := []Reading{}
	for _, k := range m.held() {
		k.Age = time.Since(k.at)
		readings = append(readings, k.Reading)
	}
	return readings
}

// Ask asks every controller at once, until ctx ends, and keeps each copy's youngest reading of
// the term.
func Ask(ctx context.Context, t *regions.Topology, term stream.Term) map[Key]Reading {
	youngest := make(map[Key]Reading)
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, controller := range t.Controllers() {
		asking.Go(func() {
			var readings []Reading
			if serve.Ask(ctx, t.Identity(), controller.HTTP, Path, nil, &readings) != nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			for _, r := range readings {
				id := Key{stream.Partition{Topic: r.Topic, Index: r.Index}, r.Standby.Region}
				if old, has := youngest[id]; r.Term == term && (!has || r.Age < old.Age) {
					youngest[id] = r
				}
			}
		})
	}
	asking.Wait()
	return youngest
}
