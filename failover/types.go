package failover

import (
	"github.com/holdfast/holdfast/failover/internal/consumers"
	"github.com/holdfast/holdfast/failover/internal/operate"
	"github.com/holdfast/holdfast/failover/internal/pair"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/rebalance"
	"github.com/holdfast/holdfast/failover/internal/recovery"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

// The requests and reports of [Client] and [Pair]. Each is defined, and its fields are explained, beside the code
// that makes it. Every type that they hold has a name here.

type (
	// Status is a cluster group's state at one moment.
	Status = status.Status
	// LastSeen is the latest that anyone who answers knows of etcd.
	LastSeen = status.LastSeen
	// Readiness says whether it is safe to fail over now.
	Readiness = status.Readiness
	// Verdict says what a failover would cost.
	Verdict = status.Verdict
	// Exposure is what the mirrored topics have acknowledged and the standby lacks: what a failover would strand now.
	Exposure = status.Exposure
	// Unmirrored is what the none topics hold.
	Unmirrored = status.Unmirrored
	// Advice is what to do next.
	Advice = status.Advice
	// MirrorLag is how far one standby is behind what the active cluster has committed, over the partitions of one protection.
	MirrorLag = status.MirrorLag
	// OperationStatus is a switchover or a failover in progress.
	OperationStatus = status.OperationStatus
	// PendingSalvage is the stranded records that are not safe again yet.
	PendingSalvage = status.PendingSalvage
	// RegionStatus counts a region's partitions, and those of them that are in trouble.
	RegionStatus = status.RegionStatus
	// NodeStatus says whether one server answers.
	NodeStatus = status.NodeStatus
	// ReplicaCounts counts a broker's replicas.
	ReplicaCounts = status.ReplicaCounts
	// EtcdStatus describes one member of etcd.
	EtcdStatus = status.EtcdStatus
	// PauseStatus says who holds back automatic promotion, and why.
	PauseStatus = decide.Pause
	// PartitionName names a partition as clients do.
	PartitionName = reach.PartitionName
)

// What a failover would cost.
const (
	VerdictSafe       = status.VerdictSafe
	VerdictAsync      = status.VerdictAsync
	VerdictOutOfSync  = status.VerdictOutOfSync
	VerdictImpossible = status.VerdictImpossible
	VerdictUnknown    = status.VerdictUnknown
)

type (
	// Entry is one promotion or operator's action in the history.
	Entry = decide.Entry
	// Step is something that happened in the course of an action, by the clock of whoever did it.
	Step = decide.Step
	// Outcome says how an action ended.
	Outcome = decide.Outcome
	// Stranding is what a promotion may strand.
	Stranding = decide.Stranding
	// StrandingKind says which topics a promotion may strand records of.
	StrandingKind = decide.Loss
	// StrandedTopic is what one promotion is so far known to have stranded of one topic.
	StrandedTopic = status.StrandedTopic
	// Term rises at every promotion.
	Term = stream.Term
)

type (
	// Move asks for another region to be made active.
	Move = operate.Move
	// Plan is what a move would do, as of one moment.
	Plan = operate.Plan
	// PlanState says what carrying out a plan would do.
	PlanState = operate.PlanState
	// PartitionBound is the most that a failover may strand of one partition.
	PartitionBound = operate.PartitionBound
	// PauseResult is the state of automatic failover after Pause or Resume.
	PauseResult = operate.PauseResult
	// StandbyChange asks for a region to be added to the group or removed from it, or for its mode to be set.
	StandbyChange = operate.StandbyChange
	// StandbyPlan is what a change would do, or has done.
	StandbyPlan = operate.StandbyPlan
	// RecoveryRequest asks for a region to be made active on metadata that is rebuilt from the brokers.
	RecoveryRequest = recovery.Request
	// RecoveryPlan is what a recovery would do.
	RecoveryPlan = recovery.Plan
)

// The states of a plan. Only a pair's has the last three.
const (
	PlanReady         = operate.PlanReady
	PlanNeedsConsent  = operate.PlanNeedsConsent
	PlanUnderWay      = operate.PlanUnderWay
	PlanAlreadyActive = operate.PlanAlreadyActive
	PlanNotReady      = pair.PlanNotReady
	PlanNeedsStop     = pair.PlanNeedsStop
	PlanRollBack      = pair.PlanRollBack
)

// The default and the bounds of a [Move]'s Timeout.
const (
	DefaultMoveTimeout = operate.DefaultMoveTimeout
	MinMoveTimeout     = operate.MinMoveTimeout
	MaxMoveTimeout     = operate.MaxMoveTimeout
)

// The actions of a [StandbyChange].
const (
	AddStandby    = operate.AddStandby
	RemoveStandby = operate.RemoveStandby
	SetStandby    = operate.SetStandby
)

type (
	// Rebalance asks for the replicas of the group's clusters to be spread evenly over their brokers.
	Rebalance = rebalance.Request
	// RebalancePlan is what a [Rebalance] does.
	RebalancePlan = rebalance.Plan
	// BrokerShare is what one broker holds without a plan's moves, and with them.
	BrokerShare = rebalance.BrokerShare
	// Share counts a broker's replicas, those of them that are preferred as leader, and their size.
	Share = rebalance.Share
	// ReplicaMove is one cluster's change of a partition's replicas.
	ReplicaMove = rebalance.ReplicaMove
	// Moves is the progress of the moves that are under way, whoever began them.
	Moves = rebalance.Moves
	// MoveProgress is that of one move.
	MoveProgress = rebalance.MoveProgress
)

// MinThrottle is the lowest Throttle of a [Rebalance].
const MinThrottle = rebalance.MinThrottle

type (
	// ConsumerLag is how far consumer groups are behind.
	ConsumerLag = consumers.ConsumerLag
	// GroupLag has the sum of its partitions' records, and the highest of their seconds.
	GroupLag = consumers.GroupLag
	// PartitionLag is what a group has yet to read of one partition.
	PartitionLag = consumers.PartitionLag
	// ResetRequest asks to move a group's committed offsets in one topic.
	ResetRequest = consumers.ResetRequest
	// ResetTarget is where a reset moves a group to.
	ResetTarget = consumers.ResetTarget
	// ResetPlan is what a reset would do.
	ResetPlan = consumers.ResetPlan
	// PartitionReset is one partition's move.
	PartitionReset = consumers.PartitionReset
)

// Where a reset moves a consumer group to.
const (
	ToEarliest = consumers.ToEarliest
	ToLatest   = consumers.ToLatest
	ToOffset   = consumers.ToOffset
	ToTime     = consumers.ToTime
)

type (
	// PairStatus is a pair's state at one moment.
	PairStatus = pair.Status
	// PairReadiness says what a failover would cost, and who would make it.
	PairReadiness = pair.Readiness
	// PairExposure is what the active has, and the standby lacks.
	PairExposure = pair.Exposure
	// PairFlow is how far one direction is copied.
	PairFlow = pair.Flow
	// PairRegion is one cluster of a pair.
	PairRegion = pair.Region
	// MovedTopic is one that has moved alone, by its name in the origin.
	MovedTopic = pair.MovedTopic
	// PartitionFault is a partition that has stopped, by its name in the source.
	PartitionFault = pair.PartitionFault
	// PartitionRange is offsets of a partition in one region.
	PartitionRange = pair.PartitionRange
	// PairMove is a Move in a pair.
	PairMove = pair.Move
	// PairPlan is what a move in a pair would do, as of one moment.
	PairPlan = pair.Plan
	// PairEntry is one promotion or operator's action in a pair's history.
	PairEntry = ledger.Entry
	// Loss is what a source is known to have, and its target to lack.
	Loss = ledger.Loss
	// Shortfall is one partition's part of a Loss, by the source's name and offsets.
	Shortfall = ledger.Shortfall
	// Fault is why a partition has stopped.
	Fault = ledger.Fault
	// FaultCause is a kind of fault.
	FaultCause = ledger.Cause
	// FenceReach is how far a standby's topic is fenced.
	FenceReach = ledger.Reach
	// GroupException is one reason of one group.
	GroupException = ledger.GroupException
	// GroupReason is why a group's offsets in this cluster are not the translation of those in the peer.
	GroupReason = ledger.GroupReason
	// PairPartition names a partition as clients do.
	PairPartition = kafka.Partition
	// Span is the offsets from one up to, but not including, another.
	Span = offsetmap.Span
	// Offset is a position in a partition.
	Offset = stream.Offset
)
