package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/fence"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/settings"
)

// alone is the topics of an operation that moves some, and nil for one that moves all.
func alone(op *ledger.Operation) []string {
	if op.TopicPattern == "" {
		return nil
	}
	return op.Topics
}

// promoteDrained ends a switchover's drain.
func (d *drain) promoteDrained(ctx context.Context, f Flow, op *ledger.Operation) error {
	moving := *op
	if moving.Topics = f.Homes(); !op.Unfenced {
		if err := d.handOver(ctx, op.ID, alone(&moving)); err != nil {
			return err
		}
	}
	_, err := d.advance(ctx, op.ID, func(op *ledger.Operation) ([]ledger.Record, error) {
		if err := pending(op); err != nil {
			return nil, err
		}
		op.Topics = moving.Topics
		reign, e, err := d.promotion(f, op)
		if err != nil {
			return nil, err
		}
		if op.AllowReplay {
			e.Detail = "groups that were still reading, or had not landed, may replay"
		}
		records, err := appended(d.Pair, e)
		return append(records, reign), err
	})
	return err
}

// promotion takes an operation's step, and returns the reign and the entry that must be written with it.
func (m *Mover) promotion(f Flow, op *ledger.Operation) (ledger.Record, ledger.Entry, error) {
	reign, err := m.reign(f.Reign)
	if err != nil {
		return ledger.Record{}, ledger.Entry{}, err
	}
	if reign.Term() != op.Term {
		return ledger.Record{}, ledger.Entry{}, fmt.Errorf("another promotion came first, and began term %d", reign.Term())
	}
	if err := m.Target.Promotable(); err != nil {
		return ledger.Record{}, ledger.Entry{}, err
	}
	op.Steps, op.Deadline = then(op.Steps, decide.StepPromoted), time.Now()
	e, err := m.entryOf(*op)
	e.Term, e.Outcome, e.Stranding = op.Term+1, decide.Proving, &decide.Stranding{Loss: decide.LossNone}
	return reign.Promote(m.Target.Self, alone(op)...).Record(), e, err
}

// Forsaken is the sight in which a source that is down counts as promoted, if the target has handed a
// switchover over to it. A failover from there outranks that promotion, whether or not it took place.
func (s Sight) Forsaken() Sight {
	if h := s.Target.Hold; h != nil && h.State == ledger.HandedOver && s.Source.Err() != nil {
		s.Reign = s.Reign.Promote(s.Source.Self, h.Topics...)
	}
	return s
}

// Force promotes the target for all topics, in one edit that needs nothing of the source, and returns the
// ID to carry. That is 0 if another's promotion has done it. It ends any operation that was under way.
// f is what the decision went by, and allowed, if set, is asked within the edit.
func (m *Mover) Force(ctx context.Context, f Flow, op ledger.Operation, allowed func(Sight) error) (id int64, err error) {
	op.ID, op.Steps = newID(), then(nil, decide.StepRequested)
	// A source that has just been silent is not waited for again.
	if f.Source.Down == nil || time.Since(f.At) > 2*askLimit {
		f, err = Look(ctx, m.Pair).Forsaken().Measure(ctx, m.Scope, nil)
	}
	if err = errors.Join(err, f.Target.Err()); err != nil {
		return 0, err
	}
	if err := m.Create(ctx, m.Who); err != nil {
		return 0, err
	}
	op.Topics = f.Homes()
	err = edit(ctx, m.Target, m.Who, func() (records []ledger.Record, err error) {
		present, err := ledger.Operations.Get(m.Target, "")
		reign, reignErr := m.reign(f.Reign)
		if id = 0; err != nil || reignErr != nil {
			return nil, errors.Join(err, reignErr)
		}
		if reign.Term() != op.Term {
			if present != nil && present.Reached(decide.StepPromoted) {
				id = present.ID
			}
			return nil, m.overtaken(reign, op)
		}
		if err := m.contested(f.Sight); err != nil {
			return nil, err
		}
		if allowed != nil {
			if err := allowed(f.Sight); err != nil {
				return nil, err
			}
		}
		id = op.ID
		return m.forced(f, op, present)
	})
	return id, err
}

