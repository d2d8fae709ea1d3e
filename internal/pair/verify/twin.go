package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/contents"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/verdict"
)

// twin is one partition of a pair, during one pass.
type twin struct {
	verdict.Comparison
	// agreed is how far the logs are known to be equal, on that basis.
	agreed offsetmap.Position
	basis  basis
	bytes  int64
	// goal is what the active had committed at the pass's first look, or -1.
	goal stream.Offset

	// As of the latest look.
	seat            ledger.Seat
	way             ledger.Pair
	active, standby replica
	unknown         error
	// final is set if another look would find no better.
	final bool
}

// basis changes whenever a map is rewritten.
type basis struct {
	seat            ledger.Seat
	active, standby stream.TopicID
	series          int64
}

// replica is one cluster's log of a twin. Its edges were measured before or after the ledgers were read.
type replica struct {
	kafka.Partition
	ledger                        *ledger.Ledger
	id                            stream.TopicID
	exists                        bool
	start, stableBefore, endAfter stream.Offset
}

func newReplica(l *ledger.Ledger, layout kafka.Layout, p kafka.Partition) replica {
	t := layout.Topics[p.Topic]
	return replica{Partition: p, ledger: l, id: t.ID, exists: int(p.Index) < len(t.Leaders)}
}

func (r replica) side() (contents.Side, error) {
	leftovers, err := r.ledger.Adopted(r.Partition, r.id)
	return contents.Side{Log: contents.Open(r.ledger.Cluster, r.Partition, r.id), Name: r.ledger.Name, Leftovers: leftovers}, err
}

var errFound = errors.New("found")

// find is the offset of the first batch of committed records in a span that is not a writer's, or -1.
func (r replica) find(ctx context.Context, in offsetmap.Span, except *kafka.Producer) (stream.Offset, error) {
	at, from := stream.Offset(-1), max(in.From, r.start)
	err := r.ledger.Scan(ctx, kafka.Stable, r.Partition, from, min(in.To, r.stableBefore), func(b kafka.Batch) error {
		if !b.Shown() || except != nil && except.Wrote(b.Header) {
			return nil
		}
		at = max(from, b.Base)
		return errFound
	})
	if at >= 0 {
		return at, nil
	}
	return at, err
}

func (t *twin) in(l *ledger.Ledger) *replica {
	if t.active.ledger == l {
		return &t.active
	}
	return &t.standby
}

func (t *twin) conclude(v verdict.Verdict, at offsetmap.Position, format string, args ...any) {
	t.Verdict, t.Offset, t.StandbyOffset, t.Detail = v, int64(at.Source), new(int64(at.Target)), fmt.Sprintf(format, args...)
}

// settle takes a reign that was read after the comparison, and reports whether the verdict is final.
func (t *twin) settle(reign ledger.Reign) bool {
	if reign.Seat(reign.Origin, t.Topic) != t.seat {
		t.conclude(verdict.Unchecked, t.agreed, "a region was promoted while it was compared")
		t.goal = -1
		return false
	}
	return t.final
}

func (t *twin) compare(ctx context.Context) {
	t.final = false
	if err := t.compareLogs(ctx); err != nil {
		t.conclude(verdict.Unchecked, t.agreed, "%v", err)
		t.final = false
	}
}

// charted is what the ledgers say of a twin, with the active as its source.
type charted struct {
	offsetmap.Map
	// head is the standby's. It is nil while the map is the one that the last promotion sealed.
	head   *ledger.Head
	series int64
}

// chart finds the map of the topics as they are now. Its series is 0 if there is none.
func (t *twin) chart() (charted, error) {
	own, err := t.way.Target.Copy(t.standby.Partition)
	if err != nil {
		return charted{}, err
	}
	sealed, err := t.way.Source.Copy(t.active.Partition)
	if err != nil {
		return charted{}, err
	}
	if sealed != nil && sealed.Series != 0 && sealed.SourceID == t.standby.id && sealed.TargetID == t.active.id && (own == nil || own.Term < sealed.Term) {
		if !sealed.Sealed {
			return charted{}, fmt.Errorf("the promotion of %s is not finished; see holdfast status", t.way.Source.Name)
		}
		return charted{Map: sealed.Map().Flipped(), series: -sealed.Series}, nil
	}
	switch {
	case own == nil || own.TargetID != t.standby.id:
		return charted{}, nil
	case own.Series == 0 || own.SourceID != t.active.id:
		return charted{head: &own.Head}, nil
	}
	return charted{own.Map(), &own.Head, own.Series}, nil
}

