package move

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/fence"
	"github.com/holdfast/holdfast/internal/ledger"
)

// errBarred means that the source has withdrawn from a switchover.
var errBarred = errors.New("its fence was lifted while the standby did not answer")

// hold fences those of the flow's topics that this carrier has not, and reports whether there were any.
func (d *drain) hold(ctx context.Context, f Flow, op *ledger.Operation) (bool, error) {
	if h := f.Source.Hold; h.Bars(op.ID) {
		return false, errBarred
	} else if h != nil && h.Operation != op.ID {
		return true, d.tidy(ctx, f.Sight)
	}
	topics := slices.DeleteFunc(f.Sources(), func(name string) bool { return d.fenced[name] })
	if len(topics) == 0 && f.Source.Hold != nil {
		return false, nil
	}
	plan, err := fence.Plan(ctx, d.Source, topics)
	if err != nil {
		return false, fmt.Errorf("fence %s: %w", d.Source.Name, err)
	}
	if err := d.Reversed().Create(ctx, d.Who); err != nil {
		return false, err
	}
	if err := edit(ctx, d.Source, d.Who, func() ([]ledger.Record, error) {
		h, err := ledger.Holds.Get(d.Source, "")
		if h == nil {
			h = &ledger.Hold{Operation: op.ID, Who: op.Who, State: ledger.Held}
		}
		if h.Operation != op.ID || h.State == ledger.Withdrawn {
			return nil, errBarred
		}
		renewed := *h
		renewed.Deadline = op.Deadline
		// With the reign, the source alone can tell that it is still active.
		reign, reignErr := d.Source.Reign()
		return []ledger.Record{ledger.Holds.Put("", renewed), reign.Merge(f.Reign).Record()}, errors.Join(err, reignErr)
	}); err != nil {
		return false, err
	}
	if err := fence.Apply(ctx, d.Source, d.Who, plan); err != nil {
		return false, fmt.Errorf("fence %s: %w", d.Source.Name, err)
	}
	for _, name := range topics {
		d.fenced[name] = true
	}
	return true, nil
}

// stillFenced begins the drain again if the fence has gone, as by a tool that manages ACLs, or a late Lift.
func (d *drain) stillFenced(ctx context.Context, f Flow, op *ledger.Operation) error {
	if op.Unfenced {
		return nil
	}
	if stands, err := fence.Stands(ctx, d.Source, f.Sources()); stands || err != nil {
		return passing(err)
	}
	clear(d.fenced)
	d.state = ""
	return waitf("something has removed the fence of %s; stop any tool that manages its ACLs or topics", d.Source.Name)
}

// handOver gives up the source's right to lift the fence by itself.
func (m *Mover) handOver(ctx context.Context, id int64, topics []string) error {
	return edit(ctx, m.Source, m.Who, func() ([]ledger.Record, error) {
		h, err := ledger.Holds.Get(m.Source, "")
		if err != nil {
			return nil, err
		}
		if h == nil || h.Operation != id || h.State == ledger.Withdrawn {
			return nil, errBarred
		}
		handed := *h
		handed.State, handed.Topics = ledger.HandedOver, topics
		return []ledger.Record{ledger.Holds.Put("", handed)}, nil
	})
}

// withdraw is the roll-back of a switchover whose target does not answer. It always returns an error,
// which says what became of the fence. The hold stays, to bar the promotion.
func (m *Mover) withdraw(ctx context.Context, id int64, cause error) error {
	state, err := m.bar(ctx, id)
	switch {
	case err != nil:
		return fmt.Errorf("the outcome is unknown, and %s may still be fenced; see holdfast runbook kafka-switchover: %w", m.Source.Name, errors.Join(cause, err))
	case state == ledger.HandedOver:
		return fmt.Errorf("%s may have been promoted, so %s stays fenced; run the command again once %[1]s is back, and see holdfast runbook kafka-switchover: %[3]w",
			m.Target.Name, m.Source.Name, cause)
	case state == ledger.Withdrawn:
		return fmt.Errorf("the switchover was rolled back, and %s is still active: %w", m.Source.Name, cause)
	}
	return fmt.Errorf("the outcome is unknown; run the command again once %s is back: %w", m.Target.Name, cause)
}

