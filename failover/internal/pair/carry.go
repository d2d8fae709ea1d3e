package pair

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/failover/internal/operate"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
)

// Carry does what a plan says, or goes on with the operation that it found, and follows that to its end.
// The entry is nil if there is no outcome to tell: with no error, the target is active by other means.
func (p *Client) Carry(ctx context.Context, plan Plan, onStep func(decide.Step)) (*ledger.Entry, error) {
	m, id := p.Mover(plan.sight, plan.move.Who), plan.operation.ID
	m.OnStep = onStep
	var err error
	switch {
	case plan.State == operate.PlanAlreadyActive:
		return nil, nil
	case plan.State == PlanRollBack:
		tender := move.Tender{Mover: *m}
		return tender.Tend(ctx, move.Glance(ctx, m.Pair))
	case plan.State == operate.PlanUnderWay:
	case plan.State != operate.PlanReady:
		return nil, errors.New("the plan was refused")
	case plan.move.Forced:
		id, err = m.Force(ctx, plan.flow, plan.operation, nil)
	default:
		id, err = m.Submit(ctx, plan.operation, plan.move.Timeout)
	}
	if err != nil {
		return nil, err
	}
	var entry *ledger.Entry
	if id != 0 {
		entry, err = m.Carry(ctx, id, plan.move.Timeout)
	}
	switch {
	case entry == nil && err == nil:
		return nil, plan.overtaken(m.Target)
	case entry == nil || entry.Outcome == decide.Done || entry.Outcome == decide.Proving:
		return entry, err
	case entry.Outcome == decide.Unproven:
		return entry, fmt.Errorf("%s was promoted in term %d, but the move is not proved: %s; see `holdfast status`", entry.To, entry.Term, entry.Detail)
	}
	if reign, _ := m.Target.Reign(); int(reign.Term()) > plan.Term { // Carry has read it.
		return entry, fmt.Errorf("the %s was abandoned: %s; see `holdfast history` for what that may have stranded", entry.Action, entry.Detail)
	}
	return entry, errors.Join(fmt.Errorf("the %s was rolled back, and %s is still active: %s; see holdfast runbook kafka-switchover", entry.Action, entry.From, entry.Detail), err)
}

// overtaken is an error if a switchover got its way by a failover, which may have stranded records.
func (p Plan) overtaken(target *ledger.Ledger) error {
	history, err := ledger.History(target)
	for _, e := range history {
		if int(e.Term) > p.Term && e.Lost != nil && !p.move.Forced {
			return fmt.Errorf("%s is active, but not by this plan: the %s by %s may have stranded records in %s; see `holdfast history`", p.To, e.Action, e.Who, e.From)
		}
	}
	return err
}
