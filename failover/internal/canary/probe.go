package canary

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// A probe tries again as a client would, after a pause that doubles.
const firstRetry, lastRetry = 20 * time.Millisecond, 320 * time.Millisecond

// prober speaks to each broker by name. A client's own routing would carry one probe's records and
// timeouts over into the next. It makes one probe at a time.
type prober struct {
	client  *kgo.Client
	brokers map[int32]*kgo.Broker
	// outdated is closed once the list of brokers has changed.
	outdated <-chan struct{}
	// topic has the leaders. It is nil after a failure.
	topic *kmsg.MetadataResponseTopic
}

func newProber(t *regions.Topology) (*prober, error) {
	outdated := t.Changed()
	t = t.Now()
	var seeds []string
	for _, b := range t.Brokers() {
		seeds = append(seeds, b.Address)
	}
	client, err := kgo.NewClient(t.KafkaOptions(
		kgo.SeedBrokers(seeds...), kgo.ClientID(stream.CanaryClient), kgo.DialTimeout(limit), kgo.ProduceRequestTimeout(limit))...)
	if err != nil {
		return nil, err
	}
	p := &prober{client: client, outdated: outdated, brokers: make(map[int32]*kgo.Broker)}
	for i, seed := range client.SeedBrokers() {
		p.brokers[t.Brokers()[i].ID] = seed
	}
	return p, nil
}

// probe writes a record to every partition and reads it back, within limit. The leaders must be of
// the term, or of a later one.
func (p *prober) probe(ctx context.Context, term stream.Term) (err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	passed := make(map[int32]bool)
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		failure := p.attempt(ctx, term, passed)
		if failure == nil {
			return nil
		}
		if p.topic = nil; err == nil || ctx.Err() == nil {
			err = failure // The end of the time says less than the failure before it.
		}
		if !kafka.Pause(ctx, pause) {
			return err
		}
	}
}

// attempt tries the partitions that have not passed, all at once.
func (p *prober) attempt(ctx context.Context, term stream.Term, passed map[int32]bool) (err error) {
	if p.topic == nil {
		if p.topic, err = p.locate(ctx, term); err != nil {
			return err
		}
	}
	failures := make([]error, len(p.topic.Partitions))
	var trying sync.WaitGroup
	for i, partition := range p.topic.Partitions {
		if !passed[partition.Partition] {
			trying.Go(func() { failures[i] = p.roundTrip(ctx, partition) })
		}
	}
	trying.Wait()
	for i, partition := range p.topic.Partitions {
		if passed[partition.Partition] = failures[i] == nil; failures[i] != nil && err == nil {
			err = fmt.Errorf("broker %d: %w", partition.Leader, failures[i])
		}
	}
	return err
}

// locate asks every broker, and takes the first that knows a leader for each partition.
func (p *prober) locate(ctx context.Context, term stream.Term) (*kmsg.MetadataResponseTopic, error) {
	type answer struct {
		topic *kmsg.MetadataResponseTopic
		err   error
	}
	answers := make(chan answer, len(p.brokers))
	for _, broker := range p.brokers {
		go func() {
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{{Topic: new(stream.CanaryTopic)}}
			if response, err := request.RequestWith(ctx, broker); err != nil || len(response.Topics) != 1 {
				answers <- answer{nil, cmp.Or(err, errMalformed)}
			} else {
				answers <- answer{&response.Topics[0], p.led(response.Topics[0], term)}
			}
		}()
	}
	var failed answer
	var patience <-chan time.Time
	for range p.brokers {
		select {
		case a := <-answers:
			if a.err == nil {
				return a.topic, nil
			}
			if failed.topic == nil {
				failed = a
			}
			// An election may end at any moment, so a silent broker is not waited for once another has spoken.
			if a.topic != nil && patience == nil {
				patience = time.After(lastRetry)
			}
		case <-patience:
			return nil, failed.err
		}
	}
	return nil, failed.err
}

var errMalformed = errors.New("the answer is not to what was asked")

func (p *prober) led(topic kmsg.MetadataResponseTopic, term stream.Term) error {
	if topic.ErrorCode != 0 || len(topic.Partitions) == 0 {
		return cmp.Or(kerr.ErrorForCode(topic.ErrorCode), errMalformed)
	}
	for _, partition := range topic.Partitions {
		if p.brokers[partition.Leader] == nil || stream.Epoch(partition.LeaderEpoch).Term() < term {
			return fmt.Errorf("partition %d has no leader", partition.Partition)
		}
	}
	return nil
}

func (p *prober) roundTrip(ctx context.Context, at kmsg.MetadataResponseTopicPartition) error {
	record := batch.Record{Timestamp: time.Now().UnixMilli(), Key: []byte(stream.CanaryTopic), Value: []byte(rand.Text())}
	offset, err := p.write(ctx, at, record)
	if err != nil {
		return fmt.Errorf("write: %w", err)
	}
	value, err := p.read(ctx, at, offset)
	if err != nil {
		return fmt.Errorf("read: %w", err)
	}
	if !bytes.Equal(value, record.Value) {
		return fmt.Errorf("offset %d of partition %d does not have the record that was acknowledged there", offset, at.Partition)
	}
	return nil
}

func (p *prober) write(ctx context.Context, at kmsg.MetadataResponseTopicPartition, r batch.Record) (stream.Offset, error) {
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = -1, int32(limit.Milliseconds())
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: stream.CanaryTopic, TopicID: p.topic.TopicID,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: at.Partition, Records: batch.Build(r)}},
	}}
	response, err := request.RequestWith(ctx, p.brokers[at.Leader])
	if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, cmp.Or(err, errMalformed)
	}
	answer := response.Topics[0].Partitions[0]
	return stream.Offset(answer.BaseOffset), kerr.ErrorForCode(answer.ErrorCode)
}

// read returns nil if the offset has no record.
func (p *prober) read(ctx context.Context, at kmsg.MetadataResponseTopicPartition, offset stream.Offset) (value []byte, err error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = at.Partition, int64(offset), 1 // The first batch comes whole.
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: stream.CanaryTopic, TopicID: p.topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, p.brokers[at.Leader])
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, cmp.Or(kerr.ErrorForCode(response.ErrorCode), errMalformed)
	}
	answer := response.Topics[0].Partitions[0]
	if answer.ErrorCode != 0 || len(answer.RecordBatches) == 0 {
		return nil, kerr.ErrorForCode(answer.ErrorCode)
	}
	err = batch.Records(answer.RecordBatches, func(r batch.Record) error {
		if r.Offset == offset {
			value = bytes.Clone(r.Value)
		}
		return nil
	})
	return value, err
}
