package repair

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

// Reseed is what a reseed would do, or did.
type Reseed struct {
	// Topic is the standby's name.
	Topic   string `json:"topic"`
	Active  string `json:"active"`
	Standby string `json:"standby"`
	// TopicID is the one to delete. It is left out if the standby has no such topic, and there is nothing to do.
	TopicID stream.TopicID `json:"topic_id,omitzero"`
	// ToCopy counts the active's offsets.
	ToCopy int64 `json:"to_copy"`
	// OnlyStandby is what no cluster's topic will have afterwards.
	OnlyStandby []Sole `json:"only_standby"`
	// Groups have offsets in the standby's topic, which go with it.
	Groups []string `json:"groups"`

	home     string
	sourceID stream.TopicID
}

// Sole is offsets of one partition that only the standby has.
type Sole struct {
	Partition int32 `json:"partition"`
	offsetmap.Span
	// Records counts offsets, some of which may hold none.
	Records int64  `json:"records"`
	Why     Reason `json:"why"`
}

// Reason is why the active's topic lacks some records.
type Reason string

// The reasons. Only a salvaged tail's records are anywhere else.
const (
	Expired   Reason = "expired"
	Recreated Reason = "recreated"
	Unmapped  Reason = "unmapped"
	Doubtful  Reason = "doubtful"
	Salvaged  Reason = "salvaged"
	Discarded Reason = "discarded"
)

// Explained is for a person.
func (r Reason) Explained() string {
	return map[Reason]string{
		Expired:   "the active has expired them",
		Recreated: "they are of a topic that the active has deleted",
		Unmapped:  "Holdfast did not copy them",
		Doubtful:  "the active had lost copied records when it was promoted, and any of these may be among them",
		Salvaged:  "a tail, whose committed records are salvaged",
		Discarded: "a tail that was discarded",
	}[r]
}

// Idle reports whether the standby has no topic to delete.
func (r Reseed) Idle() bool { return r.TopicID == stream.TopicID{} }

// Lost counts the records that will be nowhere.
func (r Reseed) Lost() (records int64) {
	for _, s := range r.OnlyStandby {
		if s.Why != Salvaged {
			records += s.Records
		}
	}
	return records
}

// PlanReseed fails if the topic may not be reseeded now.
func (p Pair) PlanReseed(ctx context.Context, name string) (Reseed, error) {
	t, err := p.find(ctx, name)
	if err != nil {
		return Reseed{}, err
	}
	return p.planReseed(ctx, t)
}

func (p Pair) planReseed(ctx context.Context, t topic) (Reseed, error) {
	plan := Reseed{Topic: t.target, Active: t.Source.Name, Standby: t.Target.Name, TopicID: t.to.ID, OnlyStandby: []Sole{}, Groups: []string{}, home: t.home, sourceID: t.from.ID}
	switch {
	case t.sourceErr != nil:
		return plan, fmt.Errorf("%s may be the only copy of %s, so it is kept until the active answers: %w", t.Target.Name, t.target, t.sourceErr)
	case t.deleted():
		return plan, fmt.Errorf("%s has no topic %s to copy; keep %s's with holdfast mirror accept %s, or delete it", t.Source.Name, t.source, t.Target.Name, t.target)
	case !p.Scope.TakesTopic(t.home):
		return plan, fmt.Errorf("%s is not among the mirrored topics, and would not be copied again", t.home)
	case plan.Idle() && len(t.to.Leaders) > 0:
		return plan, fmt.Errorf("%s gives its topics no ids; Holdfast needs Kafka 2.8 or later", t.Target.Name)
	case plan.Idle():
		return plan, nil
	}
	ranges, err := p.salvaged(ctx, t)
	if err = errors.Join(t.standing(), err); err != nil {
		return plan, err
	}
	sources, err := spans(ctx, t.Source, t.source, len(t.from.Leaders))
	if err != nil {
		return plan, err
	}
	targets, err := spans(ctx, t.Target, t.target, len(t.to.Leaders))
	if err != nil {
		return plan, err
	}
	for _, s := range sources {
		plan.ToCopy += s.Len()
	}
	for i, held := range targets {
		index := int32(i)
		tails := slices.DeleteFunc(slices.Clone(ranges), func(s ledger.Salvage) bool { return s.Index != index })
		sole, err := t.sole(ctx, index, held, sources, tails)
		if err != nil {
			return plan, err
		}
		plan.OnlyStandby = append(plan.OnlyStandby, sole...)
	}
	plan.Groups, err = t.groups(ctx)
	return plan, err
}

