package broker_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// BenchmarkMetricsCost is `make metrics-cost`. It floods a lone broker with requests of one tiny record, where
// counting has the least other work to hide behind, while the counting goes on and off.
func BenchmarkMetricsCost(b *testing.B) {
	const connections, maxCost, partitions = 4, 0.03, 10_000
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	g := testgroup.Start(b, testgroup.Options{Regions: 1, Brokers: 1})
	client, err := kgo.NewClient(kgo.SeedBrokers(g.Bootstrap()...))
	must(err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopics(b.Context(), 1, -1, nil, "written", "read")
	must(err)
	must(client.ProduceSync(b.Context(), &kgo.Record{Topic: "written"}, &kgo.Record{Topic: "read", Value: []byte("x")}).FirstErr())
	scrape := func() {
		body, err := serve.Open(b.Context(), nil, g.Topology.Brokers()[0].HTTP, serve.MetricsPath, nil)
		must(err)
		defer body.Close()
		_, err = io.Copy(io.Discard, body)
		must(err)
	}

	for _, req := range []kmsg.Request{produceRequest("written", batchOf("x")), fetchRequest("read", 0)} {
		b.Run(kmsg.NameForKey(req.Key()), func(b *testing.B) {
			ctx, stop := context.WithCancel(b.Context())
			var flooding sync.WaitGroup
			defer flooding.Wait()
			defer stop()
			var answers atomic.Int64
			for range connections {
				flooding.Go(func() {
					if err := flood(ctx, g.Bootstrap()[0], req, &answers); ctx.Err() == nil {
						b.Error(err)
					}
				})
			}
			rate, cost, margin := alternate(&answers, scrape)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rate, "requests/s")
			b.ReportMetric(100*cost, "%-cost")
			b.ReportMetric(100*margin, "±%")
			if cost >= maxCost {
				b.Errorf("metrics cost %.1f%% ± %.1f of throughput, at %.0f requests/s", 100*cost, 100*margin, rate)
			}
		})
	}

	b.Run("Scrape", func(b *testing.B) {
		_, err = kadm.NewClient(client).CreateTopic(b.Context(), partitions, -1, nil, "wide")
		must(err)
		g.AwaitHealth()
		const scrapes = 50
		began := time.Now()
		for range scrapes {
			scrape()
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(time.Since(began).Seconds()*1e3/scrapes, "ms/scrape")
	})
}

// alternate compares short slices in rounds of on, off, off, on, which cancels any drift. It returns the rate with
// metrics, the share that they take from the rate without, and the 95% margin of that.
func alternate(answers *atomic.Int64, scrape func()) (rate, cost, margin float64) {
	const rounds, slice, warmUp, scrapeEvery = 400, 25 * time.Millisecond, time.Second, 20
	defer metrics.Off.Store(false)
	measure := func(off, scraped bool) float64 {
		metrics.Off.Store(off)
		before, began := answers.Load(), time.Now()
		if scraped {
			scrape()
		}
		time.Sleep(slice - time.Since(began))
		return float64(answers.Load()-before) / time.Since(began).Seconds() / 2
	}
	time.Sleep(warmUp)
	var without, squares float64
	for round := range rounds {
		on := measure(false, round%scrapeEvery == 0)
		off := measure(true, false) + measure(true, false)
		on += measure(false, false)
		rate, without, squares = rate+on/rounds, without+off/rounds, squares+(off-on)*(off-on)/rounds
	}
	lost := without - rate
	return rate, lost / without, 1.96 * math.Sqrt((squares-lost*lost)/(rounds-1)) / without
}

// flood keeps a connection's pipeline full until ctx ends. To cost little itself, it decodes one answer of each burst.
func flood(ctx context.Context, address string, req kmsg.Request, answers *atomic.Int64) error {
	const burst = 64
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	requests, in, answer := bytes.Repeat(frame(req, 0), burst), bufio.NewReaderSize(conn, 64<<10), make([]byte, 4<<10)
	if _, err := conn.Write(bytes.Repeat(requests, 3)); err != nil {
		return err
	}
	for {
		if _, err := conn.Write(requests); err != nil {
			return err
		}
		for range burst {
			if _, err := io.ReadFull(in, answer[:4]); err != nil {
				return err
			}
			answer = answer[:binary.BigEndian.Uint32(answer)]
			if _, err := io.ReadFull(in, answer); err != nil {
				return err
			}
			answers.Add(1)
		}
		resp := req.ResponseKind()
		err := resp.ReadFrom(answer[5:]) // after the correlation id and the header's tags
		if produced, ok := resp.(*kmsg.ProduceResponse); ok && err == nil {
			err = kerr.ErrorForCode(produced.Topics[0].Partitions[0].ErrorCode)
		} else if err == nil {
			err = kerr.ErrorForCode(resp.(*kmsg.FetchResponse).Topics[0].Partitions[0].ErrorCode)
		}
		if err != nil {
			return err
		}
	}
}