func (t *twin) compareLogs(ctx context.Context) error {
	switch {
	case t.unknown != nil:
		return t.unknown
	case !t.active.exists:
		return fmt.Errorf("%s does not describe it", t.way.Source.Name)
	case t.goal < 0:
		t.goal = t.active.stableBefore
	}
	c, err := t.chart()
	if err != nil {
		return err
	}
	if now := (basis{t.seat, t.active.id, t.standby.id, c.series}); t.basis != now {
		t.basis, t.agreed, t.bytes = now, offsetmap.Position{}, 0
	}
	if c.series == 0 {
		return t.compareUncharted(ctx, c.head)
	}
	if t.active.endAfter < c.End.Source || t.standby.endAfter < c.End.Target {
		t.concludeShort(c.Map)
		return nil
	}
	if c.End.Source < t.agreed.Source || c.End.Target < t.agreed.Target {
		t.agreed = offsetmap.Position{}
	}
	source, sourceErr := t.active.side()
	target, targetErr := t.standby.side()
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return err
	}
	outcome, err := contents.Comparison{Source: source, Target: target, Map: c.Map}.Run(ctx, t.agreed)
	if err != nil {
		return err
	}
	if t.agreed, t.bytes = outcome.Agreed, t.bytes+outcome.Bytes; outcome.Difference != nil {
		t.conclude(verdict.Differs, outcome.Difference.At, "%v", outcome.Difference)
		t.final = true
		return nil
	}
	return t.compareEnds(ctx, c)
}

func (t *twin) concludeShort(m offsetmap.Map) {
	if end := t.standby.endAfter; end < m.End.Target {
		t.conclude(verdict.Differs, offsetmap.Position{Source: m.Backward(end), Target: end}, "%s ends there, and has lost what was copied up to its offset %d", t.way.Target.Name, m.End.Target)
		return
	}
	end := t.active.endAfter
	t.conclude(verdict.Differs, offsetmap.Position{Source: end, Target: m.Forward(end)}, "%s ends there, and has lost what was copied up to its offset %d", t.way.Source.Name, m.End.Source)
}

// compareUncharted is for a partition of which nothing is copied, so that its standby must be empty.
func (t *twin) compareUncharted(ctx context.Context, head *ledger.Head) error {
	stray, err := t.standby.find(ctx, offsetmap.Span{To: offsetmap.Endless}, nil)
	at := offsetmap.Position{Source: t.active.start, Target: max(stray, t.standby.start)}
	switch {
	case err != nil:
		return err
	case stray >= 0 && head != nil && head.Fault != nil:
		t.conclude(verdict.Differs, at, "%s", head.Fault.Message)
	case stray >= 0 && head == nil && t.seat.Term > 1:
		t.conclude(verdict.HasTail, at, "only %s has its offsets %d to %d", t.way.Target.Name, stray, t.standby.stableBefore-1)
	case stray >= 0:
		t.conclude(verdict.Differs, at, "%s has records that Holdfast did not copy from this topic; if MirrorMaker 2 did, see holdfast mirror adopt", t.way.Target.Name)
	case !t.standby.exists:
		t.conclude(verdict.Behind, at, "%s lacks the partition", t.way.Target.Name)
	case t.active.start < t.goal:
		t.conclude(verdict.Behind, at, "%s lacks up to %d records", t.way.Target.Name, t.goal-t.active.start)
	default:
		t.conclude(verdict.Same, at, "")
		t.final = true
	}
	return nil
}

// compareEnds judges what lies past a map that holds.
func (t *twin) compareEnds(ctx context.Context, c charted) error {
	past := offsetmap.Span{From: c.End.Target, To: offsetmap.Endless}
	var notes []string
	if h := c.head; h == nil || h.Returning {
		c.TargetTails = append(c.TargetTails, past)
	} else {
		foreign, err := t.standby.find(ctx, past, &h.Writer)
		switch {
		case err != nil:
			return err
		case foreign >= 0:
			t.conclude(verdict.Differs, offsetmap.Position{Source: c.End.Source, Target: foreign}, "%s has a record there that is no copy: someone else wrote it", t.way.Target.Name)
			return nil
		case h.Fault != nil && h.Fault.Cause != ledger.Unreadable && h.Fault.Cause != ledger.Refused:
			t.conclude(verdict.Differs, c.End, "%s", h.Fault.Message)
			return nil
		case h.Fault != nil:
			notes = append(notes, h.Fault.Message)
		}
		for _, lost := range h.Lost {
			notes = append(notes, fmt.Sprintf("the loss of offsets %d to %d of %s was accepted", lost.From, lost.To-1, t.way.Source.Name))
		}
	}
	if t.active.start > c.End.Source && (c.head == nil || len(c.head.Plan) == 0 || c.head.Plan[len(c.head.Plan)-1].To < t.active.start) {
		t.conclude(verdict.Differs, c.End, "%s has deleted all from there up to %d, which was not copied", t.way.Source.Name, t.active.start)
		return nil
	}

	found := verdict.Same
	if t.final = c.End.Source >= t.goal; !t.final {
		found, notes = verdict.Behind, append([]string{fmt.Sprintf("%s lacks up to %d records", t.way.Target.Name, t.active.stableBefore-c.End.Source)}, notes...)
	}
	for _, side := range []struct {
		replica
		tails []offsetmap.Span
	}{{t.standby, c.TargetTails}, {t.active, c.SourceTails}} {
		for _, tail := range side.tails {
			first, err := side.find(ctx, tail, nil)
			if err != nil {
				return err
			}
			if first >= 0 {
				found, notes = verdict.HasTail, append(notes, fmt.Sprintf("only %s has its offsets %d to %d", side.ledger.Name, first, min(tail.To, side.stableBefore)-1))
			}
		}
	}
	t.conclude(found, c.End, "%s", strings.Join(notes, "; "))
	return nil
}
