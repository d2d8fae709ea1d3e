// Package metrics turns a controller's answers about the group into Prometheus's series.
//
// It does nothing between scrapes, leaves out what it does not know, and bounds the number of series.
package metrics

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/failover/internal/canary"
	"github.com/holdfast/holdfast/failover/internal/detect"
	"github.com/holdfast/holdfast/failover/internal/latest"
	"github.com/holdfast/holdfast/failover/internal/pairwatch"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Collector is one controller's.
type Collector struct {
	topology *regions.Topology
	name     string
	store    *metadata.Store
	latest   *latest.Answers
	canary   *canary.Canary
	// watch is nil unless the group is a pair, and detector until it is founded.
	watch    *pairwatch.Watch
	detector atomic.Pointer[detect.Detector]

	promotions promotionCounts
}

var (
	electedMetric = serve.Gauge("holdfast_elected", "Whether this controller is the one that acts.")
	breakerMetric = serve.Gauge("holdfast_probe_breaker_state", "1 for the state of the circuit breaker of this controller's probe of a server.", "target", "state")
)

// New counts promotions from now on. watch is nil unless the group is a pair.
func New(g *reach.Group, name string, answers *latest.Answers, c *canary.Canary, watch *pairwatch.Watch) *Collector {
	return &Collector{topology: g.Topology, name: name, store: g.Store, latest: answers, canary: c, watch: watch, promotions: promotionCounts{since: time.Now()}}
}

// Observe adds a detector's breakers to the scrapes that follow.
func (m *Collector) Observe(d *detect.Detector) { m.detector.Store(d) }

// Routes has the one that Prometheus scrapes.
func (m *Collector) Routes() serve.Routes {
	return serve.Routes{serve.MetricsPath: m.topology.Vitals(m.name).Metrics(m.canary, serve.Measured(m.collect))}
}

func (m *Collector) collect(to chan<- prometheus.Metric) {
	s, l := scrape(to), m.latest
	var consumers sync.WaitGroup
	defer consumers.Wait()
	consumers.Go(func() { s.consumers(l.Lag.ForScrape()) })

	if m.topology.Paired() {
		if found := l.PairStatus.ForScrape(); found != nil {
			s.pair(m.topology, found)
		}
	} else if found := l.Status.ForScrape(); found != nil {
		s.group(m.topology, found)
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
