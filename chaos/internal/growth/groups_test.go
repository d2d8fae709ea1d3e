package growth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// group has one member, which reads one partition. Its session outlasts the run, so it sends no heartbeats.
type group struct {
	client     *kgo.Client
	name       string
	member     string
	generation int32
	reads      partition
	// offset is the last that it has committed.
	offset int64
}

// retryPause is the least of kgo's consumers.
const retryPause = 250 * time.Millisecond

var errOffset = errors.New("the group's offset has changed")

// passing is true of any failure to reach a broker, and of the answers that Kafka calls retriable.
func passing(err error) bool {
	return kerr.IsRetriable(err) || err != nil && !errors.As(err, new(*kerr.Error)) && !errors.Is(err, errOffset)
}

// each takes all the groups through the steps at once. Like a consumer, it repeats one that found no coordinator.
func each(ctx context.Context, groups []*group, steps ...func(*group, context.Context) error) error {
	running, ctx := errgroup.WithContext(ctx)
	for _, g := range groups {
		running.Go(func() error {
			for _, step := range steps {
				err := step(g, ctx)
				for ; passing(err) && ctx.Err() == nil; err = step(g, ctx) {
					time.Sleep(retryPause)
				}
				if err != nil {
					return fmt.Errorf("%s: %w", g.name, err)
				}
			}
			return nil
		})
	}
	return running.Wait()
}

func (g *group) sync(ctx context.Context) error {
	request := kmsg.NewPtrSyncGroupRequest()
	request.Group, request.MemberID, request.Generation = g.name, g.member, g.generation
	request.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: g.member}}
	response, err := request.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

func (g *group) join(ctx context.Context) error {
	request := kmsg.NewPtrJoinGroupRequest()
	request.Group, request.MemberID, request.ProtocolType = g.name, g.member, "consumer"
	request.SessionTimeoutMillis, request.RebalanceTimeoutMillis = int32(patience.Milliseconds()), int32(patience.Milliseconds())
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{g.reads.topic}}
	request.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}}
	response, err := request.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	if g.member, g.generation = response.MemberID, response.Generation; response.ErrorCode == kerr.MemberIDRequired.Code {
		return g.join(ctx)
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

// fetch wants the offset as it was committed.
func (g *group) fetch(ctx context.Context) error {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = g.name
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: g.reads.topic, Partitions: []int32{g.reads.index}}}
	response, err := request.RequestWith(ctx, g.client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 || response.Topics[0].Partitions[0].Offset != g.offset {
		return fmt.Errorf("%w: it had committed %d, and finds %+v", errOffset, g.offset, response.Topics)
	}
	return nil
}

// commit goes one further, in the generation that the member joined.
func (g *group) commit(ctx context.Context) error {
	p := kmsg.NewOffsetCommitRequestTopicPartition()
	p.Partition, p.Offset = g.reads.index, g.offset+1
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.MemberID, request.Generation = g.name, g.member, g.generation
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: g.reads.topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{p}}}
	response, err := request.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	if err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode); err == nil {
		g.offset++
	}
	return err
}
