// Package group coordinates Kafka's classic consumer groups and keeps their committed offsets.
//
// A group's id picks a partition of the offsets topic, and that partition's leader is its
// coordinator. Commits and generations are records there, replicated and mirrored like any others,
// so the next leader, in this region or another, resumes each group without a rebalance.
//
// The type group decides, as a pure state machine. The type partition carries out its effects on one
// leadership's log. The Coordinator finds the partition for a request. Every error that it returns
// is a *kerr.Error.
package group

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/stream"
)

// cluster is what the coordinator needs from the rest of its broker.
type cluster interface {
	// offsetsTopic and topic return a topic with no partitions if there is none.
	offsetsTopic() topic
	topic(name string) topic
	topicName(id stream.TopicID) (string, bool)
	gaps() gaps
	// leader returns the same value for as long as this broker leads p in one epoch.
	leader(p stream.Partition) (leader, bool)
}

type topic struct {
	id         stream.TopicID
	partitions int
}

// leader is one leadership of one partition's log. The exported methods are replica.Leader's.
type leader interface {
	Done() <-chan struct{}
	Await(ctx context.Context, end stream.Offset) error
	Watch(wake chan<- struct{}) (cancel func())
	Bounds() replica.Bounds
	AppendVerified(batch []byte, verified stream.Offset) (log.Span, error)
	// read returns whole batches that may be acknowledged, and where they end.
	read(from stream.Offset, maxBytes int) (batches []byte, end stream.Offset, err error)
}

// Coordinator serves the groups whose partitions of the offsets topic this broker leads.
type Coordinator struct {
	cluster cluster
	logger  *slog.Logger
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup
	wake    chan struct{} // a leadership may have ended

	mu         sync.Mutex // taken before a partition's
	partitions map[int32]*partition
}

// Pending is the rest of a request that has taken its place in the group's order: it waits for
// the answer. Ending its context gives COORDINATOR_NOT_AVAILABLE, and does not undo the request.
type Pending[T any] func(ctx context.Context) (T, error)

func refused[T any](err error) Pending[T] {
	return func(context.Context) (none T, _ error) { return none, err }
}

func newCoordinator(cl cluster, logger *slog.Logger) *Coordinator {
	c := &Coordinator{cluster: cl, logger: logger, wake: make(chan struct{}, 1), partitions: map[int32]*partition{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.running.Go(c.dropEnded)
	c.running.Go(c.tend)
	return c
}

// Close answers every request, parked or to come, with NOT_COORDINATOR.
func (c *Coordinator) Close() {
	c.mu.Lock()
	c.cancel()
	for index := range c.partitions {
		c.dropLocked(index)
	}
	c.mu.Unlock()
	c.running.Wait()
}

// dropEnded forgets each partition as its leadership ends.
func (c *Coordinator) dropEnded() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.wake:
		}
		c.mu.Lock()
		for index, p := range c.partitions {
			if closed(p.leader.Done()) {
				c.dropLocked(index)
			}
		}
		c.mu.Unlock()
	}
}

func (c *Coordinator) dropLocked(index int32) {
	p := c.partitions[index]
	delete(c.partitions, index)
	p.unwatch()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked()
}

// open returns the state of a partition that this broker leads, and starts to load it if need be.
func (c *Coordinator) open(id stream.Partition) (*partition, bool) {
	// The leader is looked up under the lock, so that an older one never replaces a newer.
	c.mu.Lock()
	defer c.mu.Unlock()
	l, leads := c.cluster.leader(id)
	if !leads || c.ctx.Err() != nil {
		return nil, false
	}
	if p := c.partitions[id.Index]; p != nil {
		if p.leader == l && !p.needsReload(time.Now()) {
			return p, true
		}
		c.dropLocked(id.Index)
	}
	p := newPartition(c, id, l)
	c.partitions[id.Index] = p
	c.running.Go(p.load)
	return p, true
}

// openAll opens every partition that this broker leads.
func (c *Coordinator) openAll() (led []*partition) {
	offsets := c.cluster.offsetsTopic()
	for index := range int32(offsets.partitions) {
		if p, leads := c.open(stream.Partition{Topic: offsets.id, Index: index}); leads {
			led = append(led, p)
		}
	}
	return led
}

// with runs f under the lock of the group's partition, once that has loaded.
func (c *Coordinator) with(ctx context.Context, groupID string, f func(p *partition) error) error {
	if len(groupID) > maxIDBytes {
		return kerr.InvalidGroupID
	}
	offsets := c.cluster.offsetsTopic()
	if offsets.partitions == 0 {
		return kerr.CoordinatorNotAvailable
	}
	p, leads := c.open(stream.Partition{Topic: offsets.id, Index: stream.PartitionFor(groupID, offsets.partitions)})
	if !leads {
		return kerr.NotCoordinator
	}
	return p.whenLoaded(ctx, f)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
