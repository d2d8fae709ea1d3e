package vitals

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
)

// Pattern is where every server has [Server.Route].
const Pattern = "GET " + Path

var (
	serverInfo = serve.Gauge("holdfast_server_info", "Always 1. The labels say which server this is.", "group", "name", "role", "region")
	unapplied  = serve.Gauge("holdfast_config_unapplied", "1 if the server has refused its changed file, or needs a restart for some of it.")
)

// Server is a running server, as its configuration has it.
type Server struct {
	Group, Name, Role, Region string
	// DataDir is empty for one with no data.
	DataDir string
	Self    *trust.Identity
	// List and Unapplied give those fields of a [Report], as of now.
	List, Unapplied func() string
}

// Route answers with a [Report].
func (s Server) Route() serve.Route {
	return serve.For(trust.Reader, serve.JSON(func(*http.Request) (any, error) {
		r := Take(s.Group, s.Name, s.DataDir, s.Self)
		r.List, r.Unapplied = s.List(), s.Unapplied()
		return r, nil
	}))
}

// Metrics is [serve.Metrics], and says which server this is.
func (s Server) Metrics(own ...prometheus.Collector) serve.Route {
	info := serve.Measured(func(out chan<- prometheus.Metric) {
		out <- serverInfo.Is(1, s.Group, s.Name, s.Role, s.Region)
		if s.Unapplied() == "" {
			out <- unapplied.Is(0)
		} else {
			out <- unapplied.Is(1)
		}
	})
	return serve.Metrics(append([]prometheus.Collector{info}, own...)...)
}
