package testgroup

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/failover"
)

// List adds servers of Options.Unlisted to the configuration, and runs them. No other server restarts.
func (g *Group) List(names ...string) {
	g.t.Helper()
	g.unlisted = slices.DeleteFunc(g.unlisted, func(name string) bool { return slices.Contains(names, name) })
	g.relist()
	g.Run(names...)
}

// Unlist stops servers, and takes them out of the configuration. The others must take that up.
func (g *Group) Unlist(names ...string) {
	g.t.Helper()
	g.Stop(names...)
	g.unlisted = append(g.unlisted, names...)
	g.relist()
}

// Offer gives one running server a configuration without some others, and returns its refusal.
func (g *Group) Offer(to string, without ...string) error {
	return g.running[to].topology.TakeUp(g.Topology.Without(without...))
}

func (g *Group) relist() {
	g.t.Helper()
	g.Topology = g.whole.Without(g.unlisted...)
	deadline := time.Now().Add(Patience)
	for name := range g.running {
		for err := g.Offer(name); err != nil; err = g.Offer(name) {
			if time.Sleep(25 * time.Millisecond); time.Now().After(deadline) {
				g.t.Fatalf("%s refuses the configuration: %v", name, err)
			}
		}
	}
	g.client.Close()
	g.connect()
}

func (g *Group) connect() {
	g.t.Helper()
	var err error
	if g.client, err = failover.NewClient(g.As(g.Topology.EtcdMembers()[0].Name)); err != nil {
		g.t.Fatal(err)
	}
}
