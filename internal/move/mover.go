package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
)

// The steps of a pair's switchover that a Holdfast group's lacks.
const (
	StepDrained      = "drained"
	StepGroupsLanded = "groups landed"
)

// finishLimit is how long one attempt at the steps after a promotion, or at a roll-back, may take.
const finishLimit = decide.ProofLimit

// errEnded stops the carrying of an operation that someone else has ended, promoted or abandoned.
var errEnded = errors.New("the operation has gone on without us")

// Mover carries out the operations that promote its pair's target. It is for one goroutine.
type Mover struct {
	ledger.Pair
	Scope scope.Scope
	Who   string
	// Seal is lane.Seal.
	Seal func(ctx context.Context, active *ledger.Ledger, who string) error
	// OnStep, if set, is told each step of an operation once, whoever took it.
	OnStep func(decide.Step)

	told int
}

// BusyError refuses to begin an operation while another is under way.
func BusyError(op *ledger.Operation, to string) error {
	return fmt.Errorf("a %s to %s by %s is under way; follow it with `holdfast %[1]s --to %[2]s`", op.Action, to, op.Who)
}

// Submit records a switchover, or joins the same one if that is under way, and returns the ID to carry.
// That is 0 if another's promotion has done what was asked.
func (m *Mover) Submit(ctx context.Context, op ledger.Operation, timeout time.Duration) (id int64, err error) {
	s := Glance(ctx, m.Pair)
	if err := errors.Join(s.Source.Err(), s.Target.Err()); err != nil {
		return 0, err
	}
	if other := s.Source.Operation; other != nil {
		return 0, BusyError(other, s.Source.Name)
	}
	for _, way := range []Sight{s, s.Reversed()} {
		if err := errors.Join(m.along(way).tidy(ctx, way), way.share(ctx, m.Who)); err != nil {
			return 0, err
		}
	}
	op.ID, op.Deadline, op.Steps = newID(), time.Now().Add(timeout), then(nil, decide.StepRequested)
	err = edit(ctx, m.Target, m.Who, func() ([]ledger.Record, error) {
		present, err := ledger.Operations.Get(m.Target, "")
		reign, reignErr := m.reign(s.Reign)
		switch id = 0; {
		case err != nil || reignErr != nil:
			return nil, errors.Join(err, reignErr)
		case present != nil && present.TopicPattern == op.TopicPattern:
			id = present.ID
			return nil, nil
		case present != nil:
			return nil, BusyError(present, m.Target.Name)
		case reign.Term() != op.Term:
			return nil, m.overtaken(reign, op)
		}
		id = op.ID
		return []ledger.Record{ledger.Operations.Put("", op)}, nil
	})
	return id, err
}

// overtaken is nil if a later promotion has moved all that the operation was to move.
func (m *Mover) overtaken(r ledger.Reign, op ledger.Operation) error {
	if len(m.seated(r, op.Topics)) == len(op.Topics) && (op.TopicPattern != "" || !r.Leads(m.Source.Self)) {
		return nil
	}
	return fmt.Errorf("the plan was for term %d, and this is term %d; see `holdfast history`, and run the command again", op.Term, r.Term())
}

// seated keeps those of the origin's topics that are active in the target.
func (m *Mover) seated(r ledger.Reign, topics []string) []string {
	return slices.DeleteFunc(slices.Clone(topics), func(home string) bool { return r.Seat(r.Origin, home).Active != m.Target.Self })
}

// along is a mover like m, in a sight's direction.
func (m *Mover) along(s Sight) *Mover {
	return &Mover{Pair: s.Pair(), Scope: m.Scope, Who: m.Who, Seal: m.Seal}
}

// reign adds what the target's ledger now has to what was seen.
func (m *Mover) reign(seen ledger.Reign) (ledger.Reign, error) {
	own, err := m.Target.Reign()
	return own.Merge(seen), err
}

// Carry takes an operation from its present step to its end, and returns its entry. A switchover that
// fails, outlasts the timeout or is interrupted is rolled back. Neither that nor what follows a
// promotion heeds ctx. There may be both an entry and an error, if the fence is still to be lifted.
func (m *Mover) Carry(ctx context.Context, id int64, timeout time.Duration) (*ledger.Entry, error) {
	cause := m.switchOver(ctx, id, timeout)
	if errors.Is(cause, errEnded) {
		cause = nil
	}
	return m.conclude(context.WithoutCancel(ctx), id, cause, nil)
}

