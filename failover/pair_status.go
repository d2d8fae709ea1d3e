package failover

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/internal/offsetmap"
)

// PairStatus is a pair's state at one moment. What is nil is unknown, unless its comment says otherwise.
// A field that Status has too means the same.
type PairStatus struct {
	Group string `json:"group"`
	// Active is so for every topic but those in Moved. It is empty, and Term 0, if no ledger could be read.
	Active string `json:"active"`
	Term   int    `json:"term"`
	// Stale means that a cluster's ledger could not be read, so it may have been promoted since.
	Stale bool         `json:"possibly_stale"`
	Moved []MovedTopic `json:"moved"`
	// Protected means that every mirrored partition is being copied. It says nothing of the lag.
	Protected bool `json:"protected"`
	// Bootstrap has only the active cluster's addresses.
	Bootstrap  string    `json:"bootstrap"`
	Serving    bool      `json:"serving"`
	Healthy    bool      `json:"healthy"`
	Problems   []string  `json:"problems"`
	Warnings   []string  `json:"warnings"`
	Limits     []string  `json:"limits"`
	At         time.Time `json:"at"`
	AgeSeconds float64   `json:"age_seconds"`

	Failover PairReadiness `json:"failover"`
	// WouldLose is what a failover to the standby would strand.
	WouldLose *PairExposure `json:"would_lose"`
	Next      Advice        `json:"next"`
	// Mirror has a row for each direction in which some topic is active.
	Mirror []PairFlow `json:"mirror"`
	// Pause and Operation are nil if there is none.
	Pause     *PauseStatus     `json:"pause"`
	Operation *OperationStatus `json:"operation"`
	Salvage   *PendingSalvage  `json:"salvage"`

	Faults []PartitionFault `json:"faults"`
	// Lost was deleted before it was copied. Tails are in a standby, and not in the active.
	Lost            []PartitionRange        `json:"lost"`
	Tails           []PartitionRange        `json:"tails"`
	GroupExceptions []ledger.GroupException `json:"group_exceptions"`

	Regions []PairRegion `json:"regions"`
	// Nodes and Etcd have the controllers and their etcd, if the file has any.
	Nodes []NodeStatus `json:"nodes"`
	Etcd  []EtcdStatus `json:"etcd"`
	// Holdfast is the state of the cluster that is not Apache Kafka, on its own. It is nil if both are.
	Holdfast *Status `json:"holdfast"`
}

// MovedTopic is one that has moved alone, by its name in the origin.
type MovedTopic struct {
	Topic  string `json:"topic"`
	Active string `json:"active"`
	Term   int    `json:"term"`
}

// PairReadiness says what a failover would cost, and who would make it.
type PairReadiness struct {
	Readiness
	// FromKafka is the policy of that name.
	FromKafka string `json:"from_kafka"`
}

// PairExposure is what the active has, and the standby lacks.
type PairExposure struct {
	// Records is nil unless the active has just given the end of every partition.
	Records *int64 `json:"records"`
	Loss
}

// PairFlow is how far one direction is copied.
type PairFlow struct {
	From       string `json:"from"`
	To         string `json:"to"`
	Topics     int    `json:"topics"`
	Partitions int    `json:"partitions"`
	// Records is nil unless the source has just given the end of every partition, and AtLeast is then as of AsOf.
	Records *int64     `json:"records"`
	AtLeast int64      `json:"at_least_records"`
	AsOf    *time.Time `json:"as_of"`
	// Furthest is nil if none is known to lag.
	Furthest *PartitionName `json:"furthest"`
	// Workers names the live ones. The rest of the row is known only if it is not nil.
	Workers []string `json:"workers"`
	// Unheld lists the lanes that have partitions and no live worker.
	Unheld []ledger.Page `json:"unheld_lanes"`
	// Waiting counts the partitions that no worker has taken up in this term, and Faulted those that have stopped.
	Waiting int `json:"waiting"`
	Faulted int `json:"faulted"`
	// Groups counts those whose offsets follow.
	Groups *int `json:"groups"`
	// Fence is how far the target keeps producers out, at the least: full, narrowed or none. It is empty
	// if no worker has said, as none does of a cluster that was never active.
	Fence ledger.Reach `json:"fence"`
	// LeftOut counts the source's topics that are not mirrored.
	LeftOut int `json:"left_out"`
}

// PartitionFault is a partition that has stopped, by its name in the source.
type PartitionFault struct {
	kafka.Partition
	ledger.Fault
}

