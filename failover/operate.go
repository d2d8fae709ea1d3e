package failover

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/holdfast/holdfast/failover/internal/promote"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// writeLimit is how long etcd has to take an operator's write.
	writeLimit = 10 * time.Second
	// controllerGrace is how far a step may overrun before the controllers count as gone. It outlasts
	// a take-over from one that fell silent.
	controllerGrace = 15 * time.Second
	// maxOperationID is the most that any reader of JSON can hold.
	maxOperationID = 1<<53 - 1
)

// ProofGroup is the consumer group to which a controller commits after a switchover or a failover.
const ProofGroup = promote.ProofGroup

type (
	// Entry is one promotion or operator's action in the history.
	Entry = decide.Entry
	// Step is one timed step of it.
	Step = decide.Step
)

// Carry submits a plan that is ready, or joins the move to the same region that is under way, and
// follows it to its end. The controllers do the work, so it goes on if ctx ends. The entry is nil if
// there is no outcome to tell: with no error, the target had become active by other means.
func (c *Client) Carry(ctx context.Context, p Plan, onStep func(Step)) (entry *Entry, err error) {
	if p.State == PlanAlreadyActive {
		return nil, nil
	}
	if p.State != PlanReady && p.State != PlanUnderWay {
		return nil, errors.New("the plan was refused")
	}
	// The operator may have taken long over the plan.
	if _, err := c.current(ctx); err != nil {
		return nil, err
	}
	err = c.watching(ctx, func(ctx context.Context) (err error) {
		id := p.operation.ID
		if p.State == PlanReady {
			if c.store.Relayed() {
				id, err = c.requestMove(ctx, p, newOperationID())
			} else {
				id, err = c.submit(ctx, p.operation, newOperationID())
			}
			if id == 0 || err != nil {
				return err
			}
		}
		entry, err = c.follow(ctx, id, onStep)
		return err
	})
	switch {
	case err != nil:
		return entry, err
	case entry == nil || entry.Outcome == decide.Done:
		return entry, p.overtaken(c.store.View())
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
func (c *Client) submit(ctx context.Context, op decide.Operation, own int64) (id int64, err error) {
	err = c.writeUntil(ctx, func(v *metadata.View) (*decide.Write, error) {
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
func (c *Client) follow(ctx context.Context, id int64, onStep func(Step)) (*Entry, error) {
	told, progressed := 0, time.Now()
	tell := func(steps []Step) {
		for ; told < len(steps); told++ {
			onStep(steps[told])
			progressed = time.Now()
		}
	}
	for {
		v := c.store.View()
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
			if err := c.store.GiveUp(ctx, v, op, "no controller carried it on"); err != nil {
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

// writeUntil tries the write that next makes of each view, until it makes none. It needs the watch.
func (c *Client) writeUntil(ctx context.Context, next func(*metadata.View) (*decide.Write, error)) error {
	ctx, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	for {
		v := c.store.View()
		w, err := next(v)
		if w == nil {
			return err
		}
		err = c.store.Apply(ctx, *w)
		if !metadata.Pause(ctx, v, metadata.RetryAfter) {
			return fmt.Errorf("etcd has not confirmed the request, which may still take effect; run the command again: %w", errors.Join(err, ctx.Err()))
		}
	}
}
