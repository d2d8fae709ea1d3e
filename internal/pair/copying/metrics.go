package copying

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/serve"
)

var (
	connected = serve.Gauge("holdfast_mirror_connected", "1 while the worker has joined its pair of clusters.")
	behind    = serve.Gauge("holdfast_mirror_behind_records", "Committed records of the source that the pair's workers have still to copy.")
	faults    = serve.Gauge("holdfast_mirror_faults", "Partitions, topics, groups and duties that have stopped or do not follow.")
)

// Meter measures one [Run]. The zero value is ready.
type Meter struct {
	copied atomic.Int64
	// target is set while the pair is connected.
	target atomic.Pointer[ledger.Ledger]
}

// Collectors are for serve.Metrics.
func (m *Meter) Collectors() []prometheus.Collector {
	copied := prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "holdfast_mirror_copied_records_total", Help: "Records that this worker has copied.",
	}, func() float64 { return float64(m.copied.Load()) })
	return []prometheus.Collector{copied, serve.Measured(m.gauges)}
}

func (m *Meter) gauges(out chan<- prometheus.Metric) {
	target := m.target.Load()
	if out <- connected.If(target != nil); target == nil {
		return
	}
	p := progressOf(target, 0)
	if out <- faults.Is(float64(len(p.Faults))); p.Behind != nil {
		out <- behind.Is(float64(*p.Behind))
	}
}
