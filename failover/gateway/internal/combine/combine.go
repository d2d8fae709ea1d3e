// Package combine carries the Produce requests of a gateway's clients to the leaders, over one link to
// each broker.
//
// A request is split into batches. Those of one connection to one partition form a lane, which keeps
// their order. A lane's unanswered batches are all on one link, as one run, and the broker appends
// nothing of a run after a batch that may come again. The lane then waits for the run's other answers,
// and sends again what it safely can, or fails that batch and all behind it.
package combine

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// reviewEvery is how often waiting batches are looked at, besides at each change of the view or of a link.
const reviewEvery = 100 * time.Millisecond

// Config says which gateway of a topology the Combiner serves.
type Config struct {
	Topology *regions.Topology
	Name     string
	Store    *metadata.Store
	Logger   *slog.Logger
}

// Combiner serves Produce. It is a prometheus.Collector.
type Combiner struct {
	cfg Config
	metrics
	// copies bounds the requests with acks=0, which nobody else keeps until a broker has them.
	copies *semaphore.Weighted

	// mu guards all sessions, lanes, partitions and pipes. Nothing waits while it is held.
	mu    sync.Mutex
	pipes map[stream.BrokerID]*pipe
	// partitions has those with a lane.
	partitions map[partitionKey]*partition
	// leaders has what has been looked up in view.
	view    *metadata.View
	leaders map[partitionKey]stream.BrokerID
	// lingerEnds is the same for all links, so that a broker syncs what it leads and what it follows together.
	lingerEnds time.Time
	lastRun    forward.RunID
	holds      int
	stopped    bool
}

// New starts nothing.
func New(cfg Config) *Combiner {
	if cfg.Logger == nil {
		cfg.Logger = slog.Default()
	}
	return &Combiner{
		cfg: cfg, metrics: newMetrics(), copies: semaphore.NewWeighted(maxCopiedBytes),
		pipes: make(map[stream.BrokerID]*pipe), partitions: make(map[partitionKey]*partition), leaders: make(map[partitionKey]stream.BrokerID),
	}
}

// Run keeps a link to each broker until ctx ends, and then fails whatever is left.
func (c *Combiner) Run(ctx context.Context) {
	defer c.stop()
	founded, err := c.cfg.Store.Founded(ctx)
	if err != nil {
		return
	}
	var keepers sync.WaitGroup
	defer keepers.Wait()
	keepers.Go(func() {
		follow.Each(ctx, c.cfg.Topology, c.cfg.Topology.Brokers, func(ctx context.Context, b regions.Broker) {
			hello := link.Hello{
				Cluster: founded.ClusterID(), Era: founded.Era().String(), From: c.cfg.Name, To: b.Name, Role: link.Batches, Broker: stream.NoBroker,
			}
			link.Keep(ctx, c.cfg.Logger, func() error { return c.use(ctx, b, hello) })
		})
	})
	ticker := time.NewTicker(reviewEvery)
	defer ticker.Stop()
	for view := founded; ; {
		select {
		case <-view.Superseded():
			view = c.cfg.Store.View()
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		c.mu.Lock()
		c.reviewLocked(time.Now())
		c.mu.Unlock()
	}
}

func (c *Combiner) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	for _, p := range c.partitions {
		for l := range p.lanes {
			l.giveUp(errStopped)
		}
	}
}

// Flush returns once every batch has been answered, or ctx ends. It is for a gateway that has closed
// its connections, and still has their batches with acks=0.
func (c *Combiner) Flush(ctx context.Context) {
	if c.copies.Acquire(ctx, maxCopiedBytes) == nil {
		c.copies.Release(maxCopiedBytes)
	}
}

// anyBroker stands for the leader of a partition that the view lacks. A broker must answer for that,
// since only one who is allowed to write to a topic may learn that it does not exist.
const anyBroker = stream.NoBroker - 1

// leaderLocked is stream.NoBroker while the partition has none.
func (c *Combiner) leaderLocked(key partitionKey) stream.BrokerID {
	if view := c.cfg.Store.View(); view != c.view {
		c.view = view
		clear(c.leaders)
	}
	leader, known := c.leaders[key]
	if !known {
		topic := c.view.Topic(key.topic)
		if topic == nil || key.index < 0 || int(key.index) >= topic.Partitions() {
			return anyBroker
		}
		leader = c.view.Route(topic, key.index).Leader
		c.leaders[key] = leader
	}
	return leader
}

// pipeLocked is nil if there is no open link to the leader.
func (c *Combiner) pipeLocked(leader stream.BrokerID) (found *pipe) {
	if leader != anyBroker {
		return c.pipes[leader]
	}
	for _, p := range c.pipes {
		if found == nil || p.broker < found.broker {
			found = p
		}
	}
	return found
}
