package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	fetchBytes = 4 << 20
	// patience is how long a partition may make no progress. It outlasts an election and a drop.
	patience   = 30 * time.Second
	retryPause = 100 * time.Millisecond
)

var errPromoted = errors.New("another region was promoted meanwhile")

// Group is the cluster group that salvage works on. Its store must be running.
type Group struct {
	Topology *regions.Topology
	Store    *metadata.Store
}

// partition reads and writes whole batches at one partition's leader, for as long as a term lasts.
// It chooses producer ids and sequences itself, which no client library lets it do.
type partition struct {
	Group
	topic *decide.Topic
	index int32
	term  stream.Term
	// client is dropped at any error, so that the next request goes to the leader of its time.
	client *kgo.Client
	leader regions.Broker
	// cleaned is set once a scan has passed records that retention or compaction has removed. skipped is
	// set if it was not even shown their batches' headers.
	cleaned, skipped bool
}

func (g Group) partition(v *metadata.View, t *decide.Topic, index int32) *partition {
	return &partition{Group: g, topic: t, index: index, term: v.Term()}
}

func (p *partition) String() string { return fmt.Sprintf("partition %d of %s", p.index, p.topic.Name) }

func (p *partition) close() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// gone says why no later request could succeed, if that is so.
func (p *partition) gone() error {
	switch v := p.Store.View(); {
	case v.Term() != p.term:
		return errPromoted
	case v.TopicByID(p.topic.ID) == nil:
		return fmt.Errorf("%s has been deleted", p.topic.Name)
	}
	return nil
}

// request makes one attempt.
func (p *partition) request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	v := p.Store.View()
	if err := p.gone(); err != nil {
		return nil, err
	}
	if p.client == nil {
		leader, brokers := v.Route(p.topic, p.index).Leader, p.Topology.Brokers()
		i := slices.IndexFunc(brokers, func(b regions.Broker) bool { return stream.BrokerID(b.ID) == leader })
		if i < 0 {
			return nil, kerr.LeaderNotAvailable
		}
		p.leader = brokers[i]
		var err error
		if p.client, err = kgo.NewClient(p.Topology.KafkaOptions(kgo.SeedBrokers(brokers[i].Address), kgo.ClientID("holdfast-salvage"), kgo.DisableClientMetrics())...); err != nil {
			return nil, err
		}
	}
	return p.client.SeedBrokers()[0].Request(ctx, req)
}

// recoverFrom prepares for another attempt at what began at a time, or returns the error that ends it.
func (p *partition) recoverFrom(ctx context.Context, cause error, began time.Time) error {
	p.close()
	// A sequence is refused when another writer has got ahead.
	code, coded := errors.AsType[*kerr.Error](cause)
	if (coded && !code.Retriable && code != kerr.OutOfOrderSequenceNumber) || time.Since(began) > patience {
		return fmt.Errorf("%s: %w", p, cause)
	}
	select {
	case <-time.After(retryPause):
		return p.gone()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fetch returns batches from the one that holds an offset, and the end of what is visible. It moves the
// offset up to the log's start.
func (p *partition) fetch(ctx context.Context, from *stream.Offset) ([]byte, stream.Offset, error) {
	asked := kmsg.NewFetchRequestTopicPartition()
	for began := time.Now(); ; {
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = p.index, int64(*from), fetchBytes
		req := kmsg.NewPtrFetchRequest()
		req.MaxBytes = fetchBytes
		req.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic.Name, TopicID: p.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		resp, err := p.request(ctx, req)
		if err == nil {
			err = errNoAnswer
			for _, t := range resp.(*kmsg.FetchResponse).Topics {
				for _, answer := range t.Partitions {
					err = kerr.ErrorForCode(answer.ErrorCode)
					if err == nil && len(answer.RecordBatches) == 0 && int64(*from) < answer.HighWatermark {
						err = fmt.Errorf("it gives nothing at offset %d, though it ends at %d", *from, answer.HighWatermark) // Its object store is slow.
					} else if err == nil {
						return answer.RecordBatches, stream.Offset(answer.HighWatermark), nil
					}
				}
			}
		}
		if errors.Is(err, kerr.OffsetOutOfRange) {
			var start stream.Offset
			if start, err = p.start(ctx); err == nil && start > *from {
				p.moveTo(from, start)
				continue
			}
			err = cmp.Or(err, error(kerr.OffsetOutOfRange))
		}
		if err := p.recoverFrom(ctx, err, began); err != nil {
			return nil, 0, err
		}
	}
}

// start makes one attempt to learn the first offset that may be read.
func (p *partition) start(ctx context.Context) (stream.Offset, error) {
	const earliest = -2
	asked := kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition, asked.Timestamp = p.index, earliest
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.topic.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}}
	resp, err := p.request(ctx, req)
	if err != nil {
		return 0, err
	}
	for _, t := range resp.(*kmsg.ListOffsetsResponse).Topics {
		for _, answer := range t.Partitions {
			return stream.Offset(answer.Offset), kerr.ErrorForCode(answer.ErrorCode)
		}
	}
	return 0, errNoAnswer
}

// moveTo raises a position, and notes if it passes more than gaps.
func (p *partition) moveTo(next *stream.Offset, to stream.Offset) {
	if to <= *next {
		return
	}
	if p.Store.View().Gaps(p.topic, p.index).Records(*next, to) > 0 {
		p.cleaned, p.skipped = true, true
	}
	*next = to
}

var errNoAnswer = errors.New("the broker's answer left the partition out")

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// scan calls each for the batches from *next up to the end of what was visible as it began, and moves
// *next past each one that it has taken.
func (p *partition) scan(ctx context.Context, next *stream.Offset, each func(batch.Header, []byte) error) error {
	for end := stream.Offset(-1); end < 0 || *next < end; {
		batches, visible, err := p.fetch(ctx, next)
		if err != nil {
			return err
		}
		if end < 0 {
			end = visible
		}
		if len(batches) == 0 && *next < end {
			return fmt.Errorf("%s ends at offset %d, though it had reached %d", p, visible, end)
		}
		for len(batches) > 0 {
			h, err := batch.Check(batches)
			if err != nil {
				return fmt.Errorf("%s, at offset %d: %w", p, *next, err)
			}
			p.moveTo(next, h.Base)
			p.cleaned = p.cleaned || h.Thinned()
			if err := each(h, batches[:h.Size]); errors.Is(err, errEnough) {
				return nil
			} else if err != nil {
				return err
			}
			*next, batches = h.End(), batches[h.Size:]
		}
	}
	return nil
}

// produce makes one attempt. After an error the batch may be in the log or not.
func (p *partition) produce(ctx context.Context, b []byte) error {
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, int32(patience.Milliseconds()/3)
	req.Topics = []kmsg.ProduceRequestTopic{{
		Topic: p.topic.Name, TopicID: p.topic.ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.index, Records: b}},
	}}
	resp, err := p.request(ctx, req)
	if err != nil {
		return err
	}
	for _, t := range resp.(*kmsg.ProduceResponse).Topics {
		for _, answer := range t.Partitions {
			return kerr.ErrorForCode(answer.ErrorCode)
		}
	}
	return errNoAnswer
}
