package failover

import (
	"context"
	"net/http"
	"sync"

	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// survey asks every server and member of etcd at once, fills them into s, and returns which
// brokers are up. v is nil if etcd could not be read.
func (c *Client) survey(ctx context.Context, v *metadata.View, s *Status) map[stream.BrokerID]bool {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	var checks []func() bool
	add := func(n regions.Node, role string, check func() bool) {
		s.Nodes = append(s.Nodes, NodeStatus{Name: n.Name, Role: role, Region: n.Region, Zone: n.Zone})
		checks = append(checks, check)
	}
	brokers := c.topology.Brokers()
	for _, b := range brokers {
		add(b.Node, "broker", func() bool { return brokerAnswers(ctx, v, b) })
	}
	for _, m := range c.topology.Mirrors() {
		add(m.Node, "mirror", func() bool { return answers(ctx, m.Node) })
	}
	for _, controller := range c.topology.Controllers() {
		add(controller.Node, "controller", func() bool { return answers(ctx, controller.Node) })
	}
	var asking sync.WaitGroup
	for i, check := range checks {
		asking.Go(func() { s.Nodes[i].Up = check() })
	}
	members := c.store.Members(ctx)
	asking.Wait()

	for _, n := range s.Nodes {
		if !n.Up {
			s.problem("%s %s is down", n.Role, n.Name)
		}
	}
	for _, m := range members {
		member := EtcdStatus{Name: m.Endpoint, Endpoint: m.Endpoint, Healthy: m.Healthy, Leader: m.Leader}
		for _, embedded := range c.topology.EtcdMembers() {
			if embedded.Client == m.Endpoint {
				member.Name = embedded.Name
			}
		}
		if s.Etcd = append(s.Etcd, member); !member.Healthy {
			s.problem("etcd member %s is not healthy", member.Name)
		}
	}
	up := make(map[stream.BrokerID]bool)
	for i, b := range brokers {
		up[stream.BrokerID(b.ID)] = s.Nodes[i].Up
	}
	return up
}

// brokerAnswers asks for the session that etcd names: what it says of an earlier one no longer holds.
func brokerAnswers(ctx context.Context, v *metadata.View, b regions.Broker) bool {
	if v == nil {
		return answers(ctx, b.Node)
	}
	conn, err := link.Dial(ctx, b.Link, link.Hello{Cluster: v.ClusterID(), Era: v.Era().String(), From: "status", To: b.Name, Role: link.Probe, Broker: stream.NoBroker})
	if err != nil {
		return false
	}
	conn.Close()
	return conn.Peer.Session == v.Broker(stream.BrokerID(b.ID)).Session
}

func answers(ctx context.Context, n regions.Node) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.HTTP+"/healthz", nil)
	if err != nil {
		return false
	}
	// The bare transport uses no proxy and follows no redirect.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}
