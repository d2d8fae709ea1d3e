package decide

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// How the elected controller carries out an [Operation]. Every write here compares the operation's
// record and changes it, so of a promotion and a roll-back only one lands.

const (
	// ProofLimit is how long a new active has to acknowledge a write.
	ProofLimit = 30 * time.Second
	// staleRequest keeps controllers that return from an outage from acting on what was asked long
	// ago. It is generous because the request's time is by the operator's clock.
	staleRequest = 5 * time.Minute
)

// operate returns the next write of the operation in progress, if one is due.
func (c *Controller) operate(v View, s Reports, now time.Time) (Write, bool) {
	op, ok := v.Operation()
	if !ok {
		return Write{}, false
	}
	var failure error
	switch reign, last := v.Reign(), op.Last(); {
	case last.Name == StepPromoted:
		failure = c.unprovable(v, s, op, now)
	case reign.Term != op.Term:
		failure = fmt.Errorf("another promotion came first, and made %s active in term %d", reign.Active, reign.Term)
	case last.Name == StepRequested && now.Sub(last.At) > staleRequest:
		failure = fmt.Errorf("no controller took it up within %v, or the operator's clock is behind", staleRequest)
	case last.Name == StepRequested:
		return begin(v, op, now), true
	default:
		w, err := c.promoteFor(v, s, op, now)
		late := c.stepAge(v, op, now) >= op.Timeout
		switch waiting := errors.Is(err, ErrUndrained) || errors.Is(err, ErrNotServing); {
		case err == nil && !late:
			return w, true
		case err == nil:
			failure = fmt.Errorf("no controller promoted %s within %v", op.To, op.Timeout)
		case !waiting:
			failure = err
		case late:
			failure = fmt.Errorf("after %v, %w", op.Timeout, err)
		case op.Action == ActionSwitchover && c.lost(v, s, op.To, now):
			// The drain would hold every ack back until the deadline.
			failure = fmt.Errorf("%s was lost", op.To)
		}
	}
	if failure == nil {
		return Write{}, false
	}
	return GiveUp(v, op, failure.Error(), now), true
}

// stepAge is how long the operation has been at its step. That was dated by another's clock, which
// must not put off a deadline by being ahead: a drain can hold back every ack.
func (c *Controller) stepAge(v View, op Operation, now time.Time) time.Duration {
	if revision := v.Get(OperationKey).Revision; revision != c.stepRevision {
		c.stepSeen, c.stepRevision = now, revision
	}
	return max(now.Sub(op.Last().At), now.Sub(c.stepSeen))
}

func begin(v View, op Operation, now time.Time) Write {
	var w Write
	w.guard(v.Same(ReignKey), v.Same(OperationKey))
	step := StepBegun
	if op.Action == ActionSwitchover {
		step = StepDraining
		w.put(DrainKey, Drain{ID: op.ID, To: op.To})
	}
	op.Steps = then(op.Steps, step, now)
	w.put(OperationKey, op)
	w.tell("operation begun", "action", op.Action, "to", op.To, "who", op.Who)
	return w
}

// promoteFor heeds neither a pause nor the cool-down, which are for the controller's own judgement.
func (c *Controller) promoteFor(v View, s Reports, op Operation, now time.Time) (Write, error) {
	loss := op.Accepted.Loss
	w, err := Promote(v, Promotion{Target: op.To, Loss: loss, At: now, Entry: op.entry(Proving)}, s.Surely(v))
	if err != nil {
		return Write{}, cannotTakeOver(op.To, err)
	}
	if err := op.Accepted.exceeded(v, op.To, loss); err != nil {
		return Write{}, fmt.Errorf("more could be lost than the plan said: %w", err)
	}
	if !op.Accepted.Growing && len(exposed(v, op.To, loss)) > 0 {
		w.guard(Guard{Key: partitionsOf(op.From), Test: NoPutSince, Revision: v.Revision()})
	}
	op.Steps = then(op.Steps, StepPromoted, now)
	w.guard(v.Same(OperationKey))
	w.put(OperationKey, op)
	return w, nil
}

// unprovable says why it is no use to wait any longer for a write on the new active, if so.
func (c *Controller) unprovable(v View, s Reports, op Operation, now time.Time) error {
	switch {
	case v.Reign().Term != op.Term+1:
		return errors.New("another promotion followed before a write was acknowledged")
	case c.lost(v, s, op.To, now):
		return fmt.Errorf("%s was lost before it acknowledged a write", op.To)
	case c.Block && c.lost(v, s, op.From, now) && !slices.ContainsFunc(v.syncStandbys(), func(r string) bool { return !c.lost(v, s, r, now) }):
		return fmt.Errorf("writes wait until %s is back, for on_standby_loss is block", op.From)
	case c.stepAge(v, op, now) >= ProofLimit:
		return fmt.Errorf("%s acknowledged no write within %v", op.To, ProofLimit)
	}
	return nil
}

// Proved ends an operation that has promoted its target, once that has acknowledged a write.
func Proved(v View, op Operation, now time.Time) Write {
	op.Steps = then(op.Steps, StepProved, now)
	return end(v, op, Done, "", now)
}

// GiveUp ends an operation where it stands. Before the promotion that rolls it back.
func GiveUp(v View, op Operation, reason string, now time.Time) Write {
	if op.Last().Name == StepPromoted {
		return end(v, op, Unproven, reason, now)
	}
	op.Steps = then(op.Steps, StepAbandoned, now)
	return end(v, op, Abandoned, reason, now)
}

func end(v View, op Operation, outcome Outcome, detail string, now time.Time) Write {
	var w Write
	w.guard(v.Same(OperationKey))
	w.delete(OperationKey)
	if v.Drain().ID == op.ID {
		w.delete(DrainKey)
	}
	w.tell("operation ended", "action", op.Action, "to", op.To, "outcome", outcome, "detail", detail)
	if e, promoted := v.EntryOf(op.ID); promoted {
		e.Outcome, e.Detail, e.Steps = outcome, detail, op.Steps
		w.guard(v.Same(HistoryKey(e.Seq)))
		w.put(HistoryKey(e.Seq), e.Bounded())
		return w
	}
	e := op.entry(outcome)
	e.At, e.Detail = now, detail
	return Recorded(v, w, e)
}

func (op Operation) entry(outcome Outcome) Entry {
	return Entry{Action: op.Action, Who: op.Who, Why: op.Why, Outcome: outcome, Steps: op.Steps, From: op.From, To: op.To, Operation: op.ID}
}

// EntryOf finds an operation in the history, where it appears as it promotes or is abandoned.
func (v View) EntryOf(operation int64) (Entry, bool) {
	for r := range v.Under(HistoryPrefix) {
		if e := r.Value.(Entry); e.Operation == operation {
			return e, true
		}
	}
	return Entry{}, false
}
