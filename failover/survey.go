package failover

import (
	"context"
	"sync"
	"time"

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
func (c *Client) survey(ctx context.Context, v *metadata.View, s *Status) *findings {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	var checks []func() bool
	add := func(n regions.Node, role string, check func() bool) {
		s.Nodes = append(s.Nodes, NodeStatus{Name: n.Name, Role: role, Region: n.Region, Zone: n.Zone})
		checks = append(checks, check)
	}
	for _, b := range c.topology.Brokers() {
		add(b.Node, "broker", func() bool { return c.brokerAnswers(ctx, v, b) })
	}
	for _, m := range c.topology.Mirrors() {
		add(m.Node, "mirror", func() bool { return answers(ctx, c.topology, m.Node) })
	}
	for _, controller := range c.topology.Controllers() {
		add(controller.Node, "controller", func() bool { return answers(ctx, c.topology, controller.Node) })
	}
	for _, g := range c.topology.Gateways() {
		add(g.Node, "gateway", func() bool { return answers(ctx, c.topology, g.Node) })
		s.Nodes[len(s.Nodes)-1].Address = g.Address
	}
	var asking sync.WaitGroup
	for i, check := range checks {
		asking.Go(func() { s.Nodes[i].Up = check() })
	}
	found := &findings{leaders: make(map[string]accounts)}
	if v != nil {
		asking.Go(func() { c.measureLag(ctx, v, found) })
	} else {
		asking.Go(func() { c.gatherLastSeen(ctx, found) })
	}
	for _, m := range c.store.Members(ctx) {
		s.Etcd = append(s.Etcd, EtcdStatus{Name: c.memberName(m.Endpoint), Endpoint: m.Endpoint, Healthy: m.Healthy, Leader: m.Leader})
	}
	asking.Wait()
	return found
}

func (c *Client) memberName(endpoint string) string {
	for _, embedded := range c.topology.EtcdMembers() {
		if embedded.Client == endpoint {
			return embedded.Name
		}
	}
	return endpoint
}

// measureLag asks the active leaders and, where they fail, the controllers' memory and the standbys.
func (c *Client) measureLag(ctx context.Context, v *metadata.View, found *findings) {
	var active accounts
	var asking sync.WaitGroup
	sufficed := make(chan bool, 1)
	asking.Go(func() {
		active = measure.Briefly(ctx, c.topology.Identity(), c.topology.BrokersHTTP(v.Active()), measure.All)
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
		asking.Go(func() { found.recalled = recall.Ask(ctx, c.topology, v.Term()) })
		for i, standby := range standbys {
			asking.Go(func() {
				theirs[i] = measure.Briefly(ctx, c.topology.Identity(), c.topology.BrokersHTTP(standby), measure.AtRisk)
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
func (c *Client) gatherLastSeen(ctx context.Context, found *findings) {
	var mu sync.Mutex
	var asking sync.WaitGroup
	found.seen = make(map[string]measure.Seen)
	ask := func(n regions.Node) {
		var seen measure.Seen
		if serve.Ask(ctx, c.topology.Identity(), n.HTTP, measure.SeenPath, nil, &seen) == nil && seen.Term > 0 {
			mu.Lock()
			defer mu.Unlock()
			found.seen[n.Name] = seen
		}
	}
	for _, b := range c.topology.Brokers() {
		asking.Go(func() { ask(b.Node) })
	}
	for _, controller := range c.topology.Controllers() {
		asking.Go(func() { ask(controller.Node) })
	}
	for _, region := range c.topology.ClusterNames() {
		asking.Go(func() {
			measured := measure.Briefly(ctx, c.topology.Identity(), c.topology.BrokersHTTP(region), measure.All)
			mu.Lock()
			defer mu.Unlock()
			found.leaders[region] = measured
		})
	}
	if stale, endpoint := c.store.Stale(ctx); stale != nil && stale.Term() > 0 {
		found.stale, found.staleFrom = stale, c.memberName(endpoint)
	}
	asking.Wait()
}

// brokerAnswers asks for the session that etcd names: what it says of an earlier one no longer holds.
func (c *Client) brokerAnswers(ctx context.Context, v *metadata.View, b regions.Broker) bool {
	if v == nil {
		return answers(ctx, c.topology, b.Node)
	}
	conn, err := link.Dial(ctx, c.topology.Identity(), b.Link, link.Hello{Cluster: v.ClusterID(), Era: v.Era().String(), From: "status", To: b.Name, Role: link.Probe, Broker: stream.NoBroker})
	if err != nil {
		return false
	}
	conn.Close()
	return conn.Peer.Session == v.Broker(stream.BrokerID(b.ID)).Session
}

func answers(ctx context.Context, t *regions.Topology, n regions.Node) bool {
	body, err := serve.Open(ctx, t.Identity(), n.HTTP, "/healthz", nil)
	if err == nil {
		body.Close()
	}
	return err == nil
}
