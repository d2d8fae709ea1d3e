package regions

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/serve"
)

var serverInfo = serve.Gauge("holdfast_server_info", "Always 1. The labels say which server this is.", "group", "name", "role", "region")

// Metrics is [serve.Metrics] for the named server, and says which that is.
func (t *Topology) Metrics(name string, own ...prometheus.Collector) serve.Route {
	server, _ := find("server", name, t.Servers()) // It is running, so it is there.
	info := serve.Measured(func(out chan<- prometheus.Metric) {
		out <- serverInfo.Is(1, t.Group, name, server.Role, server.Region)
	})
	return serve.Metrics(append([]prometheus.Collector{info}, own...)...)
}
