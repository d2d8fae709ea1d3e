package detour

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/regions"
)

const (
	trips    = 2000
	maxAdded = time.Millisecond

	recordBytes, unackedBytes = 1 << 10, 64 << 20
	ramp, measured            = time.Second, 3 * time.Second
	minThroughputRatio        = 0.7
)

// BenchmarkLatency sends one small message at a time, by each way in turn, with no linger.
func BenchmarkLatency(b *testing.B) {
	s := start(b, regions.NoLinger())
	for _, protection := range protections {
		b.Run(protection, func(b *testing.B) {
			topic, leaders := s.topic(b, protection)
			var ways [2]*producer
			for way, address := range []string{leaders[0], s.gateway()} {
				p, err := connect(address, topic, 0)
				must(b, err)
				defer p.socket.Close()
				ways[way] = p
			}
			var waits [2][]time.Duration
			for i := range 2 * trips {
				began := time.Now()
				must(b, ways[i%2].send())
				must(b, ways[i%2].awaitAck())
				waits[i%2] = append(waits[i%2], time.Since(began))
			}
			direct, through := median(waits[0]), median(waits[1])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(millis(direct), "direct-p50-ms")
			if b.ReportMetric(millis(through), "gateway-p50-ms"); through-direct >= maxAdded {
				b.Errorf("the gateway adds %s to %s, and the target is under %s", through-direct, direct, maxAdded)
			}
		})
	}
}

// BenchmarkBulk has one franz-go producer send batches of up to 1 MB as fast as they are acknowledged.
func BenchmarkBulk(b *testing.B) {
	for _, protection := range protections {
		b.Run(protection, func(b *testing.B) {
			s := start(b, regions.GatewayPolicy{})
			var speeds [2][]float64
			for range rounds {
				for way, address := range []string{s.Processes.With(deploy.Broker)[0].Address, s.gateway()} {
					speeds[way] = append(speeds[way], flood(b, s, address, protection))
				}
			}
			ratio := median(speeds[1]) / median(speeds[0])
			b.Logf("MB/s: direct %.0f, through the gateway %.0f, ratio %.2f", speeds[0], speeds[1], ratio)
			b.ReportMetric(0, "ns/op")
			if b.ReportMetric(ratio, "throughput-ratio"); ratio < minThroughputRatio {
				b.Errorf("the target is a ratio of %.1f", minThroughputRatio)
			}
		})
	}
}

// flood returns the MB of values that were acknowledged a second.
func flood(b *testing.B, s *stage, address, protection string) float64 {
	topic, _ := s.topic(b, protection)
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedBytes(unackedBytes), kgo.MaxBufferedRecords(unackedBytes/recordBytes))
	must(b, err)
	defer client.Close()
	var acked atomic.Int64
	var failure atomic.Pointer[error]
	value, count := make([]byte, recordBytes), func(_ *kgo.Record, err error) {
		if acked.Add(1); err != nil {
			cause := err
			failure.CompareAndSwap(nil, &cause)
		}
	}
	run := func(d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); {
			for range 64 {
				client.Produce(context.Background(), &kgo.Record{Value: value}, count)
			}
		}
	}
	run(ramp)
	began, before := time.Now(), acked.Load()
	run(measured)
	speed := float64(acked.Load()-before) * recordBytes / 1e6 / time.Since(began).Seconds()
	must(b, client.Flush(b.Context()))
	if err := failure.Load(); err != nil {
		b.Fatal(*err)
	}
	_, err = s.admin.DeleteTopic(b.Context(), topic)
	must(b, err)
	return speed
}