// conclude finishes an operation that has promoted its target, and rolls back any other, for the given
// cause. If still is set, it leaves alone an operation that this refuses.
func (m *Mover) conclude(ctx context.Context, id int64, cause error, still func(ledger.Operation) bool) (*ledger.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*finishLimit)
	defer cancel()
	// The source's producers must not wait for an edit of a target that is gone.
	asking, stop := context.WithTimeout(ctx, askLimit)
	defer stop()
	if _, err := m.Target.Layout(asking); err != nil {
		return nil, m.withdraw(ctx, id, cmp.Or(cause, err))
	}
	op, err := m.advance(ctx, id, func(op *ledger.Operation) ([]ledger.Record, error) {
		if still != nil && !still(*op) {
			return nil, errSpared
		}
		if !op.Reached(decide.StepPromoted) && !op.Reached(decide.StepAbandoned) {
			op.Steps, op.Detail = then(op.Steps, decide.StepAbandoned), fmt.Sprint(cause)
		}
		op.Deadline = time.Now()
		return nil, nil
	})
	switch {
	case errors.Is(err, errSpared):
		return nil, nil
	case errors.Is(err, errEnded):
		err = m.releaseEnded(ctx, id)
	case err != nil:
		return nil, m.withdraw(ctx, id, errors.Join(cause, err))
	case op.Reached(decide.StepPromoted):
		err = m.finish(ctx, op)
	default:
		err = m.rollBack(ctx, op)
	}
	entry, entryErr := m.Target.Entry(id)
	if entry != nil {
		m.tell(entry.Steps)
	} else if err == nil && entryErr == nil {
		err = errors.New("the operation has ended and left no entry; see `holdfast status`")
	}
	return entry, errors.Join(err, entryErr)
}

var errSpared = errors.New("someone has taken the operation up again")

// advance edits an operation, and fails with errEnded if it is not there. change may be called again.
func (m *Mover) advance(ctx context.Context, id int64, change func(*ledger.Operation) ([]ledger.Record, error)) (op ledger.Operation, err error) {
	err = edit(ctx, m.Target, m.Who, func() ([]ledger.Record, error) {
		present, err := ledger.Operations.Get(m.Target, "")
		if err != nil {
			return nil, err
		}
		if present == nil || present.ID != id {
			return nil, errEnded
		}
		op = *present
		records, err := change(&op)
		return append([]ledger.Record{ledger.Operations.Put("", op)}, records...), err
	})
	if err == nil {
		m.tell(op.Steps)
	}
	return op, err
}

// pending is errEnded once it is decided whether an operation promotes its target.
func pending(op *ledger.Operation) error {
	if op.Reached(decide.StepPromoted) || op.Reached(decide.StepAbandoned) {
		return errEnded
	}
	return nil
}

// reach notes a step of a pending operation, unless that is done.
func (m *Mover) reach(ctx context.Context, op *ledger.Operation, step string) error {
	if op.Reached(step) {
		return nil
	}
	_, err := m.advance(ctx, op.ID, func(op *ledger.Operation) ([]ledger.Record, error) {
		err := pending(op)
		if !op.Reached(step) {
			op.Steps = then(op.Steps, step)
		}
		return nil, err
	})
	return err
}

// end replaces an operation with its entry, which outcome makes of the one that its promotion left.
func (m *Mover) end(ctx context.Context, id int64, outcome func(*ledger.Entry)) error {
	return edit(ctx, m.Target, m.Who, func() ([]ledger.Record, error) {
		op, err := ledger.Operations.Get(m.Target, "")
		if op == nil || op.ID != id {
			return nil, err
		}
		e, err := m.entryOf(*op)
		if err != nil {
			return nil, err
		}
		outcome(&e)
		records, err := appended(m.Pair, e)
		return append(records, ledger.Operations.Delete("")), err
	})
}

// entryOf is the operation's entry in the history or, if it has none yet, that of its abandonment.
func (m *Mover) entryOf(op ledger.Operation) (ledger.Entry, error) {
	if e, err := m.Target.Entry(op.ID); e != nil {
		return *e, nil
	} else if err != nil {
		return ledger.Entry{}, err
	}
	reign, err := m.Target.Reign()
	e := ledger.Entry{Entry: decide.Entry{
		Term: max(op.Term, reign.Term()), At: time.Now(), Action: op.Action, Who: op.Who, Why: op.Why, Outcome: decide.Abandoned,
		Detail: op.Detail, Steps: op.Steps, From: m.Source.Name, To: m.Target.Name, Operation: op.ID,
	}}
	if op.TopicPattern != "" {
		e.Topics = op.Topics
	}
	return e, err
}

func (m *Mover) tell(steps []decide.Step) {
	for m.told < len(steps) && m.OnStep != nil {
		m.told++
		m.OnStep(steps[m.told-1])
	}
}

// then leaves steps as they are, for they may be a ledger's.
func then(steps []decide.Step, name string) []decide.Step {
	return append(slices.Clip(steps), decide.Step{Name: name, At: time.Now().UTC()})
}

// persist is kafka.Persist for an attempt that must not outlast finishLimit.
func persist(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, finishLimit)
	defer cancel()
	return kafka.Persist(ctx, func() error { return attempt(ctx) })
}
