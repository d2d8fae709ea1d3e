// Package adopt takes over a target that MirrorMaker 2 has filled. It finds by their contents which
// record is the copy of which, and stores the heads from which the lanes go on. Making a plan writes
// nothing, and no topic is shared with a MirrorMaker 2 that still runs.
package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/contents"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
)

// alignedAtOnce is how many partitions are read at a time.
const alignedAtOnce = 4

// Action is what becomes of a partition.
type Action string

// The actions.
const (
	// Adopt goes on where MirrorMaker 2 stopped.
	Adopt Action = "adopt"
	// Refuse leaves the partition as it is, and nothing is copied to it.
	Refuse Action = "refuse"
	// Empty is a partition that the target lacks or has nothing in. It is copied from its start.
	Empty Action = "empty"
	// Mirrored is one that Holdfast copies already.
	Mirrored Action = "mirrored"
)

// Partition is one line of a plan. It has the source's name.
type Partition struct {
	kafka.Partition
	TargetTopic string `json:"target_topic"`
	Action      Action `json:"action"`
	// Resume is where copying goes on.
	Resume offsetmap.Position `json:"resume,omitzero"`
	Findings
	// Reason is a refusal's.
	Reason string `json:"reason,omitempty"`

	head   ledger.Head
	chunks []offsetmap.Chunk
}

func (p *Partition) target() kafka.Partition {
	return kafka.Partition{Topic: p.TargetTopic, Index: p.Index}
}

// Options shape a plan.
type Options struct {
	// Topics is empty for all in scope. It has names of the source, or else of the target.
	Topics []string
	// Quiet is the least time for which MirrorMaker 2 must be seen to write nothing.
	Quiet time.Duration
	// Progress, if set, is told of each partition that has been read, of so many. Calls may overlap.
	Progress func(p kafka.Partition, of int)
}

// Plan is what a takeover will store.
type Plan struct {
	Source     string       `json:"source"`
	Target     string       `json:"target"`
	Partitions []*Partition `json:"partitions"`
	// Hints tell of topics that MirrorMaker 2 seems to have copied under other names.
	Hints []string `json:"hints,omitempty"`

	pair  ledger.Pair
	names scope.Names
	watch *watch
}

// With lists the partitions of an action.
func (p *Plan) With(a Action) []*Partition {
	return slices.DeleteFunc(slices.Clone(p.Partitions), func(q *Partition) bool { return q.Action != a })
}

// NewPlan reads both clusters in full, and writes nothing.
func NewPlan(ctx context.Context, pair ledger.Pair, s scope.Scope, o Options) (*Plan, error) {
	plan := &Plan{Source: pair.Source.Name, Target: pair.Target.Name, Partitions: []*Partition{}, pair: pair, names: s.Names}
	target, err := plan.list(ctx, s, o.Topics)
	if err != nil {
		return nil, err
	}
	due := plan.With(Adopt)
	if len(due) == 0 {
		return plan, nil
	}
	if plan.watch, err = newWatch(ctx, pair.Target.Cluster, target, slices.Concat(due, plan.With(Empty))); err != nil {
		return nil, err
	}
	// Reading may take hours, so a refusal should come before it as well as after.
	if !kafka.Pause(ctx, o.Quiet) {
		return nil, ctx.Err()
	}
	if err := plan.watch.check(ctx); err != nil {
		return nil, err
	}
	aligning, alignCtx := errgroup.WithContext(ctx)
	aligning.SetLimit(alignedAtOnce)
	for _, p := range due {
		aligning.Go(func() error {
			err := plan.align(alignCtx, p)
			if err == nil && o.Progress != nil {
				o.Progress(p.Partition, len(due))
			}
			return err
		})
	}
	if err := cmp.Or(aligning.Wait(), plan.watch.check(ctx)); err != nil {
		return nil, err
	}
	return plan, nil
}

