// Package verify compares the logs of a pair by reading both, through their offset maps. It changes
// nothing. A verdict is final only if the reign that is read afterwards is the one that it was given under.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/verdict"
)

const (
	// readAtOnce is how many partitions of a pair are compared at a time.
	readAtOnce = 4
	// compareAgainAfter is the pause before the partitions that are not settled get another look.
	compareAgainAfter = 200 * time.Millisecond
)

// Verifier makes one pass at a time, and remembers what it has found equal.
type Verifier struct {
	pair  ledger.Pair
	scope scope.Scope
	// known is by the topics' names in the origin.
	known map[kafka.Partition]*twin
}

// New takes a pair in either direction.
func New(pair ledger.Pair, s scope.Scope) *Verifier {
	return &Verifier{pair: pair, scope: s}
}

// Verify makes one pass. It knows topics by their names in the origin. The error is for a pass that could
// not be made, and that has not passed.
func (v *Verifier) Verify(ctx context.Context, o verdict.Options) (verdict.Verification, error) {
	report := verdict.Verification{Full: !o.OnlyNew || v.known == nil, Partitions: []verdict.Comparison{}}
	reign, layouts, err := v.survey(ctx)
	if err != nil {
		return report, err
	}
	all, err := v.begin(reign, layouts, o)
	if err != nil {
		return report, err
	}
	pending := slices.DeleteFunc(slices.Clone(all), func(t *twin) bool { return t.Verdict == verdict.NotMirrored })
	for deadline := (time.Time{}); ; {
		if err := v.look(ctx, reign, layouts, pending); err != nil {
			return report, err
		}
		// What a promotion leaves in a standby looks foreign by the reign before it.
		if reign, layouts, err = v.survey(ctx); err != nil {
			return report, err
		}
		pending = slices.DeleteFunc(pending, func(t *twin) bool { return t.settle(reign) })
		if deadline.IsZero() {
			deadline = time.Now().Add(o.Wait)
		}
		if len(pending) == 0 || !time.Now().Before(deadline) {
			break
		}
		if !kafka.Pause(ctx, compareAgainAfter) {
			return report, ctx.Err()
		}
	}

	way := v.from(reign.All.Active)
	report.Passed, report.Active, report.Standby, report.Term = true, way.Source.Name, way.Target.Name, int(reign.Term())
	for _, t := range all {
		if t.Active = ""; t.way.Source == way.Target {
			t.Active = way.Target.Name
		}
		report.Partitions = append(report.Partitions, t.Comparison)
		report.Passed, report.Bytes = report.Passed && !t.Verdict.Fails(), report.Bytes+t.bytes
	}
	return report, nil
}

// from is the pair with a cluster as its source.
func (v *Verifier) from(cluster string) ledger.Pair {
	if v.pair.Source.Self == cluster {
		return v.pair
	}
	return v.pair.Reversed()
}

func (v *Verifier) ledgers() []*ledger.Ledger {
	return []*ledger.Ledger{v.pair.Source, v.pair.Target}
}

// needed drops the error of a ledger that is not there, or is denied to us where it can have nothing yet.
func needed(l *ledger.Ledger, reign ledger.Reign, err error) error {
	if errors.Is(err, ledger.ErrNoLedger) || errors.Is(err, kerr.TopicAuthorizationFailed) && l.Self == reign.Origin && reign.Term() == 1 {
		return nil
	}
	return err
}

func (v *Verifier) survey(ctx context.Context) (ledger.Reign, map[*ledger.Ledger]kafka.Layout, error) {
	reign, sourceErr, targetErr := v.pair.Reign(ctx)
	if err := errors.Join(needed(v.pair.Source, reign, sourceErr), needed(v.pair.Target, reign, targetErr)); err != nil || reign.Origin == "" {
		return reign, nil, cmp.Or(ctx.Err(), err,
			fmt.Errorf("nothing has been mirrored between %s and %s yet; see holdfast mirror --help", v.pair.Source.Name, v.pair.Target.Name))
	}
	layouts := map[*ledger.Ledger]kafka.Layout{}
	for _, l := range v.ledgers() {
		var err error
		if layouts[l], err = l.WholeLayout(ctx); err != nil {
			return reign, nil, err
		}
	}
	return reign, layouts, nil
}

