package broker_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/testgroup"
)

// BenchmarkGreedyConsumer times a producer's acks on a sync topic while eight connections read another
// topic over and over, and pay no heed to throttle times. Run it with -benchtime 1x.
func BenchmarkGreedyConsumer(b *testing.B) {
	const readers, rate, warmUp, span = 8, 10_000_000, 2 * time.Second, 10 * time.Second
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	g := testgroup.Start(b, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1})
	client, err := kgo.NewClient(kgo.SeedBrokers(g.Bootstrap()...), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	must(err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopics(b.Context(), 1, -1, nil, "history", "orders")
	must(err)
	for range 32 {
		must(client.ProduceSync(b.Context(), &kgo.Record{Topic: "history", Value: make([]byte, 500_000)}).FirstErr())
	}

	measure := func(b *testing.B, readers int) {
		ctx, stop := context.WithCancel(b.Context())
		var reading sync.WaitGroup
		defer reading.Wait()
		defer stop()
		var read atomic.Int64
		for range readers {
			reading.Go(func() {
				if err := readGreedily(ctx, g.Bootstrap()[0], &read); ctx.Err() == nil {
					b.Error(err)
				}
			})
		}
		time.Sleep(warmUp)
		var acks []time.Duration
		before, began := read.Load(), time.Now()
		for ; time.Since(began) < span; time.Sleep(5 * time.Millisecond) {
			sent := time.Now()
			if err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: make([]byte, 1000)}).FirstErr(); err != nil {
				b.Fatal(err)
			}
			acks = append(acks, time.Since(sent))
		}
		slices.Sort(acks)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(read.Load()-before)/1e6/time.Since(began).Seconds(), "read-MB/s")
		b.ReportMetric(acks[len(acks)/2].Seconds()*1e3, "ack-p50-ms")
		b.ReportMetric(acks[len(acks)*99/100].Seconds()*1e3, "ack-p99-ms")
	}
	b.Run("alone", func(b *testing.B) { measure(b, 0) })
	b.Run("unlimited", func(b *testing.B) { measure(b, readers) })
	resp, err := alterQuotas(quotaEntry("client-id=test", consumerRate, rate)).RequestWith(b.Context(), client)
	must(err)
	must(kerr.ErrorForCode(resp.Entries[0].ErrorCode))
	b.Run("limited", func(b *testing.B) { measure(b, readers) })
}

// readGreedily asks for the same records, as the client id "test", until ctx ends.
func readGreedily(ctx context.Context, address string, read *atomic.Int64) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for request := frame(fetchRequest("history", 0), 0); ; {
		var size int32
		if _, err := conn.Write(request); err != nil {
			return err
		}
		if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
			return err
		}
		if _, err := io.CopyN(io.Discard, conn, int64(size)); err != nil {
			return err
		}
		read.Add(int64(size))
	}
}
