package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/pair/salvage"
	"github.com/holdfast/holdfast/internal/stranded"
)

// Acceptance is what accept would do, or did.
type Acceptance struct {
	// Topic is the standby's name.
	Topic   string `json:"topic"`
	Active  string `json:"active"`
	Standby string `json:"standby"`
	// Forget means that the active has deleted the topic, and that mirroring lets go of it.
	Forget bool       `json:"forget"`
	Faults []Accepted `json:"faults"`

	home       string
	only       *int32
	partitions []kafka.Partition
}

// Accepted is one partition's fault. The offsets of a foreign write are the standby's, and others the active's.
type Accepted struct {
	Partition int32        `json:"partition"`
	Cause     ledger.Cause `json:"cause"`
	offsetmap.Span
}

// Idle reports whether there is nothing to accept.
func (a Acceptance) Idle() bool { return !a.Forget && len(a.Faults) == 0 }

// PlanAccept looks at all of a topic's partitions, or only at one.
func (p Pair) PlanAccept(ctx context.Context, name string, only *int32) (Acceptance, error) {
	t, err := p.find(ctx, name)
	if err != nil {
		return Acceptance{}, err
	}
	return p.planAccept(ctx, t, only)
}

func (p Pair) planAccept(ctx context.Context, t topic, only *int32) (Acceptance, error) {
	plan := Acceptance{Topic: t.target, Active: t.Source.Name, Standby: t.Target.Name, Faults: []Accepted{}, home: t.home, only: only}
	if t.deleted() {
		return p.planForgetting(ctx, t, plan)
	}
	if count := max(len(t.from.Leaders), len(t.to.Leaders), len(t.heads)); only != nil && int(*only) >= count {
		return plan, fmt.Errorf("%s has %d partitions, and so no partition %d", t.target, count, *only)
	}
	var other error
	for _, h := range t.heads {
		if h.Fault == nil || (only != nil && *only != h.Index) {
			continue
		}
		if !slices.Contains([]ledger.Cause{ledger.Trimmed, ledger.Foreign, ledger.Diverged, ledger.Reseeding}, h.Fault.Cause) {
			other = fmt.Errorf("the fault of %s cannot be accepted: %s", h.Partition, h.Fault.Message)
			continue
		}
		plan.Faults, plan.partitions = append(plan.Faults, Accepted{h.Index, h.Fault.Cause, h.Fault.Offsets}), append(plan.partitions, h.Partition)
	}
	if plan.Idle() {
		return plan, other
	}
	return plan, nil
}

func (p Pair) planForgetting(ctx context.Context, t topic, plan Acceptance) (Acceptance, error) {
	if plan.only != nil {
		return plan, fmt.Errorf("%s has deleted the whole of %s; leave --partition out", t.Source.Name, t.source)
	}
	note, err := ledger.Topics.Get(t.Target, t.target)
	forgotten, otherErr := ledger.Forgotten.Get(t.Target, t.to.ID.String())
	theirs, thirdErr := t.Source.Copy(kafka.Partition{Topic: t.source})
	if err = errors.Join(err, otherErr, thirdErr); err != nil {
		return plan, err
	}
	for _, h := range t.heads {
		plan.partitions = append(plan.partitions, h.Partition)
	}
	mirrored := note != nil || (theirs != nil && theirs.SourceID == t.to.ID)
	if plan.Forget = len(t.heads) > 0 || (mirrored && forgotten == nil && len(t.to.Leaders) > 0); plan.Forget {
		// The heads may be all that tells of a tail.
		_, err = p.salvaged(ctx, t)
	}
	return plan, err
}

// Accept carries a plan out. A fault's offsets may have grown since, and the result has them as they are now.
func (p Pair) Accept(ctx context.Context, plan Acceptance, by stranded.Operator) (done Acceptance, err error) {
	if p.Pair, err = salvage.Open(ctx, p.Pair.Pair, p.Scope); err != nil {
		return done, err
	}
	t, err := p.look(ctx, plan.home)
	if err == nil {
		done, err = p.planAccept(ctx, t, plan.only)
	}
	if err != nil || done.Idle() {
		return done, err
	}
	unplanned := func(f Accepted) bool {
		return !slices.ContainsFunc(plan.Faults, func(seen Accepted) bool { return seen.Partition == f.Partition && seen.Cause == f.Cause })
	}
	if done.Standby != plan.Standby || done.Forget != plan.Forget || slices.ContainsFunc(done.Faults, unplanned) {
		return done, errors.New("nothing was changed, for the faults are no longer those of the plan; run the command again")
	}
	// The entry comes first, so that no loss is accepted unrecorded.
	if err := p.Record(ctx, by, actionAccept, stranded.Begun, done.String()); err != nil {
		return done, err
	}
	amending, cancel := context.WithTimeout(ctx, amendLimit)
	defer cancel()
	if done.Forget {
		err = forget(amending, t, done.partitions, by.Who)
	} else {
		err = lane.Accept(amending, t.Target, by.Who, done.partitions)
	}
	if err != nil {
		return done, fmt.Errorf("%w; the same command does the rest", err)
	}
	return done, p.Record(ctx, by, actionAccept, decide.Done, done.String())
}

func forget(ctx context.Context, t topic, partitions []kafka.Partition, who string) error {
	if len(t.to.Leaders) > 0 {
		if err := t.Target.Edit(ctx, who, func() ([]ledger.Record, error) {
			return []ledger.Record{ledger.Forgotten.Put(t.to.ID.String(), time.Now())}, nil
		}); err != nil {
			return err
		}
	}
	return lane.Amend(ctx, t.Target, who, partitions, func(kafka.Partition, *ledger.Copy) (*ledger.Copy, error) { return nil, nil })
}

// String is for the history.
func (a Acceptance) String() string {
	if a.Forget {
		return fmt.Sprintf("forget topic %q, which %s has deleted", a.Topic, a.Active)
	}
	var faults []string
	for _, f := range a.Faults {
		text := fmt.Sprintf("partition %d %s", f.Partition, f.Cause)
		if f.Len() > 0 {
			text += fmt.Sprintf(" %d-%d", f.From, f.To-1)
		}
		faults = append(faults, text)
	}
	return fmt.Sprintf("topic %q: %s", a.Topic, strings.Join(faults, ", "))
}