// contested refuses a failover while a switchover the other way may yet take the same term, as one can
// where topics have moved alone. Before its hand-over, the failover bars it by deleting its hold.
func (m *Mover) contested(s Sight) error {
	h, err := ledger.Holds.Get(m.Target, "")
	if h == nil || h.State != ledger.HandedOver {
		return err
	}
	seen, op := s.Target.Hold, s.Source.Operation
	// The sight's reign has the outcome if the source has decided, and assumes the promotion if that is Forsaken.
	undecided := s.Source.Err() == nil && op != nil && op.ID == h.Operation && pending(op) == nil
	if seen != nil && seen.Operation == h.Operation && seen.State == h.State && !undecided {
		return nil
	}
	return fmt.Errorf("a switchover by %s is about to promote %s; run this again, and if that switchover has died, first finish it with `holdfast switchover --to %[2]s`", h.Who, m.Source.Name)
}

func (m *Mover) forced(f Flow, op ledger.Operation, superseded *ledger.Operation) ([]ledger.Record, error) {
	var entries []ledger.Entry
	if superseded != nil {
		e, err := m.entryOf(*superseded)
		if err != nil {
			return nil, err
		}
		if e.Detail = cmp.Or(superseded.Detail, "a failover by "+op.Who+" overtook it"); superseded.Reached(decide.StepPromoted) {
			e.Outcome, op.Topics = decide.Unproven, slices.Concat(op.Topics, superseded.Topics)
		}
		entries = append(entries, e)
	}
	reign, e, err := m.promotion(f, &op)
	if err != nil {
		return nil, err
	}
	e.Lost, e.Stranding = new(f.Loss()), &decide.Stranding{Loss: decide.LossAsync, Partitions: len(f.Partitions)}
	records, err := appended(m.Pair, append(entries, e)...)
	return append(records, reign, ledger.Operations.Put("", op), ledger.Holds.Delete("")), err
}

// finish opens a promoted cluster to clients. Until it has, the operation stays for someone to try again.
func (m *Mover) finish(ctx context.Context, op ledger.Operation) error {
	reign, err := m.Target.Reign()
	if err != nil {
		return err
	}
	// A switchover's source is at hand, and may know of a later promotion. A failover's must not hold it up.
	if op.Action == decide.ActionSwitchover {
		reign = reign.Merge(Glance(ctx, m.Pair).Reign)
	}
	if reign.Term() > op.Term+1 {
		return m.end(ctx, op.ID, func(e *ledger.Entry) {
			e.Outcome, e.Detail = decide.Unproven, "another promotion followed before a write was acknowledged"
		})
	}
	var topics []string
	for _, home := range op.Topics {
		if m.Target.Self != reign.Origin {
			home = reign.Names.Away(home)
		}
		topics = append(topics, home)
	}
	notes, err := m.open(ctx, op.ID, topics, reign)
	if err != nil {
		return fmt.Errorf("%s is active in term %d, but not ready for clients; run the command again to finish: %w", m.Target.Name, reign.Term(), err)
	}
	unproven := m.prove(ctx, topics)
	proved := then(nil, decide.StepProved)
	heads, err := m.Target.Heads()
	if err != nil {
		return err
	}
	if err := m.end(ctx, op.ID, func(e *ledger.Entry) {
		details := append([]string{e.Detail}, notes...)
		if e.Outcome, e.Steps = decide.Done, slices.Concat(op.Steps, proved); unproven != nil {
			e.Outcome, e.Steps, details = decide.Unproven, op.Steps, append([]string{unproven.Error()}, details...)
		}
		e.Detail = strings.Join(slices.DeleteFunc(details, func(d string) bool { return d == "" }), "; ")
		e.Lost = settled(e.Lost, heads)
	}); err != nil {
		return err
	}
	if e, _ := m.Target.Entry(op.ID); e != nil { // The caller reports one that is damaged.
		m.tell(e.Steps)
	}
	m.inform(ctx, op)
	return nil
}

// open has a line for each setting that the target refused.
func (m *Mover) open(ctx context.Context, id int64, topics []string, reign ledger.Reign) (refused []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, finishLimit)
	defer cancel()
	if err := kafka.Persist(ctx, func() error { return m.Seal(ctx, m.Target, m.Who) }); err != nil {
		return nil, err
	}
	if len(topics) > 0 {
		if refused, err = settings.Release(ctx, m.Target, topics...); err != nil {
			return nil, err
		}
	}
	return refused, unfence(ctx, m.Target, m.Who, reign, id)
}

