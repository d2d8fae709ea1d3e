package mirror

import (
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/serve"
)

var (
	breakerState = serve.Gauge("holdfast_mirror_breaker_state",
		"1 for the state that a bridge is in: closed while it relays, open while it waits to try again, half_open while it tries.", "source", "sink", "state")

	connected = serve.Gauge("holdfast_mirror_connected", "1 while the worker has joined its pair of clusters.")
	behind    = serve.Gauge("holdfast_mirror_behind_records", "Committed records of the source that the pair's workers have still to copy.")
	faults    = serve.Gauge("holdfast_mirror_faults", "Partitions, topics, groups and duties that have stopped or do not follow.")
)

// breaker is where a bridge is in link.Keep's round of trying, working and backing off.
type breaker string

const (
	breakerClosed   breaker = "closed"
	breakerOpen     breaker = "open"
	breakerHalfOpen breaker = "half_open"
)

// bridgeMeter measures a group's worker, through every term and era.
type bridgeMeter struct {
	shipped prometheus.Counter
	// breakers has the bridges of the present term, by their brokers' names.
	breakers sync.Map
}

type bridgeEnds struct{ source, sink string }

func newBridgeMeter() *bridgeMeter {
	return &bridgeMeter{shipped: prometheus.NewCounter(prometheus.CounterOpts{
		Name: "holdfast_mirror_shipped_bytes_total", Help: "Bytes relayed from the active cluster to the standby.",
	})}
}

func (m *bridgeMeter) collect(out chan<- prometheus.Metric) {
	out <- m.shipped
	for key, present := range m.breakers.Range {
		ends := key.(bridgeEnds)
		for _, state := range []breaker{breakerClosed, breakerOpen, breakerHalfOpen} {
			out <- breakerState.If(present == state, ends.source, ends.sink, string(state))
		}
	}
}

// CopyMeter measures one [Copy]. The zero value is ready.
type CopyMeter struct {
	copied atomic.Int64
	// target is set while the pair is connected.
	target atomic.Pointer[ledger.Ledger]
}

// Collectors are for serve.Metrics.
func (m *CopyMeter) Collectors() []prometheus.Collector {
	copied := prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "holdfast_mirror_copied_records_total", Help: "Records that this worker has copied.",
	}, func() float64 { return float64(m.copied.Load()) })
	return []prometheus.Collector{copied, serve.Measured(m.gauges)}
}

func (m *CopyMeter) gauges(out chan<- prometheus.Metric) {
	target := m.target.Load()
	if out <- connected.If(target != nil); target == nil {
		return
	}
	p := progressOf(target, 0)
	if out <- faults.Is(float64(len(p.Faults))); p.Behind != nil {
		out <- behind.Is(float64(*p.Behind))
	}
}
