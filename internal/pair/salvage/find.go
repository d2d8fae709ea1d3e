package salvage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// groupsPerCensus is how many groups' offsets are asked for at once.
	groupsPerCensus = 500
)

// note records the ranges that the target's ledger lacks.
func (p Pair) note(ctx context.Context, pen *ledger.Pen) error {
	if err := errors.Join(syncIfAny(ctx, p.Source), p.learn()); err != nil {
		return err
	}
	all, err := p.Salvages()
	if err != nil {
		return err
	}
	more, searchErr := p.neverMirrored(ctx, p.Pair, all)
	own, err := ledger.Strandings.All(p.Target)
	if err != nil {
		return err
	}
	var groups [][]ledger.Record
	var fresh []ledger.Stranded
	ending := map[string]ledger.Salvage{}
	endOf := func(s ledger.Stranded, at stream.Offset) string { return fmt.Sprint(s.TopicID, s.Index, s.Term, at) }
	for _, s := range append(all, more...) {
		if s.Noted && s.Verdict == (ledger.Verdict{}) {
			ending[endOf(s.Stranded, s.To)] = s
		}
		switch known := own[s.Name()]; {
		case s.Noted && (known == nil || known.To < s.To):
			groups = append(groups, []ledger.Record{ledger.Strandings.Put(s.Name(), s.Stranded)})
		case s.Noted || p.seat(p.home(s.Stranded)).Active != p.Source.Self:
		case len(own)+len(fresh) >= maxRanges:
			searchErr = fmt.Errorf("the ledger has %d ranges, and takes no more", maxRanges)
		default:
			fresh = append(fresh, s.Stranded)
		}
	}
	for _, l := range p.both() {
		searchErr = errors.Join(searchErr, census(ctx, l, fresh))
	}
	for _, s := range fresh {
		s.FoundAt, s.Since = time.Now().UTC(), p.since(s)
		// A topic that is still being written to has one range, and not one for each look.
		if before, grows := ending[endOf(s, s.From)]; grows {
			if before.Readers != nil && s.Readers != nil {
				before.Readers = new(before.Readers.With(*s.Readers))
			}
			before.To = s.To
			s = before.Stranded
		}
		groups = append(groups, []ledger.Record{ledger.Strandings.Put(s.Name(), s)})
	}
	if len(groups) == 0 {
		return searchErr
	}
	if err := pen.WriteGroups(ctx, groups...); err != nil {
		return err
	}
	return errors.Join(pen.Sync(ctx), searchErr)
}

// since is where the other cluster was promoted, if its sealed head still tells. Whatever it got from there
// on may be newer than a record of the range, even of one that a producer wrote to the standby much later.
func (p Pair) since(s ledger.Stranded) map[stream.TopicID]stream.Offset {
	name, _ := p.Reign.Across(s.Cluster, s.Topic)
	c, _ := p.From(s.Cluster).Target.Copy(kafka.Partition{Topic: name, Index: s.Index}) // Without it, all counts as newer.
	if c == nil || !c.Sealed || c.SourceID != s.TopicID || c.Term >= s.Term || c.Done.Source > s.From {
		return nil
	}
	return map[stream.TopicID]stream.Offset{c.SourceID: c.Done.Source, c.TargetID: c.Done.Target}
}

