// Package operate is what an operator does to a cluster group: a switchover or a failover, a pause of
// automatic failover, and a change of its standbys.
//
// It only plans a move, records it in etcd and follows it. The elected controller promotes, so a move outlives
// its command, and never strands more than the plan that was agreed to. A caller that may not write to etcd has a
// controller run the same code (relay.go). Every request may safely be repeated.
package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// planLimit is how long a server has to answer a question of the planner's.
	planLimit = 2 * time.Second
	// namedTopics is how many topics a warning names.
	namedTopics = 10
)

// The default and the bounds of [Move.Timeout].
const (
	DefaultMoveTimeout = 30 * time.Second
	MinMoveTimeout     = time.Second
	MaxMoveTimeout     = 10 * time.Minute
)

// Move asks for another region to be made active.
type Move struct {
	// Forced makes it a failover, which does not wait for the active, in place of a switchover.
	Forced bool
	To     string
	// ExpectActive, if set, refuses the move unless that region is active.
	ExpectActive string
	// AcceptDataLoss lets a failover strand acknowledged records, and depose an active that serves.
	AcceptDataLoss bool
	// Who is for a member to say. A controller goes by the caller's certificate.
	Who, Why string
	// Timeout is how long the controller tries before it rolls back.
	Timeout time.Duration
}

// PlanState says what carrying out a plan would do.
type PlanState string

// The states. A plan that has none could not be made.
const (
	PlanReady PlanState = "ready"
	// PlanNeedsConsent is refused only for want of AcceptDataLoss.
	PlanNeedsConsent PlanState = "needs-accept-data-loss"
	// PlanUnderWay is a move to the same region that has already begun, and can be followed.
	PlanUnderWay      PlanState = "under-way"
	PlanAlreadyActive PlanState = "already-active"
)

// Plan is what a move would do, as of one moment.
type Plan struct {
	State PlanState `json:"state"`
	// Action is "switchover" or "failover". From is active in Term.
	Action string `json:"action"`
	From   string `json:"from"`
	To     string `json:"to"`
	Term   int    `json:"term"`
	Who    string `json:"who"`
	// MayStrand has every mirrored partition that may lack acknowledged records afterwards.
	MayStrand []PartitionBound `json:"may_strand"`
	// Emptied names the topics that are not mirrored.
	Emptied  []string `json:"emptied_topics"`
	Warnings []string `json:"warnings"`

	operation   decide.Operation
	acceptsLoss bool
}

// PartitionBound is the most that a failover may strand of one partition. The figures are nil if
// there is no telling, and Unknown then says why.
type PartitionBound struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	AtMost    *int64 `json:"at_most_records"`
	First     *int64 `json:"first_offset"`
	Last      *int64 `json:"last_offset"`
	Unknown   string `json:"unknown,omitempty"`
}

// PlanMove changes nothing. An error refuses the move, and says what to do instead.
func PlanMove(ctx context.Context, g *reach.Group, m Move) (Plan, error) {
	if err := errors.Join(g.KnownCluster(m.To), g.KnownCluster(m.ExpectActive)); err != nil {
		return Plan{}, err
	}
	if m.To == "" || m.Timeout <= 0 {
		return Plan{}, errors.New("a move needs a region and a timeout")
	}
	v, err := g.Current(ctx)
	if err != nil {
		return Plan{}, err
	}
	request := decide.Request{Action: decide.ActionSwitchover, To: m.To, AcceptLoss: m.AcceptDataLoss, Who: m.Who, Why: m.Why, Timeout: m.Timeout}
	if m.Forced {
		request.Action = decide.ActionFailover
	}
	switch op, busy := v.Operation(); {
	case busy && op.To == m.To:
		p := planOf(PlanUnderWay, op)
		if !controllerRuns(ctx, g) {
			p.warn("no controller is running, so it cannot go on; start one")
		}
		return p, nil
	case busy:
		return Plan{}, busyError(op)
	case v.Active() == m.To:
		return planOf(PlanAlreadyActive, decide.Operation{Action: request.Action, From: m.To, To: m.To, Term: v.Term(), Who: m.Who}), nil
	case m.ExpectActive != "" && m.ExpectActive != v.Active():
		return Plan{}, fmt.Errorf("%s is active, not %s as expected; see `holdfast history`", v.Active(), m.ExpectActive)
	case !controllerRuns(ctx, g):
		return Plan{}, errors.New("no controller is running, and only one can promote; start one with `holdfast controller`")
	}

	proposal, err := decide.Consider(v.View, request)
	p := planOf(PlanReady, proposal.Operation)
	p.acceptsLoss = m.Forced && m.AcceptDataLoss
	if errors.Is(err, decide.ErrWouldStrand) {
		p.State = PlanNeedsConsent
	} else if err != nil {
		return Plan{}, WithRemedy(err, m.To)
	}
	p.MayStrand = boundsOf(ctx, g, v, proposal)
	addWarnings(g, &p, v, proposal)
	return p, WithRemedy(err, m.To)
}