// list gives the action Adopt to each partition that is to be read. It returns the target's layout.
func (p *Plan) list(ctx context.Context, s scope.Scope, topics []string) (kafka.Layout, error) {
	source, sourceErr := p.pair.Source.WholeLayout(ctx)
	target, targetErr := p.pair.Target.WholeLayout(ctx)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return target, err
	}
	reign, err := p.reign(ctx)
	if err != nil {
		return target, err
	}
	self := p.pair.Source.Self
	topics = slices.Clone(topics)
	for i, name := range topics {
		if across, named := reign.Across(p.pair.Target.Self, name); named && source.Topics[name].Leaders == nil {
			topics[i] = across
		}
		if _, exists := source.Topics[topics[i]]; !exists {
			return target, fmt.Errorf("%s has no topic %q; see holdfast topic list", p.Source, name)
		} else if !copies(p.pair, reign, s, topics[i]) {
			return target, fmt.Errorf("topic %q is not mirrored from %s: the patterns leave it out, or it is active in %s", name, p.Source, p.Target)
		}
	}
	var present []kafka.Partition
	for _, name := range slices.Sorted(maps.Keys(source.Topics)) {
		if !copies(p.pair, reign, s, name) || len(topics) > 0 && !slices.Contains(topics, name) {
			continue
		}
		away, _ := reign.Across(self, name)
		from := source.Topics[name]
		to, exists := target.Topics[away]
		if err := cmp.Or(from.Err, to.Err); err != nil {
			return target, fmt.Errorf("describe topic %s: %w", name, err)
		}
		if !exists {
			p.hint(name, source, target)
		}
		for index := range int32(len(from.Leaders)) {
			q := &Partition{Partition: kafka.Partition{Topic: name, Index: index}, TargetTopic: away, Action: Empty}
			q.head = ledger.Head{Partition: q.target(), Source: name, SourceID: from.ID, TargetID: to.ID, Term: reign.Seat(self, name).Term, Epoch: stream.NoEpoch}
			if p.Partitions = append(p.Partitions, q); int(index) < len(to.Leaders) {
				q.Action, present = Adopt, append(present, q.target())
			}
		}
	}
	starts, ends := p.pair.Target.Offsets(ctx, kafka.Start, present...), p.pair.Target.Offsets(ctx, kafka.End, present...)
	for _, q := range p.With(Adopt) {
		start, end := starts[q.target()], ends[q.target()]
		old, err := p.pair.Target.Copy(q.target())
		switch q.head.Done.Target = end.Offset; {
		case cmp.Or(err, start.Err, end.Err) != nil:
			return target, fmt.Errorf("%s of %s: %w", q.target(), p.Target, cmp.Or(err, start.Err, end.Err))
		case !vacant(old, q.head.TargetID):
			q.Action = Mirrored
		case start.Offset == end.Offset:
			q.Action = Empty
		}
	}
	return target, nil
}

// reign syncs the target's ledger. For a pair that is not founded, it is the one that Apply will found.
func (p *Plan) reign(ctx context.Context) (ledger.Reign, error) {
	// Apply's Found refuses where the source's ledger is needed, and cannot be read.
	reign, _, err := p.pair.Reign(ctx)
	if err == nil {
		err = p.pair.Target.Sync(ctx)
	}
	if err != nil && !errors.Is(err, ledger.ErrNoLedger) {
		return reign, err
	}
	if reign = orFounding(reign, p.pair, p.names); !reign.Leads(p.pair.Source.Self) {
		return reign, fmt.Errorf("%s is the standby of %s in term %d, so there is nothing to take over", p.Source, p.Target, reign.Term())
	}
	return reign, nil
}

func orFounding(reign ledger.Reign, pair ledger.Pair, names scope.Names) ledger.Reign {
	if reign.Origin != "" {
		return reign
	}
	return ledger.Reign{Origin: pair.Source.Self, Names: names, All: ledger.Seat{Active: pair.Source.Self, Term: 1}}
}

// copies reports whether a topic of the source is mirrored to the target.
func copies(pair ledger.Pair, reign ledger.Reign, s scope.Scope, topic string) bool {
	home, named := reign.Home(pair.Source.Self, topic)
	return named && s.TakesTopic(home) && reign.Seat(pair.Source.Self, topic).Active == pair.Source.Self
}

// vacant reports whether a head leaves a target's topic to be taken over.
func vacant(old *ledger.Copy, id stream.TopicID) bool {
	return old == nil || old.TargetID != id || old.Series == 0 && (old.Fault == nil || old.Fault.Cause != ledger.Recreated)
}