// bar withdraws an operation's hold and lifts its fence, unless it is handed over. It returns the hold's
// state, which is empty if there is none.
func (m *Mover) bar(ctx context.Context, id int64) (state ledger.HoldState, err error) {
	if s := Glance(ctx, m.Pair); s.Source.Hold == nil {
		return "", s.Source.Err()
	}
	err = edit(ctx, m.Source, m.Who, func() ([]ledger.Record, error) {
		h, err := ledger.Holds.Get(m.Source, "")
		if state = ""; h == nil || h.Operation != id {
			return nil, err
		}
		if state = h.State; state != ledger.Held {
			return nil, nil
		}
		withdrawn := *h
		withdrawn.State, state = ledger.Withdrawn, ledger.Withdrawn
		return []ledger.Record{ledger.Holds.Put("", withdrawn)}, nil
	})
	if err != nil || state != ledger.Withdrawn {
		return state, err
	}
	return state, unfence(ctx, m.Source, m.Who, ledger.Reign{}, 0)
}

// unfence lifts the fence from every topic that is active in a cluster, unless a switchover holds it
// or another operation than own has yet to open the cluster. It decides by the ledger as Lift has just
// read it, so a call that comes late leaves a newer fence alone.
func unfence(ctx context.Context, l *ledger.Ledger, who string, seen ledger.Reign, own int64) error {
	var unread error
	err := persist(ctx, func(ctx context.Context) error {
		return fence.Lift(ctx, l, who, func(topic string) bool {
			h, holdErr := ledger.Holds.Get(l, "")
			reign, reignErr := l.Reign()
			op, opErr := ledger.Operations.Get(l, "")
			if unread = errors.Join(holdErr, reignErr, opErr); unread != nil || (op != nil && op.ID != own && op.Reached(decide.StepPromoted)) {
				return false
			}
			return (h == nil || h.State == ledger.Withdrawn) && reign.Merge(seen).Seat(l.Self, topic).Active == l.Self
		})
	})
	if err = errors.Join(err, unread); err != nil {
		return fmt.Errorf("lift the fence from %s: %w", l.Name, err)
	}
	return nil
}

// tidy ends the source's hold once the target shows that its operation is decided, and lifts any fence
// that nothing stands behind. Both sides of the sight must be known.
func (m *Mover) tidy(ctx context.Context, s Sight) error {
	if !s.Source.Kept {
		return nil
	}
	if h := s.Source.Hold; h != nil {
		// The sight may have read the target before the operation began.
		if err := m.Target.Sync(ctx, ledger.Control); err != nil {
			return err
		}
		op, err := ledger.Operations.Get(m.Target, "")
		if err != nil || (op != nil && op.ID == h.Operation && pending(op) == nil) {
			return err
		}
		if s.Reign, err = m.reign(s.Reign); err != nil {
			return err
		}
		if err := dropHold(ctx, m.Source, m.Who, h.Operation, s.Reign); err != nil {
			return err
		}
	}
	return unfence(ctx, m.Source, m.Who, s.Reign, 0)
}

// dropHold writes the reign with it, so that a fence of topics that have moved never looks stray.
func dropHold(ctx context.Context, l *ledger.Ledger, who string, id int64, seen ledger.Reign) error {
	return edit(ctx, l, who, func() ([]ledger.Record, error) {
		h, err := ledger.Holds.Get(l, "")
		if h == nil || h.Operation != id {
			return nil, err
		}
		reign, err := l.Reign()
		return []ledger.Record{reign.Merge(seen).Record(), ledger.Holds.Delete("")}, err
	})
}

// release is tidy for an operation that the target shows to be decided.
func (m *Mover) release(ctx context.Context) error {
	s := Glance(ctx, m.Pair)
	if err := errors.Join(s.Source.Err(), s.Target.Err()); err != nil {
		return err
	}
	return m.tidy(ctx, s)
}

// rollBack ends an operation that is abandoned. It does so even if the source is away, so as not to stand in
// the way of a failover. The hold there is then for whoever tends the pair.
func (m *Mover) rollBack(ctx context.Context, op ledger.Operation) error {
	var released error
	if !op.Unfenced {
		if err := m.release(ctx); err != nil {
			released = fmt.Errorf("%s may still be fenced; a worker lifts that once it can, and so does `holdfast switchover --to %[1]s`: %w", m.Source.Name, err)
		}
	}
	return errors.Join(released, m.end(ctx, op.ID, func(*ledger.Entry) {}))
}

// releaseEnded is for a carrier that finds its switchover rolled back by another. It may have applied
// the fence after that one lifted it.
func (m *Mover) releaseEnded(ctx context.Context, id int64) error {
	e, err := m.Target.Entry(id)
	if e == nil || e.Outcome != decide.Abandoned {
		return err
	}
	if reign, err := m.Target.Reign(); err != nil || !reign.Leads(m.Source.Self) {
		return err
	}
	return m.release(ctx)
}
