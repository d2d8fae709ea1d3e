package salvage

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// selectRanges lists the selected ranges by topic and partition, each partition's in order.
func selectRanges(sel stranded.Selection, v *metadata.View) []decide.Stranded {
	name := func(s decide.Stranded) string { return v.TopicByID(s.TopicID).Name }
	ranges := slices.DeleteFunc(v.AllStranded(), func(s decide.Stranded) bool { return !sel.Has(name(s), s.Index, s.Term) })
	slices.SortStableFunc(ranges, func(a, b decide.Stranded) int {
		return cmp.Or(cmp.Compare(name(a), name(b)), cmp.Compare(a.Index, b.Index))
	})
	return ranges
}

// selectReadable lists the selected ranges that have not been discarded, and fails if there are none.
func selectReadable(sel stranded.Selection, v *metadata.View) ([]decide.Stranded, error) {
	ranges := selectRanges(sel, v)
	if len(ranges) == 0 {
		return nil, fmt.Errorf("no stranded records of %s are known; see holdfast salvage list", sel)
	}
	if ranges = slices.DeleteFunc(ranges, func(s decide.Stranded) bool { return s.State == decide.SalvageDiscarded }); len(ranges) == 0 {
		return nil, fmt.Errorf("the stranded records of %s have been discarded; see holdfast history", sel)
	}
	return ranges, nil
}

// Report asks etcd's view and every broker.
func (g Group) Report(ctx context.Context, sel stranded.Selection) stranded.Report {
	found := listTails(ctx, g.Topology.Identity(), g.Topology.Brokers())
	v := g.Store.View()
	r := stranded.Report{Ranges: []stranded.Range{}, Tails: []stranded.Tail{}, Unknown: append([]string{}, found.problems...)}
	for _, standby := range v.Standbys() {
		// A standby that has been away for longer may have been deposed by an earlier promotion.
		if reign := v.Reign(); (reign.Loss != decide.LossNone || standby != reign.Former) && rejoining(v, standby) {
			r.Unknown = append(r.Unknown, fmt.Sprintf("%s has not caught up since term %d began, and may have more to set aside", standby, reign.Term))
		}
	}
	for _, s := range selectRanges(sel, v) {
		r.Ranges = append(r.Ranges, stranded.Range{Topic: v.TopicByID(s.TopicID).Name, Stranded: s, Count: s.Records(), Complete: v.Complete(s)})
	}
	for _, t := range selectTails(sel, found) {
		topic := v.TopicOf(t.Partition())
		tail := stranded.Tail{Broker: t.broker.Name, Tail: t.Tail, Count: t.Records(), Fate: decide.FateOf(v.View, topic, t.Tail), TopicDeleted: topic == nil}
		if tail.Fate == decide.TailExpires {
			tail.Expires = t.CutAt.Add(decide.TailLife)
		}
		r.Tails = append(r.Tails, tail)
	}
	return r
}

// rejoining reports whether a standby may have yet to cut some tail.
func rejoining(v *metadata.View, region string) bool {
	for c := range v.Copies(region) {
		if v.Rejoining(c) {
			return true
		}
	}
	return false
}

// selectTails lists the selected tails that hold any record, those of a partition together.
func selectTails(sel stranded.Selection, found shelves) (tails []kept) {
	for _, all := range found.tails {
		for _, t := range all {
			if sel.Has(t.Topic, t.Index, t.CutIn) && len(t.Runs) > 0 {
				tails = append(tails, t)
			}
		}
	}
	slices.SortStableFunc(tails, func(a, b kept) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), a.Partition().Compare(b.Partition()))
	})
	return tails
}

// Export calls each for every record of the selected ranges, in order, except those that were aborted.
func (g Group) Export(ctx context.Context, sel stranded.Selection, each func(stranded.Record) error) error {
	v := g.Store.View()
	ranges, err := selectReadable(sel, v)
	if err != nil {
		return err
	}
	found := g.tailsFor(ctx, v, ranges)
	unlessAborted := func(r stranded.Record) error {
		if r.Outcome == stranded.Aborted {
			return nil
		}
		return each(r)
	}
	for _, s := range ranges {
		if err := g.readRange(ctx, v, found, s, unlessAborted); err != nil {
			return stranded.RangeError(s, err)
		}
	}
	return nil
}

// tailsFor spares the wait for a broker that is down if no range is read from tails.
func (g Group) tailsFor(ctx context.Context, v *metadata.View, ranges []decide.Stranded) shelves {
	if !slices.ContainsFunc(ranges, func(s decide.Stranded) bool { return !inCopies(v, s) }) {
		return shelves{}
	}
	return listTails(ctx, g.Topology.Identity(), g.Topology.Brokers())
}

// ExportTails calls each once for every record of the selected tails, stranded or not, and whatever
// the outcome of its transaction.
func (g Group) ExportTails(ctx context.Context, sel stranded.Selection, each func(stranded.Record) error) error {
	found := listTails(ctx, g.Topology.Identity(), g.Topology.Brokers())
	tails := selectTails(sel, found)
	if len(tails) == 0 {
		return fmt.Errorf("no broker that answers has a tail of %s; see holdfast salvage list", sel)
	}
	for len(tails) > 0 {
		p := tails[0].Partition()
		var runs []stream.Run
		for ; len(tails) > 0 && tails[0].Partition() == p; tails = tails[1:] {
			for _, r := range tails[0].Runs {
				runs = append(runs, r.Run)
			}
		}
		slices.SortFunc(runs, func(a, b stream.Run) int { return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.From, b.From)) })
		var done stream.Run
		for _, run := range runs {
			if run.Epoch == done.Epoch {
				run.From = max(run.From, done.To)
			}
			if run.From >= run.To {
				continue
			}
			if _, err := found.read(ctx, p, run, each); err != nil {
				return fmt.Errorf("partition %d: %w", p.Index, err)
			}
			done = run
		}
	}
	return nil
}
