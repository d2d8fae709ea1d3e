package decide

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// Reign says which cluster is active. There is one such record, and a promotion replaces it.
type Reign struct {
	ClusterID string      `json:"cluster_id"`
	Term      stream.Term `json:"term"`
	Active    string      `json:"active"`
	// PromotedAt is zero in term 1. Only the cool-down reads it.
	PromotedAt time.Time `json:"promoted_at,omitzero"`
	// Former is the region that was active before, and Loss what the promotion may have stranded there.
	Former string `json:"former,omitempty"`
	Loss   Loss   `json:"loss,omitempty"`
	// Forced is the last term, if any, that began with LossOutOfSync or LossUnknown. A producer id of an
	// earlier term takes part in no more transactions, for any log may lack the last it did (invariant 9).
	Forced stream.Term `json:"forced,omitempty"`
	// Regions is in the order in which they first joined.
	Regions []Region `json:"regions"`
}

// Elected names the controller that acts.
type Elected struct {
	Name string `json:"name"`
}

// Sessions holds the last session that was handed out.
type Sessions struct {
	Last stream.Session `json:"last"`
}

// Broker is a broker's registration.
type Broker struct {
	Session stream.Session `json:"session"`
	// Live is set by registering, and from then on follows the controllers' probes.
	Live bool `json:"live"`
	// Leaving is set by the broker as it begins to shut down.
	Leaving bool          `json:"leaving,omitempty"`
	Disk    stream.DiskID `json:"disk,string"`
	// Since is the first session on this disk.
	Since stream.Session `json:"since"`
	// Damaged gives, for each partition that lost data on this disk, the session that found it.
	Damaged map[string]stream.Session `json:"damaged,omitempty"`
}

// Holds reports whether the broker still has all that it had of p in the given session.
func (b Broker) Holds(p stream.Partition, session stream.Session) bool {
	if b.Session == 0 || session < b.Since {
		return false
	}
	return len(b.Damaged) == 0 || session >= b.Damaged[p.String()]
}

// Topic is the same in every cluster of the group.
type Topic struct {
	ID        stream.TopicID    `json:"id"`
	Name      string            `json:"name"`
	MinInSync int               `json:"min_insync"`
	Configs   map[string]string `json:"configs,omitempty"`
	// Replicas is where each partition was first placed, by region and then by partition. Where it is
	// now, only [Copy.Replicas] says.
	Replicas map[string][][]stream.BrokerID `json:"replicas"`

	Mirroring
	// Reach is the highest MaxStranded that the topic has had, for a leader may not know of a lower one.
	Reach  int64  `json:"reach"`
	Former Former `json:"former"`
}

// Partitions is the number of partitions.
func (t *Topic) Partitions() int {
	for _, partitions := range t.Replicas {
		return len(partitions)
	}
	return 0
}

// ReplicationFactor is the number of replicas that a new partition gets in each cluster. It takes the
// least, for a recovery keeps what a reassignment made of one cluster's.
func (t *Topic) ReplicationFactor() (factor int) {
	for _, partitions := range t.Replicas {
		if n := len(partitions[0]); factor == 0 || n < factor {
			factor = n
		}
	}
	return factor
}

// Member is a broker as it was in one session. Naming the session makes a late or stale record
// harmless: if the broker has lost data since, [Broker.Holds] says so.
type Member struct {
	Broker  stream.BrokerID `json:"broker"`
	Session stream.Session  `json:"session"`
}

// Partition is one cluster's record of a partition. There is none before its first election.
type Partition struct {
	// Leader leads only in the session that was elected: it may have sent records that it had not
	// synced, so after a restart it needs a new epoch.
	Leader Member       `json:"leader"`
	Fence  stream.Fence `json:"fence"`
	// ISR never has fewer members than the topic's MinInSync, even if some are dead. So every
	// member that still holds its data has every committed record, and may be elected.
	ISR []Member `json:"isr"`
	// Elections counts those held in Term while the cluster was active.
	Term        stream.Term        `json:"term"`
	Elections   int32              `json:"elections"`
	Incarnation stream.Incarnation `json:"incarnation"`
	// Reset is the term in which that incarnation began. Its ISR has no claim to what came before.
	Reset stream.Term `json:"reset,omitempty"`
	// Entry is its region's as that incarnation began. A copy of an earlier one is begun anew.
	Entry int `json:"entry,omitempty"`

	// Placed is the replicas, once they have moved. While they do, it has those that come and those that go.
	Placed []stream.BrokerID `json:"replicas,omitempty"`
	Move   *Move             `json:"move,omitempty"`

	// Yield asks the leader to give way to the preferred replica.
	Yield bool `json:"yield,omitempty"`
	// Unfit is the preferred replica, as of the last session in which it stepped down for a fault.
	Unfit Member `json:"unfit,omitzero"`

	// The rest is written by the leader while its cluster is active.

	// Reserved is the offset below which it may acknowledge without a standby (invariant 8). It covers
	// all that was confirmed by the standbys' incarnations before those in Heard.
	Reserved stream.Offset                 `json:"reserved,omitempty"`
	Heard    map[string]stream.Incarnation `json:"heard,omitempty"`
	// Inherited is the last epochs of the log as InheritedIn began. No record of that term is shown
	// before it is here, so a cluster that is forced to take over can tell what it must give up.
	Inherited   stream.History `json:"inherited,omitzero"`
	InheritedIn stream.Term    `json:"inherited_in,omitempty"`
	// Drained is the ID of the last [Drain] that it has answered.
	Drained int64 `json:"drained,omitempty"`
	// Gaps holds only in GapsTerm: see [View.Gaps].
	Gaps     stream.Gaps `json:"gaps,omitempty"`
	GapsTerm stream.Term `json:"gaps_term,omitempty"`
}

// Epoch is the leader's epoch while its cluster is active. A promotion raises it without a write.
func (p Partition) Epoch(term stream.Term) stream.Epoch {
	if p.Term != term {
		return term.Epoch(0)
	}
	return term.Epoch(p.Elections)
}

func (p Partition) member(id stream.BrokerID) (Member, bool) {
	i := slices.IndexFunc(p.ISR, func(m Member) bool { return m.Broker == id })
	if i < 0 {
		return Member{}, false
	}
	return p.ISR[i], true
}

// Exception says that a standby is out of sync, for one partition, one topic or all.
type Exception struct {
	Reason string `json:"reason"`
}

// The reasons for an exception.
const (
	ReasonSilent  = "the standby did not answer"
	ReasonLost    = "the standby's cluster was lost"
	ReasonDemoted = "another cluster was promoted"
	ReasonReset   = "the standby lost its copy"
	// ReasonStrengthened follows a change of holdfast.protection.
	ReasonStrengthened = "the topic's protection was raised"
	ReasonAdded        = "the standby was added"
	ReasonRemoved      = "the standby was removed"
	ReasonMadeSync     = "the standby was made sync"
	// ReasonAsync is put on a standby as it is promoted, so that every partition begins with a gap.
	ReasonAsync = "the standby was async"
)
