package bridge

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/serve"
)

var breakerState = serve.Gauge("holdfast_mirror_breaker_state",
	"1 for the state that a bridge is in: closed while it relays, open while it waits to try again, half_open while it tries.", "source", "sink", "state")

// breaker is where a bridge is in link.Keep's round of trying, working and backing off.
type breaker string

const (
	breakerClosed   breaker = "closed"
	breakerOpen     breaker = "open"
	breakerHalfOpen breaker = "half_open"
)

// Meter measures a group's worker, through every term and era.
type Meter struct {
	shipped prometheus.Counter
	// breakers has the bridges of the present term, by their brokers' names.
	breakers sync.Map
}

type ends struct{ source, sink string }

// NewMeter returns one that has counted nothing.
func NewMeter() *Meter {
	return &Meter{shipped: prometheus.NewCounter(prometheus.CounterOpts{
		Name: "holdfast_mirror_shipped_bytes_total", Help: "Bytes relayed from the active cluster to the standby.",
	})}
}

// Collect is for serve.Measured.
func (m *Meter) Collect(out chan<- prometheus.Metric) {
	out <- m.shipped
	for key, present := range m.breakers.Range {
		between := key.(ends)
		for _, state := range []breaker{breakerClosed, breakerOpen, breakerHalfOpen} {
			out <- breakerState.If(present == state, between.source, between.sink, string(state))
		}
	}
}
