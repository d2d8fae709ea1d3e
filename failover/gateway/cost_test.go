package gateway_test

import (
	"encoding/binary"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// BenchmarkCost compares a gateway with no linger to the broker behind it, in turns within one run.
func BenchmarkCost(b *testing.B) {
	for _, name := range []string{"plain", "tls"} {
		b.Run(name, func(b *testing.B) {
			f := startFront(b, name == "tls")
			f.create("small")
			f.create("large")
			direct, through := f.dialAs("admin", f.Bootstrap()[0]), f.dialAs("admin", f.Gateways()[0])
			// compare gives the median time of a turn on each line.
			compare := func(turns, requests int, req kmsg.Request) (without, with time.Duration) {
				encoded, took := kmsg.NewRequestFormatter().AppendRequest(nil, req, 0), map[*line][]time.Duration{}
				for range turns {
					for _, l := range []*line{direct, through} {
						began := time.Now()
						l.pipeline(requests, req, encoded)
						took[l] = append(took[l], time.Since(began))
					}
				}
				slices.Sort(took[direct])
				slices.Sort(took[through])
				return took[direct][turns/2], took[through][turns/2]
			}
			for b.Loop() {
				without, with := compare(1000, 1, writing("small", 100))
				b.ReportMetric(float64((with - without).Microseconds()), "µs-added/produce")
				without, with = compare(9, 40, writing("large", 1_000_000))
				b.ReportMetric(40/without.Seconds(), "direct-MB/s")
				b.ReportMetric(100*without.Seconds()/with.Seconds(), "%-of-direct")
				b.ReportMetric(f.idleBytes(2000)/1024, "KiB/idle-producer")
			}
		})
	}
}

// pipeline keeps five requests in flight, as a producer does.
func (l *line) pipeline(n int, req kmsg.Request, encoded []byte) {
	for end := l.sent + int32(n); l.received < end; {
		if l.sent < end && l.sent-l.received < 5 {
			binary.BigEndian.PutUint32(encoded[8:], uint32(l.sent))
			_, err := l.Write(encoded)
			l.f.check(err)
			l.sent++
			continue
		}
		resp, err := l.receive(req)
		l.f.check(err)
		l.f.check(outcome(resp))
	}
}

// idleBytes is the heap and stack that a connection keeps once it has produced, with its client's end.
func (f front) idleBytes(n int) float64 {
	used := func() float64 {
		runtime.GC()
		runtime.GC() // The second empties the pools.
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	id, before := f.As("admin").Identity(), used()
	for range n {
		f.check(outcome(f.line(id.Dial(f.t.Context(), f.Gateways()[0])).ask(writing("small", 100))))
	}
	return (used() - before) / float64(n)
}
