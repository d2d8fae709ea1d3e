package pair

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
)

var limits = []string{
	"mirroring is asynchronous: a failover loses what is not yet copied",
	"fenced producers get an error that they do not retry",
	"after a move, clients must be pointed at the new cluster",
}

// Status asks both clusters, and works while either answers. If it cannot tell which is active, it
// returns the reason too.
func (p *Client) Status(ctx context.Context) (Status, error) {
	var own Status
	var asking sync.WaitGroup
	asking.Go(func() { p.ownStatus(ctx, &own) })
	s, _, err := p.Survey(ctx)
	asking.Wait()
	s.Nodes, s.Etcd, s.Holdfast = own.Nodes, own.Etcd, own.Holdfast
	if s.Healthy && len(own.Problems) > 0 {
		s.Next = own.Next
	}
	s.Problems = append(s.Problems, own.Problems...)
	s.Healthy, s.AgeSeconds = len(s.Problems) == 0, tally.Seconds(time.Since(s.At))
	return s, err
}

// Survey is Status for the clusters alone, with the flows that it judged.
func (p *Client) Survey(ctx context.Context) (Status, []move.Flow, error) {
	s := Status{
		Group: p.topology.Group, At: time.Now().UTC(), Limits: limits,
		Moved: []MovedTopic{}, Problems: []string{}, Warnings: []string{}, Mirror: []Flow{}, Faults: []PartitionFault{},
		Lost: []PartitionRange{}, Tails: []PartitionRange{}, GroupExceptions: []ledger.GroupException{},
	}
	policy := p.topology.Policy.Failover
	s.Failover = Readiness{status.Readiness{Verdict: status.VerdictUnknown, Reason: "no ledger can be read", StrandAsync: policy.StrandAsync}, policy.FromKafka}
	j := judge{topology: p.topology, s: &s}
	sight, err := p.See(ctx, move.Look)
	j.regions(sight, p.origin, p.other)
	var flows []move.Flow
	for _, way := range []move.Sight{sight, sight.Reversed()} {
		if err == nil && way.Reign.Leads(way.Source.Self) {
			var f move.Flow
			f, err = way.Measure(ctx, p.scope, nil)
			flows = append(flows, f)
		}
	}
	if err == nil && len(flows) == 0 {
		err = ledger.ErrReplaced
	}
	if err == nil {
		err = j.flows(flows)
	}
	if err != nil {
		j.problem("%v", err)
		s.Next = status.Advice{Text: "See to the first problem below."}
	}
	s.Healthy = len(s.Problems) == 0
	return s, flows, err
}

// ownStatus fills in the servers of the file, but for the workers, whose pulses say more.
func (p *Client) ownStatus(ctx context.Context, s *Status) {
	s.Nodes, s.Etcd = []status.NodeStatus{}, []status.EtcdStatus{}
	j := judge{s: s}
	if clusters := p.topology.Clusters(); len(clusters) > 0 {
		own, _ := status.Ask(ctx, p.own) // Its error is among the problems.
		s.Holdfast, s.Next, s.Nodes, s.Etcd = &own, own.Next, own.Nodes, own.Etcd
		for _, problem := range own.Problems {
			j.problem("in Holdfast: %s", problem)
		}
		return
	}
	if p.own == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, status.AskLimit)
	defer cancel()
	controllers := p.topology.Controllers()
	s.Nodes = make([]status.NodeStatus, len(controllers))
	var asking sync.WaitGroup
	for i, c := range controllers {
		asking.Go(func() {
			s.Nodes[i] = status.NodeStatus{Name: c.Name, Role: "controller", Region: c.Region, Zone: c.Zone, Up: p.own.Answers(ctx, c.Node)}
		})
	}
	s.Etcd = append(s.Etcd, status.Members(ctx, p.own)...)
	for _, m := range s.Etcd {
		if !m.Healthy {
			j.problem("etcd member %s is not healthy", m.Name)
		}
	}
	asking.Wait()
	for _, n := range s.Nodes {
		if !n.Up {
			j.problem("controller %s is down", n.Name)
		}
	}
	s.Next = status.Advice{Text: "Start the servers that are down. Mirroring goes on without them, but webhooks and automatic failover may not."}
}