func planOf(state PlanState, op decide.Operation) Plan {
	return Plan{
		State: state, Action: op.Action, From: op.From, To: op.To, Term: int(op.Term), Who: op.Who,
		MayStrand: []PartitionBound{}, Emptied: []string{}, Warnings: []string{}, operation: op,
	}
}

func busyError(op decide.Operation) error {
	return fmt.Errorf("a %s to %s by %s is under way; follow it with `holdfast %[1]s --to %[2]s`", op.Action, op.To, op.Who)
}

// WithRemedy adds to a refusal of package decide what to do instead. It leaves other errors as they are.
func WithRemedy(err error, target string) error {
	switch {
	case errors.Is(err, decide.ErrStillServes):
		return fmt.Errorf("%w; use `holdfast switchover --to %s`, which strands nothing, or add --accept-data-loss if it only seems to", err, target)
	case errors.Is(err, decide.ErrCannotDrain):
		return fmt.Errorf("%w; if it is gone, use `holdfast failover --to %s`, and see holdfast runbook forced-failover", err, target)
	case errors.Is(err, decide.ErrWouldStrand):
		return fmt.Errorf("%w; bring the active back, or add --accept-data-loss; see holdfast runbook forced-failover", err)
	case errors.Is(err, decide.ErrOutOfSync):
		return fmt.Errorf("%w; start whatever is down there, let it catch up, and see holdfast runbook mirror-lag", err)
	case errors.Is(err, decide.ErrNotServing):
		return fmt.Errorf("%w; start its brokers, and see holdfast runbook standby-loss", err)
	}
	return err
}

func controllerRuns(ctx context.Context, g *reach.Group) bool {
	ctx, cancel := context.WithTimeout(ctx, planLimit)
	defer cancel()
	var runs atomic.Bool
	var asking sync.WaitGroup
	for _, controller := range g.Topology.Controllers() {
		asking.Go(func() {
			if g.Answers(ctx, controller.Node) {
				runs.Store(true)
				cancel()
			}
		})
	}
	asking.Wait()
	return runs.Load()
}

// boundsOf asks only the target, which is all that is sure to be there.
func boundsOf(ctx context.Context, g *reach.Group, v *metadata.View, p decide.Proposal) []PartitionBound {
	bounds := make([]PartitionBound, len(p.Exposed))
	if len(bounds) == 0 {
		return bounds
	}
	ctx, cancel := context.WithTimeout(ctx, planLimit)
	defer cancel()
	measured := measure.Cluster(ctx, g.Topology.Identity(), g.Topology.BrokersHTTP(p.Operation.To))
	for i, target := range p.Exposed {
		b := PartitionBound{Topic: target.Topic.Name, Partition: target.ID.Index}
		log, answered := measured[target.ID]
		switch bound, known := decide.Bound(v.View, target, p.Operation.From, log.End); {
		case !answered || log.Fence != target.Fence:
			b.Unknown = "its leader in " + target.Region + " did not answer"
		case !known:
			b.Unknown = target.Region + " has lost its copy"
		case v.Rejoining(target):
			b.Unknown = target.Region + " has not caught up since it was last active"
		default:
			// What is not committed would not survive an election.
			b.AtMost, b.First, b.Last = new(int64(bound-log.Committed)), new(int64(log.Committed)), new(int64(bound-1))
		}
		bounds[i] = b
	}
	return bounds
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func addWarnings(g *reach.Group, p *Plan, v *metadata.View, proposal decide.Proposal) {
	for _, t := range v.Topics() {
		if t.Protection == decide.None {
			p.Emptied = append(p.Emptied, t.Name)
		}
	}
	if len(p.Emptied) > 0 {
		p.warn("these topics are not mirrored, and will be empty: %s", tally.Some(p.Emptied, namedTopics))
	}
	if proposal.Operation.Accepted.Loss == decide.LossOutOfSync {
		p.warn("transactions may be torn, and every transactional producer is fenced; see `holdfast history` afterwards")
	}
	if p.Action == decide.ActionFailover && proposal.Served > 0 {
		p.warn("%s still serves %d of %d partitions", p.From, proposal.Served, proposal.Partitions)
	}
	if proposal.Operation.Accepted.Growing {
		p.warn("%s still takes writes, so the bounds may rise until the promotion", p.From)
	}
	if g.Topology.Policy.OnStandbyLoss == regions.Block {
		others := slices.DeleteFunc(v.Regions(), func(region string) bool { return region == p.To })
		if sync := slices.DeleteFunc(slices.Clone(others), func(name string) bool { r, _ := v.Reign().Region(name); return r.Async }); len(sync) > 0 {
			others = sync
		}
		p.warn("on_standby_loss is block, so %s acknowledges nothing until %s is its standby", p.To, strings.Join(others, " or "))
	}
	if pause, paused := v.Pause(); paused {
		p.warn("automatic failover was paused by %s, and stays so", pause.Who)
	}
}