// hint notes a topic that the target has only under the name that MirrorMaker 2 gives by default.
func (p *Plan) hint(name string, source, target kafka.Layout) {
	const most = 3
	for _, other := range slices.Sorted(maps.Keys(target.Topics)) {
		alias, renamed := strings.CutSuffix(other, "."+name)
		if _, own := source.Topics[other]; renamed && !own && len(p.Hints) < most {
			p.Hints = append(p.Hints, fmt.Sprintf("%s has %s. If that is MirrorMaker 2's copy of %s, give the prefix %q.", p.Target, other, name, alias+"."))
		}
	}
}

// align leaves a partition to be adopted or refused. Its error is one that may pass.
func (p *Plan) align(ctx context.Context, q *Partition) error {
	if isHeartbeats(q.Topic) {
		q.Action, q.Reason = Refuse, "MirrorMaker 2 writes its own heartbeats there; exclude the topic"
		return nil
	}
	source := contents.Side{Log: contents.Open(p.pair.Source.Cluster, q.Partition, q.head.SourceID), Name: p.Source}
	target := contents.Side{Log: contents.Open(p.pair.Target.Cluster, q.target(), q.head.TargetID), Name: p.Target}
	stable, stableErr := source.Log.Stable(ctx)
	end, endErr := p.pair.Source.Offset(ctx, kafka.End, q.Partition)
	m, found, err := align(ctx, source, target, q.head.Done.Target, defaultSizes)
	switch refused := errors.As(err, new(refusal)); {
	case err == nil:
		q.Findings, q.Resume, q.chunks = found, m.End, m.Chunks
		q.head.Done, q.head.SourceEnd = m.End, m.End.Source
		return nil
	case errors.Is(err, kafka.ErrOpenTransaction):
		err = fmt.Errorf("%w; if MirrorMaker 2 left it, wait until it has timed out", err)
	case refused && stable < end && cmp.Or(stableErr, endErr) == nil:
		err = fmt.Errorf("%w; but a transaction was open in %s from offset %d, which may explain it, so try again once that has ended", err, p.Source, stable)
	case !refused && !errors.Is(err, errScattered) && kafka.Passing(err):
		return err
	}
	q.Action, q.Reason = Refuse, err.Error()
	return nil
}

// Apply founds the pair if need be, and stores the heads of the partitions to adopt. It is safe to repeat.
func (p *Plan) Apply(ctx context.Context, who string) error {
	due := map[kafka.Partition]*Partition{}
	for _, q := range p.With(Adopt) {
		due[q.target()] = q
	}
	if len(due) == 0 {
		return nil
	}
	if err := p.watch.check(ctx); err != nil {
		return err
	}
	if _, err := p.pair.Found(ctx, who, p.names); err != nil {
		return err
	}
	l := p.pair.Target
	// The adoptions come first, since a head without one would fail verify.
	var adoptions [][]ledger.Record
	for at, q := range due {
		adoptions = append(adoptions, []ledger.Record{ledger.Adoption{Partition: at, TopicID: q.head.TargetID, End: q.Resume.Target, By: who, At: time.Now()}.Record()})
	}
	if err := l.Hold(ctx, ledger.Control, who, func(pen *ledger.Pen) error { return pen.WriteGroups(ctx, adoptions...) }); err != nil {
		return err
	}
	return lane.Amend(ctx, l, who, slices.Collect(maps.Keys(due)), func(at kafka.Partition, old *ledger.Copy) (*ledger.Copy, error) {
		q := due[at]
		reign, err := l.Reign()
		switch {
		case err != nil:
			return nil, err
		case reign.Seat(l.Self, at.Topic) != ledger.Seat{Active: l.Peer, Term: q.head.Term}:
			return nil, fmt.Errorf("topic %s is no longer active in %s in term %d; see holdfast status", q.Topic, p.Source, q.head.Term)
		case !vacant(old, q.head.TargetID):
			return old, nil
		}
		return &ledger.Copy{Head: q.head, Stored: q.chunks}, nil
	})
}
