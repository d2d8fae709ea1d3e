package decide

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// The reasons why an operation is refused, besides those of [Protects].
var (
	ErrStillServes = errors.New("the active region still serves every partition")
	ErrCannotDrain = errors.New("the active region cannot be drained")
	ErrWouldStrand = errors.New("acknowledged records may be stranded")
)

// Request is what an operator asks for. To must be a standby.
type Request struct {
	// Action is ActionSwitchover or ActionFailover.
	Action     string
	To         string
	AcceptLoss bool
	Who, Why   string
	Timeout    time.Duration
}

// Proposal is an operation that is yet to be agreed to. It has no ID and no steps.
type Proposal struct {
	Operation Operation
	// Exposed lists the target's copies of the mirrored partitions that may strand records.
	Exposed []Copy
	// Served counts those of all the Partitions that the active can still commit to.
	Served, Partitions int
}

// Consider plans an operation, and says why it must not be done, if so. It goes by the controllers'
// verdicts on who is alive, for the operator's own network proves little.
func Consider(v View, r Request) (Proposal, error) {
	reign := v.Reign()
	accepted := Accepted{Loss: LossNone, Revision: v.Revision(), Reserved: reservations(v), AsyncStandby: v.AsyncStandby(r.To)}
	if !v.Belongs(r.To) {
		return Proposal{}, fmt.Errorf("%w; see `holdfast standby add`", cannotTakeOver(r.To, ErrNoStandby))
	}
	unprotected := InSync(v, r.To, v.Live)
	if r.Action == ActionFailover {
		unprotected = Protects(v, r.To, v.Live)
		if accepted.Loss = LossAsync; errors.Is(unprotected, ErrOutOfSync) {
			accepted.Loss = LossOutOfSync
		}
	}
	p := Proposal{Exposed: exposed(v, r.To, accepted.Loss)}
	for _, c := range p.Exposed {
		accepted.Growing = accepted.Growing || v.Serving(v.Copy(reign.Active, c.Topic, c.ID.Index), v.Live)
	}
	p.Operation = Operation{
		Action: r.Action, Who: plain(r.Who), Why: plain(r.Why), From: reign.Active, To: r.To, Term: reign.Term,
		Timeout: r.Timeout, Accepted: accepted,
	}
	undrainable := false
	for c := range v.Copies(reign.Active) {
		if p.Partitions++; v.Serving(c, v.Live) {
			p.Served++
		} else if v.asyncTowards(r.To, c.Topic) {
			undrainable = true
		}
	}

	if r.Action == ActionSwitchover {
		if undrainable || p.Served == 0 {
			return p, fmt.Errorf("%w: %s serves %d of %d partitions", ErrCannotDrain, reign.Active, p.Served, p.Partitions)
		}
		return p, cannotTakeOver(r.To, unprotected)
	}
	switch err := CanServe(v, r.To, v.Live); {
	case err != nil:
		return p, cannotTakeOver(r.To, err)
	case r.AcceptLoss:
		return p, nil
	case p.Served == p.Partitions:
		return p, ErrStillServes
	case len(p.Exposed) > 0 || unprotected != nil:
		return p, ErrWouldStrand
	}
	return p, nil
}

func cannotTakeOver(target string, reason error) error {
	if reason == nil {
		return nil
	}
	return fmt.Errorf("%s cannot take over: %w", target, reason)
}

func exposed(v View, target string, loss Loss) (copies []Copy) {
	for c := range v.Copies(target) {
		if c.Topic.Guarded() && Strands(v, c, c.Topic.Protection, loss) {
			copies = append(copies, c)
		}
	}
	return copies
}

func reservations(v View) (sum stream.Offset) {
	for c := range v.Copies(v.Reign().Active) {
		if c.Topic.Guarded() {
			sum += c.Reserved
		}
	}
	return sum
}

// Rejoining reports whether a standby's copy has not been in sync since another cluster was promoted. Its
// log may then end in a tail that the active lacks, so its end does not say where it parts from the active's.
func (v View) Rejoining(c Copy) bool {
	demoted := Exception{Reason: ReasonDemoted}
	return v.Get(BlanketKey(c.Region)).Value == demoted || v.Get(ExceptionKey(c.Region, c.ID)).Value == demoted
}

// Submit hands an operation to the controllers. It is for a view of its term that has no other.
func Submit(v View, op Operation, id int64, now time.Time) Write {
	op.ID, op.Steps = id, then(nil, StepRequested, now)
	var w Write
	// An operation's end changes the history, so a late copy cannot begin it again.
	w.guard(v.Same(ReignKey), Guard{Key: OperationKey}, Guard{Key: HistoryPrefix, Test: NoPutSince, Revision: v.Revision()})
	w.put(OperationKey, op)
	return w
}

// exceeded says how a promotion of target would now be lossier than was accepted, if it would.
func (a Accepted) exceeded(v View, target string, loss Loss) error {
	since := func(key Key) bool { return v.Get(key).Revision > a.Revision }
	for _, t := range v.Topics() {
		if t.Protection == None && since(TopicKey(t.Name)) {
			return fmt.Errorf("topic %s, which is not mirrored, was created or altered", t.Name)
		}
	}
	if loss == LossOutOfSync && v.AsyncStandby(target) && !a.AsyncStandby {
		return fmt.Errorf("%s was made async", target)
	}
	copies := exposed(v, target, loss)
	for _, c := range copies {
		if since(TopicKey(c.Topic.Name)) {
			return fmt.Errorf("topic %s was created or altered", c.Topic.Name)
		}
		// A copy that loses its data has its exception put again.
		if since(BlanketKey(target)) || since(topicBlanketKey(target, c.ID.Topic)) || since(ExceptionKey(target, c.ID)) {
			return fmt.Errorf("partition %d of %s fell out of sync", c.ID.Index, c.Topic.Name)
		}
	}
	if len(copies) > 0 && !a.Growing && reservations(v) != a.Reserved {
		return fmt.Errorf("the offsets that %s has reserved have changed", v.Reign().Active)
	}
	return nil
}
