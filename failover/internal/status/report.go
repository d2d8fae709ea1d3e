package status

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
)

// Status is a cluster group's state at one moment. What is nil is unknown, unless its comment says otherwise.
type Status struct {
	Group string `json:"group"`
	// Active is empty, and Term 0, when etcd could not be read. LastSeen then says what they were.
	Active string `json:"active"`
	Term   int    `json:"term"`
	// Protected means that a standby has every acknowledged message of the sync topics, is within the
	// bound of the async ones, and could take over now.
	Protected bool `json:"protected"`
	// Bootstrap lists the Kafka addresses of all regions' brokers, separated by commas.
	Bootstrap string `json:"bootstrap"`
	// Controller is the elected one.
	Controller string `json:"controller"`
	// Serving means that every partition of the active cluster has a leader and enough replicas.
	Serving bool `json:"serving"`
	// AcksStopped means that on_standby_loss: block is holding back some partition's acks.
	AcksStopped *bool `json:"acks_stopped"`
	// Healthy means that there are no Problems.
	Healthy  bool     `json:"healthy"`
	Problems []string `json:"problems"`

	// At is when the asking began, and AgeSeconds how long it took: the age of all that gives none of its own.
	At         time.Time `json:"at"`
	AgeSeconds float64   `json:"age_seconds"`
	// LastSeen is set only when etcd could not be read.
	LastSeen *LastSeen `json:"last_seen"`

	Failover   Readiness   `json:"failover"`
	WouldLose  *Exposure   `json:"would_lose"`
	Unmirrored *Unmirrored `json:"unmirrored"`
	Next       Advice      `json:"next"`
	// Mirror has a row for each of sync and async that some topic uses.
	Mirror []MirrorLag `json:"mirror"`
	// Pause and Operation are nil if there is none, or etcd could not be read.
	Pause     *decide.Pause    `json:"pause"`
	Operation *OperationStatus `json:"operation"`
	Salvage   *PendingSalvage  `json:"salvage"`

	Regions []RegionStatus `json:"regions"`
	Nodes   []NodeStatus   `json:"nodes"`
	Etcd    []EtcdStatus   `json:"etcd"`
}

// LastSeen is the latest that anyone who answers knows of etcd. It may be stale.
type LastSeen struct {
	Active  string `json:"active"`
	Term    int    `json:"term"`
	Serving bool   `json:"serving"`
	// InSync means that the standby had no exception.
	InSync bool `json:"in_sync"`
	// Source names the server or the member of etcd that knew it.
	Source string `json:"source"`
	// AgeSeconds is how long ago some server last heard from a member that had a leader. A leader
	// may outlast its quorum by an election timeout or two.
	AgeSeconds *float64 `json:"age_seconds"`
}

// Verdict says what a failover would cost.
type Verdict string

// The verdicts. Topics that are not mirrored are lost whichever it is.
const (
	// VerdictSafe loses nothing that was acknowledged.
	VerdictSafe Verdict = "safe"
	// VerdictAsync strands what async topics have not shipped.
	VerdictAsync Verdict = "strands_async"
	// VerdictOutOfSync may strand records of sync topics too.
	VerdictOutOfSync Verdict = "out_of_sync"
	// VerdictImpossible means that there is no standby that could serve.
	VerdictImpossible Verdict = "impossible"
	// VerdictUnknown means that etcd could not be read.
	VerdictUnknown Verdict = "unknown"
)

// Readiness says whether it is safe to fail over now.
type Readiness struct {
	// Target is the standby that is best placed to take over. It is empty if there is none, or none is known.
	Target  string  `json:"target"`
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	// StrandAsync is the policy of that name.
	StrandAsync string `json:"strand_async"`
}

// OperationStatus is a switchover or a failover in progress.
type OperationStatus struct {
	Action string `json:"action"`
	To     string `json:"to"`
	Who    string `json:"who"`
	Why    string `json:"why"`
	// Step is the latest, and At when it was taken.
	Step string    `json:"step"`
	At   time.Time `json:"at"`
}

// RegionStatus counts a region's partitions, and those of them that are in trouble.
type RegionStatus struct {
	Name string `json:"name"`
	// Role is "active", "standby", "witness", or "outside" for a cluster that is listed but is not in the group.
	Role string `json:"role"`
	// Mode is "sync" or "async" for a standby.
	Mode            string `json:"mode,omitempty"`
	Partitions      int    `json:"partitions"`
	Leaderless      int    `json:"leaderless"`
	UnderReplicated int    `json:"under_replicated"`
	// OutOfSync counts a standby's mirrored partitions that have an exception.
	OutOfSync int `json:"out_of_sync"`
}

// InGroup reports whether the region is the active one or a standby, which alone have partitions.
func (r RegionStatus) InGroup() bool { return r.Role == "active" || r.Role == "standby" }

// RegionOf has only the name of a region that the status does not list.
func RegionOf(s *Status, name string) RegionStatus {
	if i := slices.IndexFunc(s.Regions, func(r RegionStatus) bool { return r.Name == name }); i >= 0 {
		return s.Regions[i]
	}
	return RegionStatus{Name: name}
}

// NodeStatus says whether one server answers.
type NodeStatus struct {
	Name string `json:"name"`
	// Role is "broker", "mirror", "gateway" or "controller".
	Role   string `json:"role"`
	Region string `json:"region"`
	Zone   string `json:"zone"`
	Up     bool   `json:"up"`
	// Address is set for a gateway. It is what its clients dial.
	Address string `json:"address,omitempty"`
	// Replicas is set for a broker, if etcd could be read.
	Replicas *ReplicaCounts `json:"replicas"`
}

// ReplicaCounts counts a broker's replicas.
type ReplicaCounts struct {
	All     int `json:"all"`
	InISR   int `json:"in_isr"`
	Leading int `json:"leading"`
}

// EtcdStatus describes one member of etcd. An external one is named by its endpoint.
type EtcdStatus struct {
	Name     string `json:"name"`
	Endpoint string `json:"endpoint"`
	Healthy  bool   `json:"healthy"`
	Leader   bool   `json:"leader"`
}
