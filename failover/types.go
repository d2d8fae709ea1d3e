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

// Status and its parts.
type (
	Status          = status.Status
	LastSeen        = status.LastSeen
	Readiness       = status.Readiness
	Verdict         = status.Verdict
	Exposure        = status.Exposure
	Unmirrored      = status.Unmirrored
	Advice          = status.Advice
	MirrorLag       = status.MirrorLag
	OperationStatus = status.OperationStatus
	PendingSalvage  = status.PendingSalvage
	RegionStatus    = status.RegionStatus
	NodeStatus      = status.NodeStatus
	ReplicaCounts   = status.ReplicaCounts
	EtcdStatus      = status.EtcdStatus
	PauseStatus     = decide.Pause
	PartitionName   = reach.PartitionName
)

// What a failover would cost.
const (
	VerdictSafe       = status.VerdictSafe
	VerdictAsync      = status.VerdictAsync
	VerdictOutOfSync  = status.VerdictOutOfSync
	VerdictImpossible = status.VerdictImpossible
	VerdictUnknown    = status.VerdictUnknown
)

// Entry is one promotion or operator's action in the history. The rest are its parts.
type (
	Entry         = decide.Entry
	Step          = decide.Step
	Outcome       = decide.Outcome
	Stranding     = decide.Stranding
	StrandingKind = decide.Loss
	StrandedTopic = status.StrandedTopic
	Term          = stream.Term
)

// Move and the other changes that an operator makes, with their plans.
type (
	Move            = operate.Move
	Plan            = operate.Plan
	PlanState       = operate.PlanState
	PartitionBound  = operate.PartitionBound
	PauseResult     = operate.PauseResult
	StandbyChange   = operate.StandbyChange
	StandbyPlan     = operate.StandbyPlan
	RecoveryRequest = recovery.Request
	RecoveryPlan    = recovery.Plan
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

// Rebalance moves replicas between brokers. The rest are its plan and its progress.
type (
	Rebalance     = rebalance.Request
	RebalancePlan = rebalance.Plan
	BrokerShare   = rebalance.BrokerShare
	Share         = rebalance.Share
	ReplicaMove   = rebalance.ReplicaMove
	Moves         = rebalance.Moves
	MoveProgress  = rebalance.MoveProgress
)

// MinThrottle is the lowest Throttle of a [Rebalance].
const MinThrottle = rebalance.MinThrottle

// ConsumerLag and ResetRequest, with their parts, are about consumer groups.
type (
	ConsumerLag    = consumers.ConsumerLag
	GroupLag       = consumers.GroupLag
	PartitionLag   = consumers.PartitionLag
	ResetRequest   = consumers.ResetRequest
	ResetTarget    = consumers.ResetTarget
	ResetPlan      = consumers.ResetPlan
	PartitionReset = consumers.PartitionReset
)

// Where a reset moves a consumer group to.
const (
	ToEarliest = consumers.ToEarliest
	ToLatest   = consumers.ToLatest
	ToOffset   = consumers.ToOffset
	ToTime     = consumers.ToTime
)

// PairStatus and the rest are a pair's status, moves and history.
type (
	PairStatus     = pair.Status
	PairReadiness  = pair.Readiness
	PairExposure   = pair.Exposure
	PairFlow       = pair.Flow
	PairRegion     = pair.Region
	MovedTopic     = pair.MovedTopic
	PartitionFault = pair.PartitionFault
	PartitionRange = pair.PartitionRange
	PairMove       = pair.Move
	PairPlan       = pair.Plan
	PairEntry      = ledger.Entry
	Loss           = ledger.Loss
	Shortfall      = ledger.Shortfall
	Fault          = ledger.Fault
	FaultCause     = ledger.Cause
	FenceReach     = ledger.Reach
	GroupException = ledger.GroupException
	GroupReason    = ledger.GroupReason
	PairPartition  = kafka.Partition
	Span           = offsetmap.Span
	Offset         = stream.Offset
)
