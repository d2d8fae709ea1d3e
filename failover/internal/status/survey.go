package status

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/recall"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// recallAfter is how long the active leaders get before the controllers are asked too. A frozen
// leader then costs one wait, not two.
const recallAfter = 400 * time.Millisecond

type accounts = map[stream.Partition]measure.Partition

// findings is what a survey learns besides who is up.
type findings struct {
	// leaders has the accounts of each cluster that was asked, by region.
	leaders map[string]accounts
	// recalled is filled only if some partition at risk could not be measured.
	recalled map[recall.Key]recall.Reading

	// These are filled only if etcd could not be read. staleFrom names the member that had stale.
	seen      map[string]measure.Seen
	stale     *metadata.View
	staleFrom string
}

// survey asks every server and member of etcd at once, and fills them into s. v is nil if etcd could
// not be read.
func survey(ctx context.Context, g *reach.Group, v *metadata.View, s *Status) *findings {
	ctx, cancel := context.WithTimeout(ctx, AskLimit)
	defer cancel()
	var checks []func() bool
	add := func(n regions.Node, role string, check func() bool) {
		s.Nodes = append(s.Nodes, NodeStatus{Name: n.Name, Role: role, Region: n.Region, Zone: n.Zone})
		checks = append(checks, check)
	}
	for _, b := range g.Topology.Brokers() {
		add(b.Node, "broker", func() bool { return brokerAnswers(ctx, g, v, b) })
	}
	for _, m := range g.Topology.Mirrors() {
		add(m.Node, "mirror", func() bool { return g.Answers(ctx, m.Node) })
	}
	for _, controller := range g.Topology.Controllers() {
		add(controller.Node, "controller", func() bool { return g.Answers(ctx, controller.Node) })
	}
	for _, gateway := range g.Topology.Gateways() {
		add(gateway.Node, "gateway", func() bool { return g.Answers(ctx, gateway.Node) })
		s.Nodes[len(s.Nodes)-1].Address = gateway.Address
	}
	var asking sync.WaitGroup
	for i, check := range checks {
		asking.Go(func() { s.Nodes[i].Up = check() })
	}
	found := &findings{leaders: make(map[string]accounts)}
	if v != nil {
		asking.Go(func() { measureLag(ctx, g, v, found) })
	} else {
		asking.Go(func() { gatherLastSeen(ctx, g, found) })
	}
	s.Etcd = Members(ctx, g)
	asking.Wait()
	return found
}

// Members asks each member of etcd how it is.
func Members(ctx context.Context, g *reach.Group) (all []EtcdStatus) {
	for _, m := range g.Store.Members(ctx) {
		all = append(all, EtcdStatus{Name: memberName(g, m.Endpoint), Endpoint: m.Endpoint, Healthy: m.Healthy, Leader: m.Leader})
	}
	return all
}

func memberName(g *reach.Group, endpoint string) string {
	for _, embedded := range g.Topology.EtcdMembers() {
		if embedded.Client == endpoint {
			return embedded.Name
		}
	}
	return endpoint
}

// measureLag asks the active leaders and, where they fail, the controllers' memory and the standbys.
func measureLag(ctx context.Context, g *reach.Group, v *metadata.View, found *findings) {
	var active accounts
	var asking sync.WaitGroup
	sufficed := make(chan bool, 1)
	asking.Go(func() {
		active = measure.Briefly(ctx, g.Topology.Identity(), g.Topology.BrokersHTTP(v.Active()), measure.All)
		sufficed <- coversRisk(v, active)
	})
	enough := false
	select {
	case enough = <-sufficed:
	case <-time.After(recallAfter):
		enough = len(v.AtRisk()) == 0
	}
	standbys := v.Standbys()
	theirs := make([]accounts, len(standbys))
	if !enough {
		asking.Go(func() { found.recalled = recall.Ask(ctx, g.Topology, v.Term()) })
		for i, standby := range standbys {
			asking.Go(func() {
				theirs[i] = measure.Briefly(ctx, g.Topology.Identity(), g.Topology.BrokersHTTP(standby), measure.AtRisk)
			})
		}
	}
	asking.Wait()
	found.leaders[v.Active()] = active
	for i, standby := range standbys {
		found.leaders[standby] = theirs[i]
	}
}

// coversRisk reports whether the active leaders say where each standby is in every partition at risk.
func coversRisk(v *metadata.View, active accounts) bool {
	standbys := v.Standbys()
	for _, t := range v.AtRisk() {
		for i := range int32(t.Partitions()) {
			c := v.Copy(v.Active(), t, i)
			for _, standby := range standbys {
				if r, ok := recall.Read(v.View, c, active[c.ID], standby); !ok || !r.Standby.Known {
					return false
				}
			}
		}
	}
	return true
}

// gatherLastSeen asks all who may know what etcd held. Which cluster is active is not known, so it
// measures all.
func gatherLastSeen(ctx context.Context, g *reach.Group, found *findings) {
	var mu sync.Mutex
	var asking sync.WaitGroup
	found.seen = make(map[string]measure.Seen)
	ask := func(n regions.Node) {
		var seen measure.Seen
		if serve.Ask(ctx, g.Topology.Identity(), n.HTTP, measure.SeenPath, nil, &seen) == nil && seen.Term > 0 {
			mu.Lock()
			defer mu.Unlock()
			found.seen[n.Name] = seen
		}
	}
	for _, b := range g.Topology.Brokers() {
		asking.Go(func() { ask(b.Node) })
	}
	for _, controller := range g.Topology.Controllers() {
		asking.Go(func() { ask(controller.Node) })
	}
	for _, region := range g.Topology.ClusterNames() {
		asking.Go(func() {
			measured := measure.Briefly(ctx, g.Topology.Identity(), g.Topology.BrokersHTTP(region), measure.All)
			mu.Lock()
			defer mu.Unlock()
			found.leaders[region] = measured
		})
	}
	if stale, endpoint := g.Store.Stale(ctx); stale != nil && stale.Term() > 0 {
		found.stale, found.staleFrom = stale, memberName(g, endpoint)
	}
	asking.Wait()
}

// brokerAnswers asks for the session that etcd names: what it says of an earlier one no longer holds.
func brokerAnswers(ctx context.Context, g *reach.Group, v *metadata.View, b regions.Broker) bool {
	if v == nil {
		return g.Answers(ctx, b.Node)
	}
	conn, err := link.Dial(ctx, g.Topology.Identity(), b.Link, link.Hello{Cluster: v.ClusterID(), Era: v.Era().String(), From: "status", To: b.Name, Role: link.Probe, Broker: stream.NoBroker})
	if err != nil {
		return false
	}
	conn.Close()
	return conn.Peer.Session == v.Broker(stream.BrokerID(b.ID)).Session
}