// census sets the readers of those ranges that are in a cluster: the groups that have committed an offset
// past the first there. Mirroring moves no group in a partition until its tails are noted.
func census(ctx context.Context, in *ledger.Ledger, ranges []ledger.Stranded) error {
	if !slices.ContainsFunc(ranges, func(s ledger.Stranded) bool { return s.Cluster == in.Self }) {
		return nil
	}
	// A coordinator that is loading is waited for. If groups still cannot be listed, the readers are unknown.
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var found []decide.Readers
	err := kafka.Persist(ctx, func() error {
		listed, err := in.Admin.ListGroups(ctx)
		if err != nil {
			return err
		}
		found = slices.Repeat([]decide.Readers{{Groups: []decide.Reader{}, Final: true}}, len(ranges))
		names := slices.DeleteFunc(listed.Groups(), func(name string) bool { return strings.HasPrefix(name, scope.OwnPrefix) })
		for some := range slices.Chunk(names, groupsPerCensus) {
			for group, fetched := range in.Admin.FetchManyOffsets(ctx, some...) {
				if fetched.Err != nil && kafka.Passing(fetched.Err) {
					return fetched.Err
				}
				for i, s := range ranges {
					at, committed := fetched.Fetched.Lookup(s.Topic, s.Index)
					if !committed || at.Err != nil || stream.Offset(at.At) <= s.From {
						continue
					} else if with := found[i].With(decide.Readers{Groups: []decide.Reader{{Group: group, Offset: stream.Offset(at.At)}}}); len(with.Groups) > len(found[i].Groups) {
						found[i] = with
					} else {
						found[i].Groups, found[i].More = with.Groups, found[i].More+1
					}
				}
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("list the groups of %s: %w", in.Name, err)
	}
	for i := range ranges {
		if ranges[i].Cluster == in.Self {
			ranges[i].Readers = &found[i]
		}
	}
	return nil
}

// neverMirrored finds what no head tells of: the records of the target's partitions that the source, which
// was promoted, never got. It leaves out those that the known ranges cover.
func (p Pair) neverMirrored(ctx context.Context, way ledger.Pair, known []ledger.Salvage) ([]ledger.Salvage, error) {
	if p.Reign.Term() < 2 || !p.Reign.Leads(way.Source.Self) {
		return nil, nil
	}
	layout, err := way.Target.WholeLayout(ctx)
	if err != nil {
		return nil, err
	}
	candidates, err := p.unmapped(way, layout)
	if err != nil || len(candidates) == 0 {
		return nil, err
	}
	names := map[string]bool{}
	for _, at := range candidates {
		names[at.source] = true
	}
	sources, err := way.Source.Layout(ctx, slices.Collect(maps.Keys(names))...)
	if err != nil {
		return nil, err
	}
	var partitions []kafka.Partition
	for _, at := range candidates {
		_, err := sources.Find(kafka.Partition{Topic: at.source, Index: at.Index})
		if at.stopped || errors.Is(err, kerr.UnknownTopicOrPartition) {
			partitions = append(partitions, at.Partition)
		}
	}
	ends := way.Target.Offsets(ctx, kafka.End, partitions...)
	// A lane stores its head before it appends, so records that were copied meanwhile have one by now.
	if err := syncIfAny(ctx, way.Target); err != nil {
		return nil, err
	}
	if candidates, err = p.unmapped(way, layout); err != nil {
		return nil, err
	}
	covered := ledger.Covered{}
	for _, s := range known {
		covered.Add(s.Stranded)
	}
	var found []ledger.Salvage
	for _, at := range candidates {
		end := ends[at.Partition]
		if end.Err != nil {
			err = fmt.Errorf("list the offsets of %s of %s: %w", at.Partition, way.Target.Name, end.Err)
			continue
		}
		// The range begins at 0, so that what has expired is reported.
		for _, s := range covered.Add(ledger.Stranded{
			Cluster: way.Target.Self, Partition: at.Partition, TopicID: layout.Topics[at.Topic].ID,
			Tail: ledger.Tail{Span: offsetmap.Span{To: end.Offset}, Term: p.Reign.Seat(way.Target.Self, at.Topic).Term},
		}) {
			found = append(found, way.Unnoted(s))
		}
	}
	return found, err
}

// unmappedPartition is one of a former active that no offset map has.
type unmappedPartition struct {
	kafka.Partition
	source string
	// stopped means that the source has a partition of that name, whose records a lane will not mix with these.
	stopped bool
}

func (p Pair) unmapped(way ledger.Pair, layout kafka.Layout) (found []unmappedPartition, err error) {
	own, ownErr := way.Target.Heads()
	others, otherErr := way.Source.Heads()
	forgotten, err := ledger.Forgotten.All(way.Target)
	if err = errors.Join(err, ownErr, otherErr); err != nil {
		return nil, err
	}
	mapped, stopped := map[stream.Partition]bool{}, map[kafka.Partition]bool{}
	for _, h := range own {
		stopped[h.Partition] = h.Fault != nil && (h.Fault.Cause == ledger.Occupied || h.Fault.Cause == ledger.Recreated)
		if h.Series != 0 {
			mapped[stream.Partition{Topic: h.TargetID, Index: h.Index}] = true
		}
	}
	for _, h := range others {
		// A cluster that was promoted during a reseed may have lost what its head says that it has.
		if h.Series != 0 && (h.Fault == nil || h.Fault.Cause != ledger.Reseeding) {
			mapped[stream.Partition{Topic: h.SourceID, Index: h.Index}] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(layout.Topics)) {
		t := layout.Topics[name]
		home, mirrored := p.Reign.Home(way.Target.Self, name)
		if seat := p.seat(home); !mirrored || t.Internal || !p.Scope.TakesTopic(home) || seat.Active != way.Source.Self || seat.Term < 2 || forgotten[t.ID.String()] != nil {
			continue
		}
		for i := range int32(len(t.Leaders)) {
			if at := (kafka.Partition{Topic: name, Index: i}); !mapped[stream.Partition{Topic: t.ID, Index: i}] {
				found = append(found, unmappedPartition{at, p.NameIn(way.Source.Self, home), stopped[at]})
			}
		}
	}
	return found, nil
}