// begin lists the pass's partitions, and forgets all others.
func (v *Verifier) begin(reign ledger.Reign, layouts map[*ledger.Ledger]kafka.Layout, o verdict.Options) ([]*twin, error) {
	known := map[kafka.Partition]*twin{}
	for l, layout := range layouts {
		for name, topic := range layout.Topics {
			home, named := reign.Home(l.Self, name)
			asked := slices.Contains(o.Topics, home) || len(o.Topics) == 0 && (scope.Scope{}).TakesTopic(home)
			if !named || !asked || reign.Seat(l.Self, name).Active != l.Self {
				continue
			}
			for index := range int32(max(1, len(topic.Leaders))) {
				p := kafka.Partition{Topic: home, Index: index}
				t := &twin{Comparison: verdict.Comparison{Topic: home, Partition: index}, goal: -1}
				if earlier := v.known[p]; earlier != nil && o.OnlyNew {
					t.basis, t.agreed = earlier.basis, earlier.agreed
				}
				if known[p] = t; !v.scope.TakesTopic(home) {
					t.Verdict = verdict.NotMirrored
				}
			}
		}
	}
	for _, name := range o.Topics {
		if known[kafka.Partition{Topic: name}] == nil {
			return nil, fmt.Errorf("there is no topic %q; see holdfast topic list", name)
		}
	}
	v.known = known
	return slices.SortedFunc(maps.Values(known), func(a, b *twin) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	}), nil
}

// look gives each twin a verdict. The logs move meanwhile, so the order matters: all that was in a standby
// before its ledger was read is accounted for there, and all that the ledger tells of is in both logs after.
func (v *Verifier) look(ctx context.Context, reign ledger.Reign, layouts map[*ledger.Ledger]kafka.Layout, twins []*twin) error {
	for _, t := range twins {
		origin := v.from(reign.Origin)
		names := map[*ledger.Ledger]string{origin.Source: t.Topic, origin.Target: reign.Names.Away(t.Topic)}
		t.seat = reign.Seat(reign.Origin, t.Topic)
		t.way, t.unknown = v.from(t.seat.Active), nil
		t.active = newReplica(t.way.Source, layouts[t.way.Source], kafka.Partition{Topic: names[t.way.Source], Index: t.Partition})
		t.standby = newReplica(t.way.Target, layouts[t.way.Target], kafka.Partition{Topic: names[t.way.Target], Index: t.Partition})
	}
	v.measure(ctx, twins, kafka.Start, func(r *replica) *stream.Offset { return &r.start })
	v.measure(ctx, twins, kafka.Stable, func(r *replica) *stream.Offset { return &r.stableBefore })
	for _, l := range v.ledgers() {
		if err := needed(l, reign, l.Sync(ctx)); err != nil {
			return err
		}
	}
	v.measure(ctx, twins, kafka.End, func(r *replica) *stream.Offset { return &r.endAfter })
	var comparing errgroup.Group
	comparing.SetLimit(readAtOnce)
	for _, t := range twins {
		comparing.Go(func() error { t.compare(ctx); return nil })
	}
	_ = comparing.Wait() // Each error is in its verdict.
	return ctx.Err()
}

func (v *Verifier) measure(ctx context.Context, twins []*twin, edge kafka.Edge, field func(*replica) *stream.Offset) {
	for _, l := range v.ledgers() {
		var partitions []kafka.Partition
		for _, t := range twins {
			if r := t.in(l); r.exists {
				partitions = append(partitions, r.Partition)
			}
		}
		listed := l.Offsets(ctx, edge, partitions...)
		for _, t := range twins {
			r := t.in(l)
			answer := listed[r.Partition]
			if *field(r) = answer.Offset; answer.Err != nil {
				t.unknown = fmt.Errorf("%s does not tell its offsets: %w", l.Name, answer.Err)
			}
		}
	}
}
