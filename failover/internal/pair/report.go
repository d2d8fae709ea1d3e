package pair

import (
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
)

// Status is a pair's state at one moment. What is nil is unknown, unless its comment says otherwise.
// A field that [status.Status] has too means the same.
type Status struct {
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

	Failover Readiness `json:"failover"`
	// WouldLose is what a failover to the standby would strand.
	WouldLose *Exposure     `json:"would_lose"`
	Next      status.Advice `json:"next"`
	// Mirror has a row for each direction in which some topic is active.
	Mirror []Flow `json:"mirror"`
	// Pause and Operation are nil if there is none.
	Pause     *decide.Pause           `json:"pause"`
	Operation *status.OperationStatus `json:"operation"`
	Salvage   *status.PendingSalvage  `json:"salvage"`

	Faults []PartitionFault `json:"faults"`
	// Lost was deleted before it was copied. Tails are in a standby, and not in the active.
	Lost            []PartitionRange        `json:"lost"`
	Tails           []PartitionRange        `json:"tails"`
	GroupExceptions []ledger.GroupException `json:"group_exceptions"`

	Regions []Region `json:"regions"`
	// Nodes and Etcd have the controllers and their etcd, if the file has any.
	Nodes []status.NodeStatus `json:"nodes"`
	Etcd  []status.EtcdStatus `json:"etcd"`
	// Holdfast is the state of the cluster that is not Apache Kafka, on its own. It is nil if both are.
	Holdfast *status.Status `json:"holdfast"`
}

// MovedTopic is one that has moved alone, by its name in the origin.
type MovedTopic struct {
	Topic  string `json:"topic"`
	Active string `json:"active"`
	Term   int    `json:"term"`
}

// Readiness says what a failover would cost, and who would make it.
type Readiness struct {
	status.Readiness
	// FromKafka is the policy of that name.
	FromKafka string `json:"from_kafka"`
}

// Exposure is what the active has, and the standby lacks.
type Exposure struct {
	// Records is nil unless the active has just given the end of every partition, and none is doubtful.
	Records *int64 `json:"records"`
	ledger.Loss
}

// Flow is how far one direction is copied.
type Flow struct {
	From       string `json:"from"`
	To         string `json:"to"`
	Topics     int    `json:"topics"`
	Partitions int    `json:"partitions"`
	// Records is nil unless the source has just given the end of every partition, and AtLeast is then as of AsOf.
	Records *int64     `json:"records"`
	AtLeast int64      `json:"at_least_records"`
	AsOf    *time.Time `json:"as_of"`
	// Furthest is nil if none is known to lag.
	Furthest *reach.PartitionName `json:"furthest"`
	// Workers names the live ones. The rest of the row is known only if it is not nil.
	Workers []string `json:"workers"`
	// Unheld lists the lanes that have partitions and no live worker.
	Unheld []int `json:"unheld_lanes"`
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

// Region is one cluster of a pair.
type Region struct {
	Name string `json:"name"`
	// Role is "active" or "standby", or empty if that is unknown.
	Role      string `json:"role"`
	Kind      string `json:"kind"`
	Up        bool   `json:"up"`
	Bootstrap string `json:"bootstrap"`
}
