package regions

import (
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/vitals"
)

// VitalsPattern is where every server has [Topology.Vitals].
const VitalsPattern = "GET " + vitals.Path

// Vitals is the route at which the named server tells `holdfast doctor` of its host.
func (t *Topology) Vitals(name string) serve.Route {
	server, _ := find("server", name, t.Servers()) // It is running, so it is there.
	return vitals.Route(func() vitals.Report {
		r := vitals.Take(t.Group, name, server.DataDir, t.Identity())
		r.List, r.Unapplied = t.ListDigest(), t.Unapplied()
		return r
	})
}
