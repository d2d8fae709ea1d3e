package serve

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/holdfast/holdfast/internal/trust"
)

// MetricsPath answers in Prometheus's format.
const MetricsPath = "/metrics"

const maxScrapes = 8 // at once; more get 503

// Metrics makes the route for [MetricsPath], with the runtime's metrics and a server's own. Each has a
// registry of its own, so that several servers can share a process.
func Metrics(own ...prometheus.Collector) Route {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(own...)
	return For(trust.Reader, promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
}