// PartitionRange is offsets of a partition in one region.
type PartitionRange struct {
	Region string `json:"region"`
	kafka.Partition
	offsetmap.Span
	// State is a tail's salvage's.
	State string `json:"state,omitempty"`
}

// PairRegion is one cluster of a pair.
type PairRegion struct {
	Name string `json:"name"`
	// Role is "active" or "standby", or empty if that is unknown.
	Role      string `json:"role"`
	Kind      string `json:"kind"`
	Up        bool   `json:"up"`
	Bootstrap string `json:"bootstrap"`
}

var pairLimits = []string{
	"mirroring is asynchronous: a failover loses what is not yet copied",
	"fenced producers get an error that they do not retry",
	"after a move, clients must be pointed at the new cluster",
}

// Status asks both clusters, and works while either answers. If it cannot tell which is active, it
// returns the reason too.
func (p *Pair) Status(ctx context.Context) (PairStatus, error) {
	var own PairStatus
	var asking sync.WaitGroup
	asking.Go(func() { p.ownStatus(ctx, &own) })
	s, _, err := p.survey(ctx)
	asking.Wait()
	s.Nodes, s.Etcd, s.Holdfast = own.Nodes, own.Etcd, own.Holdfast
	if s.Healthy && len(own.Problems) > 0 {
		s.Next = own.Next
	}
	s.Problems = append(s.Problems, own.Problems...)
	s.Healthy, s.AgeSeconds = len(s.Problems) == 0, seconds(time.Since(s.At))
	return s, err
}

// survey is Status for the clusters alone, with the flows that it judged.
func (p *Pair) survey(ctx context.Context) (PairStatus, []move.Flow, error) {
	s := PairStatus{
		Group: p.topology.Group, At: time.Now().UTC(), Limits: pairLimits,
		Moved: []MovedTopic{}, Problems: []string{}, Warnings: []string{}, Mirror: []PairFlow{}, Faults: []PartitionFault{},
		Lost: []PartitionRange{}, Tails: []PartitionRange{}, GroupExceptions: []ledger.GroupException{},
	}
	policy := p.topology.Policy.Failover
	s.Failover = PairReadiness{Readiness{Verdict: VerdictUnknown, Reason: "no ledger can be read", StrandAsync: policy.StrandAsync}, policy.FromKafka}
	j := pairJudge{topology: p.topology, s: &s}
	sight, err := p.see(ctx, move.Look)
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
		err = j.judge(flows)
	}
	if err != nil {
		j.problem("%v", err)
		s.Next = Advice{Text: "See to the first problem below."}
	}
	s.Healthy = len(s.Problems) == 0
	return s, flows, err
}

// ownStatus fills in the servers of the file, but for the workers, whose pulses say more.
func (p *Pair) ownStatus(ctx context.Context, s *PairStatus) {
	s.Nodes, s.Etcd = []NodeStatus{}, []EtcdStatus{}
	j := pairJudge{s: s}
	if clusters := p.topology.Clusters(); len(clusters) > 0 {
		own, _ := p.own.Status(ctx) // Its error is among the problems.
		s.Holdfast, s.Next, s.Nodes, s.Etcd = &own, own.Next, own.Nodes, own.Etcd
		for _, problem := range own.Problems {
			j.problem("in Holdfast: %s", problem)
		}
		return
	}
	if p.own == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	controllers := p.topology.Controllers()
	s.Nodes = make([]NodeStatus, len(controllers))
	var asking sync.WaitGroup
	for i, c := range controllers {
		asking.Go(func() {
			s.Nodes[i] = NodeStatus{Name: c.Name, Role: "controller", Region: c.Region, Zone: c.Zone, Up: answers(ctx, p.topology, c.Node)}
		})
	}
	for _, m := range p.own.store.Members(ctx) {
		s.Etcd = append(s.Etcd, EtcdStatus{Name: p.own.memberName(m.Endpoint), Endpoint: m.Endpoint, Healthy: m.Healthy, Leader: m.Leader})
		if !m.Healthy {
			j.problem("etcd member %s is not healthy", p.own.memberName(m.Endpoint))
		}
	}
	asking.Wait()
	for _, n := range s.Nodes {
		if !n.Up {
			j.problem("controller %s is down", n.Name)
		}
	}
	s.Next = Advice{Text: "Start the servers that are down. Mirroring goes on without them, but webhooks and automatic failover may not."}
}
