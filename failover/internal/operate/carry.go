package operate

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// controllerGrace is how far a step may overrun before the controllers count as gone. It outlasts
	// a take-over from one that fell silent.
	controllerGrace = 15 * time.Second
	// maxOperationID is the most that any reader of JSON can hold.
	maxOperationID = 1<<53 - 1
)

// Carry submits a plan that is ready, or joins the move to the same region that is under way, and
// follows it to its end. The controllers do the work, so it goes on if ctx ends. The entry is nil if
// there is no outcome to tell: with no error, the target had become active by other means.
func Carry(ctx context.Context, g *reach.Group, p Plan, onStep func(decide.Step)) (entry *decide.Entry, err error) {
	if p.State == PlanAlreadyActive {
		return nil, nil
	}
	if p.State != PlanReady && p.State != PlanUnderWay {
		return nil, errors.New("the plan was refused")
	}
	// The operator may have taken long over the plan.
	if _, err := g.Current(ctx); err != nil {
		return nil, err
	}
	err = g.Watching(ctx, func(ctx context.Context) (err error) {
		id := p.operation.ID
		if p.State == PlanReady {
			if g.Store.Relayed() {
				id, err = requestMove(ctx, g, p, newOperationID())
			} else {
				id, err = submit(ctx, g, p.operation, newOperationID())
			}
			if id == 0 || err != nil {
				return err
			}
		}
		entry, err = follow(ctx, g, id, onStep)
		return err
	})
	switch {
	case err != nil:
		return entry, err
	case entry == nil || entry.Outcome == decide.Done:
		return entry, p.overtaken(g.Store.View())
	case entry.Outcome == decide.Unproven:
		return entry, fmt.Errorf("%s is active in term %d, but the move is not proved: %s; see `holdfast status`", entry.To, entry.Term, entry.Detail)
	case int(entry.Term) != p.Term:
		return entry, fmt.Errorf("the %s was abandoned: %s; see `holdfast history` for what that may have stranded", entry.Action, entry.Detail)
	}
	runbook := "switchover"
	if entry.Action == decide.ActionFailover {
		runbook = "forced-failover"
	}
	return entry, fmt.Errorf("the %s was rolled back, and %s is still active: %s; see holdfast runbook %s", entry.Action, entry.From, entry.Detail, runbook)
}

// overtaken is an error if a plan that strands nothing got its way by another's promotion, which may
// have. A script would otherwise take the old active's disks for spare.
func (p Plan) overtaken(v *metadata.View) error {
	if p.State != PlanReady || len(p.MayStrand) > 0 {
		return nil
	}
	for _, e := range v.History() {
		if int(e.Term) > p.Term && e.Stranding != nil && e.Stranding.Partitions > 0 {
			return fmt.Errorf("%s is active, but not by this plan: the %s by %s may have stranded records in %s; see `holdfast history`", p.To, e.Action, e.Who, e.From)
		}
	}
	return nil
}

func newOperationID() int64 { return 1 + rand.Int64N(maxOperationID) }

// submit returns the ID of the operation to follow, which is another operator's if that came first,
// or 0 if the target is active already.
func submit(ctx context.Context, g *reach.Group, op decide.Operation, own int64) (id int64, err error) {
	err = g.WriteUntil(ctx, func(v *metadata.View) (*decide.Write, error) {
		present, busy := v.Operation()
		switch _, ended := v.EntryOf(own); {
		case ended:
			id = own
		case busy && present.To == op.To:
			id = present.ID
		case busy:
			return nil, busyError(present)
		case v.Term() == op.Term:
			return new(decide.Submit(v.View, op, own, time.Now())), nil
		case v.Active() != op.To:
			return nil, fmt.Errorf("the plan was for term %d, and this is term %d; see `holdfast history`, and run the command again", op.Term, v.Term())
		}
		return nil, nil
	})
	return id, err
}

// follow tells each step once. It writes only if the controllers have stopped: their drain would
// otherwise stand for good, and keep a silent standby from being dropped.
func follow(ctx context.Context, g *reach.Group, id int64, onStep func(decide.Step)) (*decide.Entry, error) {
	told, progressed := 0, time.Now()
	tell := func(steps []decide.Step) {
		for ; told < len(steps); told++ {
			onStep(steps[told])
			progressed = time.Now()
		}
	}
	for {
		v := g.Store.View()
		op, _ := v.Operation()
		if op.ID != id {
			entry, found := v.EntryOf(id)
			if !found {
				return nil, errors.New("the operation has ended and left no entry; see `holdfast status`")
			}
			tell(entry.Steps)
			return &entry, nil
		}
		tell(op.Steps)
		if time.Since(progressed) > stepLimit(op)+controllerGrace {
			if err := g.Store.GiveUp(ctx, v, op, "no controller carried it on"); err != nil {
				return nil, fmt.Errorf("the outcome is unknown: %w; see holdfast runbook etcd-quorum-loss", err)
			}
		}
		if !metadata.Pause(ctx, v, time.Second) {
			return nil, fmt.Errorf("interrupted, but the %s goes on; run the command again to follow it", op.Action)
		}
	}
}

// stepLimit is the longest that a controller leaves an operation at its present step.
func stepLimit(op decide.Operation) time.Duration {
	switch op.Last().Name {
	case decide.StepRequested:
		return 0
	case decide.StepPromoted:
		return decide.ProofLimit
	}
	return op.Timeout
}
