package promote

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// ProofGroup is the consumer group whose commit shows that a new active takes writes.
	ProofGroup = "__holdfast_proof"

	proofRetry   = 25 * time.Millisecond
	proofAttempt = 3 * time.Second
)

// prove ends each operation that has promoted its target, once that acknowledges a write. It runs
// beside the loop, which must not wait for a broker, and which gives up on the proof in time.
func (c *Controller) prove(ctx context.Context) {
	due := func(v *metadata.View) (decide.Operation, bool) {
		op, ok := v.Operation()
		return op, ok && op.Last().Name == decide.StepPromoted && v.Term() == op.Term+1 && v.Elected() == c.Name
	}
	var proved int64
	var provedAt time.Time
	for ctx.Err() == nil {
		v, err := c.Store.Wait(ctx, func(v *metadata.View) bool { _, ok := due(v); return ok })
		if err != nil {
			return
		}
		if op, _ := due(v); op.ID == proved {
			_ = c.Store.Apply(ctx, decide.Proved(v.View, op, provedAt)) // The view says whether it landed.
			metadata.Pause(ctx, v, metadata.RetryAfter)
		} else if c.commit(ctx, op) {
			proved, provedAt = op.ID, time.Now()
		}
	}
}

// commit offers a commit to each broker of the operation's target, and to no other, until the one that
// coordinates the group acknowledges it or the attempt's time is up.
func (c *Controller) commit(ctx context.Context, op decide.Operation) bool {
	ctx, cancel := context.WithTimeout(ctx, proofAttempt)
	defer cancel()
	var acked atomic.Bool
	var asking sync.WaitGroup
	for _, b := range c.Topology.Brokers() {
		if b.Region == op.To {
			asking.Go(func() {
				if c.commitAt(ctx, b.Address, int64(op.Term+1)) {
					acked.Store(true)
					cancel()
				}
			})
		}
	}
	<-ctx.Done()
	asking.Wait()
	return acked.Load()
}

func (c *Controller) commitAt(ctx context.Context, address string, offset int64) bool {
	client, err := kgo.NewClient(c.Topology.KafkaOptions(kgo.SeedBrokers(address), kgo.ClientID("holdfast-controller"), kgo.WithContext(ctx))...)
	if err != nil {
		return false
	}
	defer client.Close()
	for ctx.Err() == nil {
		partition := kmsg.NewOffsetCommitRequestTopicPartition()
		partition.Offset = offset
		request := kmsg.NewPtrOffsetCommitRequest()
		request.Group = ProofGroup
		request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: stream.OffsetsTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}}}
		response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
		if err == nil && len(response.Topics) == 1 && len(response.Topics[0].Partitions) == 1 && response.Topics[0].Partitions[0].ErrorCode == 0 {
			return true
		}
		select {
		case <-time.After(proofRetry):
		case <-ctx.Done():
		}
	}
	return false
}
