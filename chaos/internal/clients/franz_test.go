package clients

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var franzCodecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

type franzDriver struct {
	members
	journal       *journal
	options       []kgo.Opt
	producers     map[string]*kgo.Client
	transactional *kgo.Client
}

func startFranz(t testing.TB, j *journal, bootstrap []string, tuned bool, as access) driver {
	options := append(as.Options(), kgo.SeedBrokers(bootstrap...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if tuned {
		options = append(options,
			kgo.MetadataMinAge(250*time.Millisecond),
			kgo.RetryBackoffFn(func(int) time.Duration { return 250 * time.Millisecond }),
			kgo.DialTimeout(2*time.Second),
			kgo.RequestTimeoutOverhead(2*time.Second),
			kgo.ProduceRequestTimeout(2*time.Second),
			kgo.FetchMaxWait(500*time.Millisecond),
		)
	}
	return &franzDriver{members: newMembers(t), journal: j, options: options, producers: map[string]*kgo.Client{}}
}

func (d *franzDriver) open(more ...kgo.Opt) (*kgo.Client, error) {
	c, err := kgo.NewClient(slices.Concat(d.options, more, []kgo.Opt{kgo.WithContext(d.t.Context())})...)
	if err == nil {
		d.t.Cleanup(c.Close)
	}
	return c, err
}

func (d *franzDriver) send(topic string, partition int32, codec, value string) (err error) {
	if d.producers[codec] == nil {
		if d.producers[codec], err = d.open(kgo.ProducerBatchCompression(franzCodecs[codec])); err != nil {
			return err
		}
	}
	d.producers[codec].Produce(d.t.Context(), &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)}, func(r *kgo.Record, err error) {
		if err != nil {
			d.journal.failed(err)
			return
		}
		d.journal.acked(value, r.Offset)
	})
	return nil
}

func (d *franzDriver) flush() error {
	for _, producer := range d.producers {
		if err := producer.Flush(d.t.Context()); err != nil {
			return err
		}
	}
	return nil
}

func (d *franzDriver) join(group, topic string) error {
	consumer, err := d.open(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	d.run(group, func(ctx context.Context) error {
		for ctx.Err() == nil {
			// Its errors are news of what it retries. One that it does not shows as records never read.
			for r := range consumer.PollFetches(ctx).RecordsAll() {
				d.journal.read(group, r.Partition, r.Offset, string(r.Value))
			}
		}
		defer consumer.LeaveGroup()
		return consumer.CommitUncommittedOffsets(d.t.Context())
	})
	return nil
}

func (d *franzDriver) transact(topic, value string, _ int64, commit bool) (err error) {
	if d.transactional == nil {
		if d.transactional, err = d.open(kgo.TransactionalID(topic)); err != nil {
			return err
		}
	}
	if err := d.transactional.BeginTransaction(); err != nil {
		return err
	}
	if err := d.transactional.ProduceSync(d.t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr(); err != nil {
		return err
	}
	return d.transactional.EndTransaction(d.t.Context(), kgo.TransactionEndTry(commit))
}
