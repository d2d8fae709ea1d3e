package gateway

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/serve"
)

var (
	connections = serve.Gauge("holdfast_gateway_connections", "Open connections of Kafka clients.")
	heldBytes   = serve.Gauge("holdfast_gateway_held_bytes", "Memory counted for small and decoded requests, and for answers that clients have not read.")
	serving     = serve.Gauge("holdfast_gateway_serving", "1 unless the gateway turns clients away.")
)

func (g *gateway) gauges(out chan<- prometheus.Metric) {
	out <- connections.Is(float64(g.door.Connections()))
	out <- heldBytes.Is(float64(g.door.Held()))
	out <- serving.If(g.unfit() == nil)
}

// requestMetrics outlast an era.
type requestMetrics struct{ durations *prometheus.HistogramVec }

func newRequestMetrics() *requestMetrics {
	return &requestMetrics{prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "holdfast_gateway_request_seconds",
		Help:    "Time from a request's arrival until its answer is ready, or with acks=0 until it is taken.",
		Buckets: prometheus.ExponentialBuckets(0.0005, 2.5, 13),
	}, []string{"api"})}
}

func (m *requestMetrics) count(key int16, took time.Duration) {
	m.durations.WithLabelValues(kmsg.NameForKey(key)).Observe(took.Seconds())
}
