package route_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/testgroup"
)

// BenchmarkFetch reads a backlog from three brokers, directly and through a gateway by turns.
func BenchmarkFetch(b *testing.B) {
	const topic, partitions, records, size = "backlog", 6, 20_000, 10_000
	g := testgroup.Start(b, testgroup.Options{Regions: 1, Brokers: 3, Gateways: 1})
	check := func(err error) {
		if b.Helper(); err != nil {
			b.Fatal(err)
		}
	}
	producer, err := kgo.NewClient(kgo.SeedBrokers(g.Bootstrap()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	check(err)
	defer producer.Close()
	_, err = kadm.NewClient(producer).CreateTopic(b.Context(), partitions, 1, map[string]*string{"min.insync.replicas": new("1")}, topic)
	check(err)
	value, backlog := make([]byte, size), make([]*kgo.Record, records)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	for i := range backlog {
		backlog[i] = &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: value}
	}
	check(producer.ProduceSync(b.Context(), backlog...).FirstErr())

	read := func(seeds []string) time.Duration {
		consumer, err := kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.ConsumeTopics(topic))
		check(err)
		defer consumer.Close()
		began := time.Now()
		for left := records; left > 0; {
			fetches := consumer.PollFetches(b.Context())
			check(fetches.Err())
			left -= fetches.NumRecords()
		}
		return time.Since(began)
	}
	var direct, through time.Duration
	for b.Loop() {
		direct, through = direct+read(g.Bootstrap()), through+read(g.Gateways())
	}
	megabytes := float64(b.N) * records * size / 1e6
	b.ReportMetric(megabytes/direct.Seconds(), "direct-MB/s")
	b.ReportMetric(megabytes/through.Seconds(), "gateway-MB/s")
	b.ReportMetric(direct.Seconds()/through.Seconds(), "ratio")
}
