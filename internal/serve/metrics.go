package serve

import (
	"cmp"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/holdfast/holdfast/internal/trust"
)

// MetricsPath answers in Prometheus's format.
const MetricsPath = "/metrics"

const maxScrapes = 8 // at once; more get 503

var (
	buildInfo = Gauge("holdfast_build_info", "Always 1. The label is the binary's version.", "version")
	expiry    = Gauge("holdfast_certificate_expiry_timestamp_seconds", "When the certificate that this server presents expires.")
)

// Metrics makes the route for [MetricsPath], with a server's own metrics, to which [HTTP] adds those of
// the process. Each has a registry of its own, so that several servers can share a process.
func Metrics(own ...prometheus.Collector) Route { return Route{own: own} }

// WithGlobal adds the global registry to a route of [Metrics], for a library that knows no other.
func (route Route) WithGlobal() Route {
	route.global = true
	return route
}

// scraped completes a route of [Metrics].
func (route Route) scraped(p Process, self *trust.Identity) Route {
	registry := prometheus.NewRegistry()
	registry.MustRegister(route.own...)
	registry.MustRegister(Measured(func(out chan<- prometheus.Metric) {
		out <- buildInfo.Is(1, cmp.Or(p.Version, "unknown"))
		if at, ok := self.Expires(); ok {
			out <- expiry.Is(float64(at.Unix()))
		}
	}))
	var all prometheus.Gatherer = registry
	if route.global {
		all = prometheus.Gatherers{registry, prometheus.DefaultGatherer} // It has the runtime's.
	} else {
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	return For(trust.Reader, promhttp.HandlerFor(all, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}))
}

// Reading is a gauge whose value is found at each scrape.
type Reading struct{ desc *prometheus.Desc }

// Gauge describes a [Reading].
func Gauge(name, help string, labels ...string) Reading {
	return Reading{prometheus.NewDesc(name, help, labels, nil)}
}

// Is gives one sample.
func (r Reading) Is(value float64, labels ...string) prometheus.Metric {
	sample, err := prometheus.NewConstMetric(r.desc, prometheus.GaugeValue, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(r.desc, err)
	}
	return sample
}

// If gives a sample of 1 or 0.
func (r Reading) If(holds bool, labels ...string) prometheus.Metric {
	if holds {
		return r.Is(1, labels...)
	}
	return r.Is(0, labels...)
}

// Measured makes a collector of a function. Unlike prometheus.CollectorFunc it is not run when it is
// registered, and so may leave out what it does not know yet.
type Measured func(chan<- prometheus.Metric)

// Describe promises nothing.
func (Measured) Describe(chan<- *prometheus.Desc) {}

// Collect calls the function.
func (m Measured) Collect(out chan<- prometheus.Metric) { m(out) }
