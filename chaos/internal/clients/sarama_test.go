package clients

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
)

type saramaDriver struct {
	members
	journal       *journal
	bootstrap     []string
	tuned         bool
	as            access
	producers     map[string]sarama.AsyncProducer
	unanswered    sync.WaitGroup
	reporting     sync.WaitGroup
	transactional sarama.SyncProducer
}

func startSarama(t testing.TB, j *journal, bootstrap []string, tuned bool, as access) driver {
	d := &saramaDriver{members: newMembers(t), journal: j, bootstrap: bootstrap, tuned: tuned, as: as, producers: map[string]sarama.AsyncProducer{}}
	t.Cleanup(d.closeProducers)
	return d
}

func (d *saramaDriver) config() *sarama.Config {
	c := d.as.forSarama(sarama.NewConfig())
	c.Producer.RequiredAcks, c.Producer.Return.Successes, c.Producer.Partitioner = sarama.WaitForAll, true, sarama.NewManualPartitioner
	c.Consumer.Offsets.Initial, c.Consumer.IsolationLevel = sarama.OffsetOldest, sarama.ReadCommitted
	if d.tuned {
		c.Producer.Idempotent, c.Net.MaxOpenRequests = true, 1
		c.Producer.Retry.Max, c.Producer.Retry.Backoff = 240, 250*time.Millisecond
		c.Metadata.Retry.Max = 240
		c.Consumer.Retry.Backoff, c.Consumer.Group.Rebalance.Retry.Backoff = 250*time.Millisecond, 250*time.Millisecond
		c.Net.DialTimeout, c.Net.ReadTimeout = 3*time.Second, 3*time.Second
	}
	return c
}

func (d *saramaDriver) send(topic string, partition int32, codec, value string) error {
	if d.producers[codec] == nil {
		c := d.config()
		c.Producer.Compression = sarama.CompressionCodec(slices.Index(codecs, codec))
		producer, err := sarama.NewAsyncProducer(d.bootstrap, c)
		if err != nil {
			return err
		}
		d.producers[codec] = producer
		d.reporting.Go(func() {
			for m := range producer.Successes() {
				d.journal.acked(string(m.Value.(sarama.StringEncoder)), m.Offset)
				d.unanswered.Done()
			}
		})
		d.reporting.Go(func() {
			for err := range producer.Errors() {
				d.journal.failed(err)
				// sarama also reports the failures of its own control messages, which have no value.
				if err.Msg.Value != nil {
					d.unanswered.Done()
				}
			}
		})
	}
	d.unanswered.Add(1)
	select {
	case d.producers[codec].Input() <- &sarama.ProducerMessage{Topic: topic, Partition: partition, Value: sarama.StringEncoder(value)}:
		return nil
	case <-d.t.Context().Done():
		d.unanswered.Done()
		return d.t.Context().Err()
	}
}

func (d *saramaDriver) closeProducers() {
	for codec, producer := range d.producers {
		producer.AsyncClose()
		delete(d.producers, codec)
	}
}

// flush waits before it closes, because closing fails a batch that sarama is about to retry.
func (d *saramaDriver) flush() error {
	d.unanswered.Wait()
	d.closeProducers()
	d.reporting.Wait()
	return nil
}

func (d *saramaDriver) join(group, topic string) error {
	consumer, err := sarama.NewConsumerGroup(d.bootstrap, group, d.config())
	if err != nil {
		return err
	}
	d.run(group, func(ctx context.Context) error {
		for ctx.Err() == nil {
			// Consume returns at every rebalance and at some errors, and is meant to be called again.
			if consumer.Consume(ctx, []string{topic}, saramaMember{d.journal, group}) != nil {
				time.Sleep(pollInterval)
			}
		}
		return consumer.Close()
	})
	return nil
}

type saramaMember struct {
	journal *journal
	group   string
}

func (saramaMember) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaMember) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m saramaMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for r := range claim.Messages() {
		session.MarkMessage(r, "")
		m.journal.read(m.group, r.Partition, r.Offset, string(r.Value))
	}
	return nil
}

func (d *saramaDriver) transact(topic, value string, offset int64, commit bool) (err error) {
	if d.transactional == nil {
		c := d.config()
		c.Producer.Transaction.ID = topic
		if d.transactional, err = sarama.NewSyncProducer(d.bootstrap, c); err != nil {
			return err
		}
		d.t.Cleanup(func() { d.transactional.Close() })
	}
	if err := d.transactional.BeginTxn(); err != nil {
		return err
	}
	if _, _, err := d.transactional.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(value)}); err != nil {
		return err
	}
	if err := d.transactional.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{topic: {{Offset: offset, LeaderEpoch: -1}}}, topic); err != nil {
		return err
	}
	if commit {
		return d.transactional.CommitTxn()
	}
	return d.transactional.AbortTxn()
}