// prove writes a transaction's marker, which no consumer is shown, to each partition of the topics that
// the target has, and waits until all are committed.
func (m *Mover) prove(ctx context.Context, topics []string) error {
	ctx, cancel := context.WithTimeout(ctx, decide.ProofLimit/2)
	defer cancel()
	for {
		err := m.proveOnce(ctx, topics)
		// Another carrier may be proving it too.
		if err == nil || (!kafka.Passing(err) && !kafka.Fenced(err)) || !kafka.Pause(ctx, kafka.RetryAfter) {
			return err
		}
	}
}

func (m *Mover) proveOnce(ctx context.Context, topics []string) error {
	layout, err := m.Target.Layout(ctx, topics...)
	if err != nil {
		return err
	}
	var partitions []kafka.Partition
	for name, t := range layout.Topics {
		for i := range int32(len(t.Leaders)) {
			partitions = append(partitions, kafka.Partition{Topic: name, Index: i})
		}
	}
	before := m.Target.Offsets(ctx, kafka.End, partitions...)
	for p, end := range before {
		if end.Err != nil {
			return fmt.Errorf("%s does not answer: %w", p, end.Err)
		}
	}
	w, err := m.Target.NewWriter(ctx, m.Target.Topic()+"-proof")
	if err != nil {
		return err
	}
	refused, err := w.Mark(ctx, partitions...)
	if err != nil {
		return err
	}
	for p, err := range refused {
		return fmt.Errorf("%s refuses a write: %w", p, err)
	}
	for {
		now := m.Target.Offsets(ctx, kafka.End, partitions...)
		partitions = slices.DeleteFunc(partitions, func(p kafka.Partition) bool { return now[p].Err == nil && now[p].Offset > before[p].Offset })
		if len(partitions) == 0 {
			return nil
		}
		if !kafka.Pause(ctx, roundPause) {
			return fmt.Errorf("%s acknowledged no write", partitions[0])
		}
	}
}

// settled takes off a loss what the sealed heads show to have landed after it was measured.
func settled(measured *ledger.Loss, heads []*ledger.Head) *ledger.Loss {
	if measured == nil {
		return nil
	}
	bySource := map[kafka.Partition]*ledger.Head{}
	for _, h := range heads {
		bySource[kafka.Partition{Topic: h.Source, Index: h.Index}] = h
	}
	loss := *measured
	loss.Behind = []ledger.Shortfall{}
	for _, short := range measured.Behind {
		if h := bySource[short.Partition]; h != nil && short.AtLeast != nil && h.Done.Source > short.First {
			landed := min(int64(h.Done.Source-short.First), *short.AtLeast)
			short.First, short.AtLeast, loss.AtLeast = h.Done.Source, new(*short.AtLeast-landed), loss.AtLeast-landed
		}
		if short.AtLeast == nil || *short.AtLeast > 0 {
			loss.Behind = append(loss.Behind, short)
		}
	}
	return &loss
}

// inform tells the former active of the promotion and, after a failover, fences it. If it is away, or we
// may not write there, that is left to a worker that copies to it. Status shows whether it is fenced.
func (m *Mover) inform(ctx context.Context, op ledger.Operation) {
	ctx, cancel := context.WithTimeout(ctx, editLimit)
	defer cancel()
	s := Glance(ctx, m.Pair)
	if s.Source.Err() != nil || !s.Target.Kept || m.Reversed().Create(ctx, m.Who) != nil || m.Source.Learn(ctx, m.Who, s.Reign) != nil {
		return
	}
	s = Glance(ctx, m.Pair)
	if s.Source.Hold != nil && s.Target.Kept {
		_ = m.tidy(ctx, s)
	}
	_ = s.Reversed().share(ctx, m.Who)
	if op.Action == decide.ActionSwitchover {
		return
	}
	layout, _ := m.Source.WholeLayout(ctx)
	var topics []string
	for name := range layout.Topics {
		if home, _ := s.Reign.Home(m.Source.Self, name); slices.Contains(op.Topics, home) && s.Reign.Seat(m.Source.Self, name).Active == m.Target.Self {
			topics = append(topics, name)
		}
	}
	if plan, err := fence.Plan(ctx, m.Source, topics); err == nil {
		_ = fence.Apply(ctx, m.Source, m.Who, plan)
	}
}