// standing fails unless the target, as its ledger has it, is the topic's standby and is staying so.
func (t topic) standing() error {
	reign, err := t.Target.Reign()
	op, opErr := ledger.Operations.Get(t.Target, "")
	switch seat := reign.Seat(t.Target.Self, t.target); {
	case err != nil || opErr != nil:
		return errors.Join(err, opErr)
	case seat.Active == t.Target.Self && seat.Term >= t.seat.Term:
		return fmt.Errorf("%s is active for %s, and only a standby's topic is reseeded", t.Target.Name, t.target)
	case op != nil:
		return fmt.Errorf("a %s to %s is under way; see holdfast status", op.Action, t.Target.Name)
	}
	return nil
}

// spans has what each partition holds.
func spans(ctx context.Context, in *ledger.Ledger, name string, count int) (held []offsetmap.Span, err error) {
	all := partitionsOf(name, count)
	starts, ends := in.Offsets(ctx, kafka.Start, all...), in.Offsets(ctx, kafka.End, all...)
	for _, p := range all {
		if err := errors.Join(starts[p].Err, ends[p].Err); err != nil {
			return nil, fmt.Errorf("list the offsets of %s of %s: %w", p, in.Name, err)
		}
		held = append(held, offsetmap.Span{From: starts[p].Offset, To: ends[p].Offset})
	}
	return held, nil
}

func partitionsOf(name string, count int) (all []kafka.Partition) {
	for i := range int32(count) {
		all = append(all, kafka.Partition{Topic: name, Index: i})
	}
	return all
}

// sole is what one partition of the standby holds and the active's does not. It fails for records that
// a worker would yet salvage.
func (t topic) sole(ctx context.Context, index int32, held offsetmap.Span, sources []offsetmap.Span, tails []ledger.Salvage) (sole []Sole, err error) {
	add := func(s offsetmap.Span, why Reason) {
		if s = (offsetmap.Span{From: max(s.From, held.From), To: min(s.To, held.To)}); s.Len() > 0 {
			sole = append(sole, Sole{index, s, s.Len(), why})
		}
	}
	covered := ledger.Covered{}
	for _, s := range tails {
		if covered.Add(s.Stranded); s.Done.Next < s.To {
			add(s.Span, Discarded)
		} else {
			add(s.Span, Salvaged)
		}
	}
	rest := func(from stream.Offset, why Reason) {
		for _, part := range covered.Add(ledger.Stranded{Partition: kafka.Partition{Index: index}, TopicID: t.to.ID, Tail: ledger.Tail{Span: offsetmap.Span{From: from, To: held.To}}}) {
			add(part.Span, why)
		}
	}
	at := kafka.Partition{Topic: t.target, Index: index}
	c, err := t.copyOf(at)
	switch {
	case err != nil:
		return nil, err
	case c == nil:
		rest(held.From, Unmapped)
		if t.seat.Term > 1 && len(tails) == 0 && held.Len() > 0 && !t.stopped(index) {
			return nil, t.unexamined(at)
		}
		return sole, nil
	case c.SourceID != t.from.ID || int(index) >= len(sources):
		rest(held.From, Recreated)
		return sole, nil
	}
	if lostBeforePromotion, err := t.activeShrank(index, c); lostBeforePromotion || err != nil {
		rest(held.From, Doubtful)
		return sole, err
	}
	expired := Sole{Partition: index, Why: Expired}
	for r := range c.Map().All() {
		from, to := max(r.Target, held.From), min(r.End().Target, r.Target+sources[index].From-r.Source, held.To)
		if r.Source >= sources[index].From {
			break
		} else if from < to {
			if expired.Records == 0 {
				expired.From = from
			}
			expired.To, expired.Records = to, expired.Records+int64(to-from)
		}
	}
	if expired.Records > 0 {
		sole = append([]Sole{expired}, sole...)
	}
	switch {
	case c.Fault != nil && c.Fault.Cause == ledger.Shrunk:
		rest(c.Done.Target, Unmapped)
		return sole, nil
	case c.Fault != nil && (c.Fault.Cause == ledger.Foreign || c.Fault.Cause == ledger.Diverged):
		return nil, t.unexamined(at)
	case sources[index].To < c.Done.Source:
		// The active has lost what was copied, and no worker has found that yet.
		return nil, t.unexamined(at)
	}
	return sole, t.Target.Scan(ctx, kafka.End, at, max(c.Done.Target, held.From), held.To, func(b kafka.Batch) error {
		// A lane's batches are in the log before its head says so.
		if b.Shown() && b.ProducerID != c.Writer.ID {
			return t.unexamined(at)
		}
		return nil
	})
}

