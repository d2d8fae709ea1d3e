package drill

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/mirror"
)

const (
	megabyte       = 1_000_000
	bulkPartitions = 12
	bulkBuffered   = 8 * megabyte
)

// bulk is a topic that is written for its bytes' sake. Its records are not in the history: it is
// judged by comparing the regions.
type bulk struct {
	name   string
	id     stream.TopicID
	value  []byte
	client *kgo.Client
	sent   int
}

// newBulk creates a topic with settings of the form key=value. The caller closes it.
func (r *run) newBulk(name string, recordBytes int, settings ...string) *bulk {
	client, err := kgo.NewClient(append(r.deployment.AsUser(), kgo.SeedBrokers(r.deployment.Entrances().Addresses()...), kgo.ClientID(name),
		kgo.DefaultProduceTopic(name), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedBytes(bulkBuffered), kgo.MetadataMinAge(250*time.Millisecond))...)
	r.must(err)
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	ctx, cancel := context.WithTimeout(r.ctx, stallLimit)
	defer cancel()
	created, err := kadm.NewClient(client).CreateTopic(ctx, bulkPartitions, -1, configs, name)
	if err != nil {
		client.Close()
		r.must(fmt.Errorf("create topic %s: %w %s", name, err, created.ErrMessage))
	}
	return &bulk{name: name, id: stream.TopicID(created.ID), value: make([]byte, recordBytes), client: client}
}

func (b *bulk) close() { b.client.Close() }

func (b *bulk) send(ctx context.Context, promise func(*kgo.Record, error)) {
	b.client.Produce(ctx, &kgo.Record{Key: fmt.Append(nil, b.sent), Value: b.value, Partition: int32(b.sent % bulkPartitions)}, promise)
	b.sent++
}

// fill returns once that many bytes of values have been acknowledged.
func (r *run) fill(b *bulk, bytes int) {
	ctx, cancel := context.WithTimeout(r.ctx, recoveryLimit+time.Duration(bytes/megabyte)*time.Second)
	defer cancel()
	outcome := kgo.AbortingFirstErrPromise(b.client)
	for left := bytes; left > 0 && ctx.Err() == nil; left -= len(b.value) {
		b.send(ctx, outcome.Promise())
	}
	r.must(b.client.Flush(ctx))
	r.must(outcome.Err())
	r.step("%d MB more of %s acknowledged", bytes/megabyte, b.name)
}

// pour writes so many bytes a second until stop, which says how many it handed to its client.
func (r *run) pour(b *bulk, rate int) (stop func() (bytes int)) {
	ctx, cancel := context.WithCancel(r.ctx)
	var pouring sync.WaitGroup
	poured := 0
	pouring.Go(func() {
		for began := time.Now(); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			for due := int(time.Since(began).Seconds() * float64(rate)); poured < due && ctx.Err() == nil; poured += len(b.value) {
				b.send(ctx, nil)
			}
		}
	})
	return func() int {
		cancel()
		pouring.Wait()
		return poured
	}
}

// expectVerified requires that verify finds every partition the same in all regions.
func (r *run) expectVerified() {
	verifier, err := mirror.NewVerifier(r.deployment.Operator())
	r.must(err)
	defer verifier.Close()
	began := time.Now()
	report, err := verifier.Verify(r.ctx, mirror.VerifyOptions{Wait: recoveryLimit})
	r.must(err)
	for _, c := range report.Partitions {
		if c.Verdict != mirror.Same {
			r.must(fmt.Errorf("verify says %s of partition %d of %s, at offset %d: %s", c.Verdict, c.Partition, c.Topic, c.Offset, c.Detail))
		}
	}
	r.step("verify finds all %d partitions the same in all regions: %.1f MB in %.1f s", len(report.Partitions), float64(report.Bytes)/megabyte, time.Since(began).Seconds())
}
