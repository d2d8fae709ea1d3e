package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	us = time.Microsecond
	ms = time.Millisecond
)

// bounds reach from a sync of a fast disk to beyond the longest wait for a standby.
var bounds = [...]time.Duration{
	100 * us, 250 * us, 500 * us, ms, 2500 * us, 5 * ms, 10 * ms, 25 * ms, 50 * ms, 75 * ms, 100 * ms, 150 * ms, 250 * ms, 500 * ms,
	1000 * ms, 2500 * ms, 5000 * ms, 10_000 * ms, 30_000 * ms,
}

// histogram costs a fraction of Prometheus's own, and several can be added up. Its sum may be one
// observation apart from its counts.
type histogram struct {
	// micros would overflow as nanoseconds within weeks, under thousands of waiting fetches.
	micros atomic.Uint64
	counts [len(bounds) + 1]atomic.Uint64
}

func (h *histogram) observe(d time.Duration, times uint64) {
	i := 0
	for i < len(bounds) && d > bounds[i] {
		i++
	}
	if h.counts[i].Add(times); d > 0 {
		h.micros.Add(times * uint64((d+us/2)/us))
	}
}

// total is the sum of histograms.
type total struct {
	micros, count uint64
	// upTo is cumulative.
	upTo [len(bounds)]uint64
}

func (t *total) add(h *histogram) {
	var n uint64
	for i := range bounds {
		n += h.counts[i].Load()
		t.upTo[i] += n
	}
	t.count += n + h.counts[len(bounds)].Load()
	t.micros += h.micros.Load()
}

func (t *total) metric(desc *prometheus.Desc, labels ...string) prometheus.Metric {
	buckets := make(map[float64]uint64, len(bounds))
	for i, bound := range bounds {
		buckets[bound.Seconds()] = t.upTo[i]
	}
	return prometheus.MustNewConstHistogram(desc, t.count, float64(t.micros)/1e6, buckets, labels...)
}
