// Package transaction coordinates Kafka's transactions.
//
// A transactional id picks a partition of the transactions topic, and that partition's leader is its
// coordinator. Each change of the id's state is a record there, replicated and mirrored like any other.
// A transaction ends in three steps, each acknowledged before the next begins: the decision, a marker
// in each of its partitions, and a record that says so. The next leader, in this region or another,
// repeats whatever may be missing.
//
// The type State decides, as a pure state machine. The type partition keeps the states of one
// leadership's log. The Coordinator finds the partition for a request, and calls the other brokers.
// Every error that it gives a client's request is a *kerr.Error.
package transaction

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Config is the broker that a Coordinator belongs to.
type Config struct {
	Topology *regions.Topology
	Self     regions.Broker
	// Session makes this process's producer ids unique.
	Session  stream.Session
	Metadata *metadata.Store
	Replicas *replica.Manager
	Logger   *slog.Logger
}

// Coordinator serves the transactional ids whose partitions this broker leads, and does for the
// other coordinators what they need of this broker's logs.
type Coordinator struct {
	cfg     Config
	caller  *serve.Caller
	issued  atomic.Int64 // producer ids
	doubts  doubts
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup
	wake    chan struct{} // a partition has been dropped

	mu         sync.Mutex // taken before a partition's
	partitions map[int32]*partition
}

// New starts a coordinator. Close it when done.
func New(cfg Config) *Coordinator {
	c := &Coordinator{
		cfg: cfg, caller: serve.NewCaller(cfg.Topology.Identity()), doubts: doubts{added: make(chan struct{}, 1)},
		wake: make(chan struct{}, 1), partitions: map[int32]*partition{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.running.Go(c.followLeaderships)
	c.running.Go(c.sweepOrphans)
	c.running.Go(c.recordDoubts)
	return c
}

// Close answers every request, waiting or to come, with NOT_COORDINATOR.
func (c *Coordinator) Close() {
	c.mu.Lock()
	c.cancel()
	for index := range c.partitions {
		c.dropLocked(index)
	}
	c.mu.Unlock()
	c.running.Wait()
	c.caller.Close()
}

// NewProducerID issues an id that no other producer of the cluster group has had.
func (c *Coordinator) NewProducerID(term stream.Term) (int64, error) {
	id, err := stream.ProducerID(term, c.cfg.Session, c.issued.Add(1)-1)
	if err != nil {
		c.cfg.Logger.Error("cannot issue a producer id", "error", err)
		return 0, kerr.UnknownServerError
	}
	return id, nil
}

// followLeaderships loads a partition as soon as this broker leads it. No request need come for a
// decided transaction to be finished, or an open one to time out.
func (c *Coordinator) followLeaderships() {
	for {
		v := c.cfg.Metadata.View()
		var again <-chan time.Time
		for _, id := range coordinating(v) {
			if _, err := c.open(id); err != nil && c.leads(v, id) {
				again = time.After(minPause) // Its log is being readied for the term.
			}
		}
		select {
		case <-v.Superseded():
		case <-c.wake:
		case <-again:
		case <-c.ctx.Done():
			return
		}
	}
}

// coordinating lists the partitions of the transactions topic.
func coordinating(v *metadata.View) (all []stream.Partition) {
	if t := v.Topic(stream.TransactionsTopic); t != nil {
		for i := range int32(t.Partitions()) {
			all = append(all, stream.Partition{Topic: t.ID, Index: i})
		}
	}
	return all
}

// partitionFor is the one that holds a transactional id.
func partitionFor(v *metadata.View, id string) (stream.Partition, error) {
	t := v.Topic(stream.TransactionsTopic)
	switch {
	case id == "" || len(id) > maxIDBytes:
		return stream.Partition{}, kerr.InvalidRequest
	case t == nil:
		return stream.Partition{}, kerr.CoordinatorNotAvailable
	}
	return stream.Partition{Topic: t.ID, Index: stream.PartitionFor(id, t.Partitions())}, nil
}

// open returns the state of a partition that this broker leads, and starts to load it if need be.
func (c *Coordinator) open(id stream.Partition) (*partition, error) {
	// The leader is looked up under the lock, so that an older one never replaces a newer.
	c.mu.Lock()
	defer c.mu.Unlock()
	l, err := c.cfg.Replicas.Leader(id)
	if p := c.partitions[id.Index]; p != nil {
		if p.leader == l && p.ctx.Err() == nil {
			return p, nil
		}
		c.dropLocked(id.Index)
	}
	reign := c.cfg.Metadata.View().Reign()
	if err != nil || c.ctx.Err() != nil || reign.Term != l.Epoch().Term() {
		return nil, kerr.NotCoordinator
	}
	p := newPartition(c, id.Index, l, reign.Forced)
	c.partitions[id.Index] = p
	c.running.Go(p.load)
	return p, nil
}

func (c *Coordinator) dropLocked(index int32) {
	p := c.partitions[index]
	delete(c.partitions, index)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked()
}

// loaded is open, once the load has ended. It waits for that until the given time.
func (c *Coordinator) loaded(ctx context.Context, id stream.Partition, until time.Time) (*partition, error) {
	p, err := c.open(id)
	if err == nil && !p.wait(ctx, p.loaded, until) {
		if err = kerr.CoordinatorLoadInProgress; p.ctx.Err() != nil {
			err = kerr.NotCoordinator
		}
	}
	return p, err
}

// pause waits, and returns the next pause. It is 0 if ctx has ended.
func pause(ctx context.Context, d time.Duration) time.Duration {
	select {
	case <-time.After(d):
		return min(2*d, maxPause)
	case <-ctx.Done():
		return 0
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
