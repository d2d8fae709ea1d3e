package regions

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/serve"
)

var (
	serverInfo = serve.Gauge("holdfast_server_info", "Always 1. The labels say which server this is.", "group", "name", "role", "region")
	unapplied  = serve.Gauge("holdfast_config_unapplied", "1 if the server has refused its changed file, or needs a restart for some of it.")
)

// Metrics is [serve.Metrics] for the named server, and says which that is.
func (t *Topology) Metrics(name string, own ...prometheus.Collector) serve.Route {
	server, _ := find("server", name, t.Servers()) // It is running, so it is there.
	info := serve.Measured(func(out chan<- prometheus.Metric) {
		out <- serverInfo.Is(1, t.Group, name, server.Role, server.Region)
		if t.Unapplied() == "" {
			out <- unapplied.Is(0)
		} else {
			out <- unapplied.Is(1)
		}
	})
	return serve.Metrics(append([]prometheus.Collector{info}, own...)...)
}
