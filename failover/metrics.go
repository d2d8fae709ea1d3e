package failover

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/failover/internal/announce"
	"github.com/holdfast/holdfast/failover/internal/canary"
	"github.com/holdfast/holdfast/failover/internal/detect"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// scrapeWait outlasts a survey of a frozen zone without etcd.
	scrapeWait = 2*askLimit + 500*time.Millisecond
	// A scrape waits only briefWait if there is an answer younger than recentEnough, since a
	// Prometheus that asks so often gives up soon.
	briefWait, recentEnough = 500 * time.Millisecond, 8 * time.Second
)

// metrics is a controller's collector. It does nothing between scrapes, and leaves out what it does not know.
type metrics struct {
	topology *regions.Topology
	name     string
	store    *metadata.Store
	latest   *latest
	canary   *canary.Canary
	// detector is nil until the group is founded, and pair returns nil unless a pair's ledger has been read.
	detector atomic.Pointer[detect.Detector]
	pair     func() *announce.Pair

	promotions promotionCounts
}

var (
	electedMetric = serve.Gauge("holdfast_elected", "Whether this controller is the one that acts.")
	breakerMetric = serve.Gauge("holdfast_probe_breaker_state", "1 for the state of the circuit breaker of this controller's probe of a server.", "target", "state")
)

func (m *metrics) routes() serve.Routes {
	return serve.Routes{serve.MetricsPath: m.topology.Vitals(m.name).Metrics(m.canary, serve.Measured(m.collect))}
}

func (m *metrics) collect(to chan<- prometheus.Metric) {
	s, l := scrape(to), m.latest
	var consumers sync.WaitGroup
	defer consumers.Wait()
	consumers.Go(func() { s.consumers(promptly(l.lag)) })

	if m.topology.Paired() {
		if status := promptly(l.pairStatus); status != nil {
			s.pair(m.topology, status)
		}
	} else if status := promptly(l.status); status != nil {
		s.group(m.topology, status)
	}
	m.collectPromotions(s)
	if m.store.Reachable() {
		s.flag(electedMetric, m.store.View().Elected() == m.name)
	}
	if detector := m.detector.Load(); detector != nil {
		for target, now := range detector.Breakers() {
			for _, state := range detect.BreakerStates {
				s.flag(breakerMetric, now == state, target, state)
			}
		}
	}
}

func promptly[T any](answer *shared[T]) *T {
	wait := scrapeWait
	if answer.age() < recentEnough {
		wait = briefWait
	}
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	return answer.get(ctx)
}

// scrape takes the gauges of one scrape.
type scrape chan<- prometheus.Metric

func (s scrape) set(d serve.Reading, value float64, labels ...string) {
	s <- d.Is(value, labels...)
}

func (s scrape) count(d serve.Reading, n int, labels ...string) { s.set(d, float64(n), labels...) }

func (s scrape) flag(d serve.Reading, on bool, labels ...string) { s <- d.If(on, labels...) }

func setKnown[N int64 | float64](s scrape, d serve.Reading, value *N, labels ...string) {
	if value != nil {
		s.set(d, float64(*value), labels...)
	}
}