// activeShrank reports whether the map rests on a copy that had lost records when its cluster was promoted.
func (t topic) activeShrank(index int32, c *ledger.Copy) (bool, error) {
	theirs, err := t.Source.Copy(kafka.Partition{Topic: t.source, Index: index})
	return theirs != nil && theirs.SourceID == t.to.ID && theirs.TargetID == c.SourceID && theirs.Fault != nil && theirs.Fault.Cause == ledger.Shrunk, err
}

func (t topic) unexamined(at kafka.Partition) error {
	return fmt.Errorf("%s of %s has records of its own that are not salvaged yet; let a mirror worker find them, and run holdfast mirror accept %s if status asks for it",
		at, t.Target.Name, t.target)
}

// stopped reports whether a lane has found that it cannot go on in a partition without a reseed.
func (t topic) stopped(index int32) bool {
	return slices.ContainsFunc(t.heads, func(h *ledger.Head) bool { return h.Index == index && needsReseed(h.Fault) })
}

func needsReseed(f *ledger.Fault) bool {
	return f != nil && slices.Contains([]ledger.Cause{ledger.Recreated, ledger.Occupied, ledger.Shrunk, ledger.Reseeding}, f.Cause)
}

// copyOf is the latest map of a partition of the standby's present topic, towards the standby, or nil.
func (t topic) copyOf(at kafka.Partition) (*ledger.Copy, error) {
	own, err := t.Target.Copy(at)
	theirs, otherErr := t.Source.Copy(kafka.Partition{Topic: t.source, Index: at.Index})
	if own != nil && (own.Series == 0 || own.TargetID != t.to.ID) {
		own = nil
	}
	if theirs != nil && theirs.Series != 0 && theirs.SourceID == t.to.ID && (own == nil || theirs.Term > own.Term) {
		m := theirs.Map().Flipped()
		own = &ledger.Copy{Stored: m.Chunks, Head: ledger.Head{SourceID: theirs.TargetID, Done: m.End, Writer: kafka.Producer{ID: math.MinInt64}}}
	}
	return own, errors.Join(err, otherErr)
}

func (t topic) groups(ctx context.Context) ([]string, error) {
	listed, err := t.Target.ListGroups(ctx)
	if err != nil {
		return nil, err
	}
	names := []string{}
	for name, commits := range t.Target.Commits(ctx, kafka.End, slices.Collect(maps.Keys(listed))...) {
		reads := func(p kafka.Partition) bool { return p.Topic == t.target }
		if slices.ContainsFunc(slices.Collect(maps.Keys(commits.At)), reads) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
