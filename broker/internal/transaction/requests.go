package transaction

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/stream"
)

// Request is what every request of a transactional producer says.
type Request struct {
	ID       string
	Producer Producer
	Arrived  time.Time
}

// Pending is a request that has taken its place in its id's order, and has yet to be answered.
type Pending struct {
	p       *partition // nil if it was refused at once
	state   State
	offset  stream.Offset
	err     error
	arrived time.Time
}

// Wait returns the answer, and the id's state as the request left it. COORDINATOR_NOT_AVAILABLE and
// NOT_COORDINATOR do not undo the request.
func (w Pending) Wait(ctx context.Context) (State, error) {
	if w.p == nil {
		return State{}, w.err
	}
	ctx, cancel := context.WithDeadline(ctx, w.arrived.Add(ackWait))
	defer cancel()
	switch err := w.p.leader.Await(ctx, w.offset+1); {
	case errors.Is(err, kerr.NotLeaderForPartition):
		return State{}, kerr.NotCoordinator
	case err != nil:
		return State{}, kerr.CoordinatorNotAvailable
	}
	return w.state, w.err
}

// decision is an event of the state machine.
type decision func(State, moment) (*State, error)

// decide carries out a decision. While the id is busy it waits, briefly, and decides again, which
// spares the client a back-off between any two transactions.
func (c *Coordinator) decide(ctx context.Context, r Request, d decision) Pending {
	until := r.Arrived.Add(busyWait)
	id, err := partitionFor(c.cfg.Metadata.View(), r.ID)
	if err != nil {
		return Pending{err: err}
	}
	p, err := c.loaded(ctx, id, until)
	if err != nil {
		return Pending{err: err}
	}
	for {
		p.mu.Lock()
		e := p.findLocked(r.ID)
		w, completed := p.decideLocked(e, d, r.Arrived), e.completed
		p.mu.Unlock()
		if !errors.Is(w.err, errBusy) || !p.wait(ctx, completed, until) {
			return w
		}
	}
}

func (p *partition) decideLocked(e *entry, d decision, arrived time.Time) Pending {
	if p.ctx.Err() != nil {
		return Pending{err: kerr.NotCoordinator}
	}
	next, answer := d(e.state, p.moment())
	if next != nil {
		if err := p.writeLocked(e, *next); err != nil {
			return Pending{err: err}
		}
	}
	return Pending{p, e.state, e.offset, answer, arrived}
}

// Init gives the id its next producer. The request's is who the client has been so far, or NoProducer.
func (c *Coordinator) Init(ctx context.Context, r Request, timeout time.Duration) Pending {
	if r.ID != "" && (timeout <= 0 || timeout > maxTimeout) {
		return Pending{err: kerr.InvalidTransactionTimeout}
	}
	return c.decide(ctx, r, func(s State, m moment) (*State, error) {
		fresh, err := c.NewProducerID(m.term)
		if err != nil {
			return nil, err
		}
		return s.init(m, r.Producer, timeout, fresh)
	}).attestedIfRefused()
}

// Add makes partitions part of the producer's transaction.
func (c *Coordinator) Add(ctx context.Context, r Request, partitions []stream.Partition) Pending {
	if len(partitions) > MaxPartitions {
		return Pending{err: kerr.PolicyViolation}
	}
	return c.decide(ctx, r, func(s State, m moment) (*State, error) { return s.add(m, r.Producer, partitions) }).attestedIfRefused()
}

// End commits or aborts. The answer waits for the decision to be acknowledged, but not for the markers.
func (c *Coordinator) End(ctx context.Context, r Request, commit bool) Pending {
	var repeat bool
	w := c.decide(ctx, r, func(s State, m moment) (*State, error) {
		next, err := s.end(m, r.Producer, commit)
		repeat = next == nil && err == nil
		return next, err
	})
	if repeat {
		return w.attested()
	}
	return w.attestedIfRefused()
}

// attested makes an answer that needed no record wait for one all the same. A coordinator that has
// been deposed, and does not know, would take the end of a later transaction for a repeat of the last
// that it saw. No record of its own is acknowledged.
func (w Pending) attested() Pending {
	w.p.mu.Lock()
	defer w.p.mu.Unlock()
	nobody := w.p.findLocked("")
	if err := w.p.writeLocked(nobody, State{updated: time.Now()}); err != nil {
		return Pending{err: err}
	}
	w.offset = nobody.offset
	return w
}

// attestedIfRefused keeps a deposed coordinator from refusing what its successor would take, or has
// committed. Clients take any refusal but errBusy as final.
func (w Pending) attestedIfRefused() Pending {
	if w.err == nil || w.p == nil || errors.Is(w.err, errBusy) {
		return w
	}
	return w.attested()
}

// Describe changes nothing.
func (c *Coordinator) Describe(ctx context.Context, r Request) Pending {
	return c.decide(ctx, r, func(s State, _ moment) (*State, error) {
		if s.Phase == Dead {
			return nil, kerr.TransactionalIDNotFound
		}
		return nil, nil
	})
}

// List calls each for every id that this broker coordinates. That must be quick.
func (c *Coordinator) List(ctx context.Context, arrived time.Time, each func(id string, s State)) error {
	for _, id := range coordinating(c.cfg.Metadata.View()) {
		p, err := c.loaded(ctx, id, arrived.Add(busyWait))
		if errors.Is(err, kerr.NotCoordinator) {
			continue
		} else if err != nil {
			return err
		}
		p.mu.Lock()
		for _, e := range p.entries {
			each(e.id, e.state)
		}
		p.mu.Unlock()
	}
	return nil
}
