package salvage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
)

func (p Pair) rangeOf(s ledger.Salvage) stranded.Range {
	r := stranded.Range{Topic: s.Topic, Complete: true, Count: s.Len(), Stranded: decide.Stranded{
		TopicID: s.TopicID, Index: s.Index, Run: stream.Run{Epoch: stream.NoEpoch, From: s.From, To: s.To}, Term: s.Term, GapTo: s.To,
		Region: p.tail(s.Stranded).in.Name, Whole: true, FoundAt: s.FoundAt, State: s.State(),
		Salvaged: s.Done.Topic, SalvagedID: s.Done.TopicID, Readers: s.Readers, Replayed: s.Verdict.Replayed,
	}, Pair: &stranded.PairRange{
		Lost: s.Done.Lost, Compacted: s.Done.Compacted, Unmirrored: s.Done.Unmirrored,
		LastingKeys: s.Done.Keys, StaleKeys: s.Done.StaleKeys, Trouble: s.Trouble(),
	}}
	if s.Done.Cluster != "" {
		r.Pair.SalvagedIn = p.From(s.Done.Cluster).Source.Name
	}
	if s.Done.Next >= s.To {
		r.Count, r.Vacant = s.Done.Records, s.Len()-s.Done.Records
		r.Copies = &decide.Copies{Term: s.Done.Term, Records: s.Done.Records, From: s.Done.At.From, To: s.Done.At.To, Abridged: true, Aborted: s.Done.Aborted}
	}
	switch {
	case r.State == decide.SalvageDiscarded:
	case s.Noted:
		r.Note = s.Done.Note
	default:
		r.Note = "waits for a mirror worker"
	}
	return r
}

// Report lists the selected ranges. For one topic it also names the keys that last in them.
func (p Pair) Report(ctx context.Context, sel stranded.Selection) stranded.Report {
	report := stranded.Report{Ranges: []stranded.Range{}, Tails: []stranded.Tail{}, Unknown: p.unknown()}
	all, err := p.Ranges(ctx, sel)
	if err != nil {
		report.Unknown = append(report.Unknown, err.Error())
	}
	for _, s := range all {
		r := p.rangeOf(s)
		if sel.Topic != "" && s.Done.Keys > 0 && len(p.Down) == 0 {
			if keys, err := p.lastingKeys(ctx, s); err != nil {
				report.Unknown = append(report.Unknown, stranded.RangeError(r.Stranded, err).Error())
			} else {
				r.Pair.Keys = keys.named()
				r.Pair.LastingKeys, r.Pair.StaleKeys = keys.count()
			}
		}
		report.Ranges = append(report.Ranges, r)
	}
	return report
}

// unknown says why there may be more ranges than the ledgers tell of.
func (p Pair) unknown() []string {
	reasons := []string{}
	for _, way := range []ledger.Pair{p.Pair, p.Reversed()} {
		if err := p.Down[way.Target.Self]; err != nil {
			reasons = append(reasons, fmt.Sprintf("%s does not answer, and its tails are known only to it: %v", way.Target.Name, err))
			continue
		}
		// The other cluster's heads are of the direction that a promotion has ended.
		ended, err := way.Source.Heads()
		unturned, foreign := 0, 0
		for _, h := range ended {
			seat := p.Reign.Seat(way.Source.Self, h.Topic)
			if forgotten, _ := ledger.Forgotten.Get(way.Target, h.SourceID.String()); seat.Active != way.Source.Self || h.Series == 0 || forgotten != nil {
				continue
			}
			c, _ := way.Target.Copy(kafka.Partition{Topic: h.Source, Index: h.Index}) // Heads fails alike.
			if c == nil || c.Term < seat.Term || c.Returning {
				unturned++
			}
		}
		own, ownErr := way.Target.Heads()
		for _, h := range own {
			if h.Fault != nil && (h.Fault.Cause == ledger.Foreign || h.Fault.Cause == ledger.Diverged) && !h.Sealed {
				foreign++
			}
		}
		if unturned > 0 {
			reasons = append(reasons, fmt.Sprintf("no worker has looked at %d partitions of %s since it was active", unturned, way.Target.Name))
		}
		if foreign > 0 {
			reasons = append(reasons, fmt.Sprintf("%d partitions of %s have records of their own, which wait for holdfast mirror accept", foreign, way.Target.Name))
		}
		if err = errors.Join(err, ownErr); err != nil {
			reasons = append(reasons, err.Error())
		}
	}
	return reasons
}

// readable lists the selected ranges that have not been discarded, and fails if there are none.
func (p Pair) readable(ctx context.Context, sel stranded.Selection) ([]ledger.Salvage, error) {
	ranges, err := p.known(ctx, sel)
	if err != nil {
		return nil, err
	}
	if ranges = slices.DeleteFunc(ranges, func(s ledger.Salvage) bool { return s.State() == decide.SalvageDiscarded }); len(ranges) == 0 {
		return nil, fmt.Errorf("the stranded records of %s have been discarded; see holdfast history", sel)
	}
	return ranges, nil
}

func (p Pair) known(ctx context.Context, sel stranded.Selection) ([]ledger.Salvage, error) {
	ranges, err := p.Ranges(ctx, sel)
	if err == nil && len(ranges) == 0 {
		err = errors.Join(fmt.Errorf("no stranded records of %s are known; see holdfast salvage list", sel), p.Down[p.Source.Self], p.Down[p.Target.Self])
	}
	return ranges, err
}

// Export calls each for every committed record of the selected ranges, in order.
func (p Pair) Export(ctx context.Context, sel stranded.Selection, each func(stranded.Record) error) error {
	ranges, err := p.readable(ctx, sel)
	for _, s := range ranges {
		if err := p.readRange(ctx, s, each); err != nil {
			return stranded.RangeError(p.rangeOf(s).Stranded, err)
		}
	}
	return err
}

// ExportTails calls each for the committed records that the selected tails still hold, discarded or not.
func (p Pair) ExportTails(ctx context.Context, sel stranded.Selection, each func(stranded.Record) error) error {
	ranges, err := p.known(ctx, sel)
	for _, s := range ranges {
		if err := p.readTail(ctx, s.Stranded, &passage{next: s.From}, each); err != nil && !errors.Is(err, errGone) {
			return stranded.RangeError(p.rangeOf(s).Stranded, err)
		}
	}
	return err
}

// Discard ends the salvage of ranges that a report listed, and acknowledges their troubles. Their tails
// stay. It returns them as they are now, each with the count of the offsets that will not be copied.
func (p Pair) Discard(ctx context.Context, planned []stranded.Range, by stranded.Operator) (discarded []stranded.Range, err error) {
	all, err := p.Ranges(ctx, stranded.Selection{Topic: planned[0].Topic})
	if err != nil {
		return nil, err
	}
	var chosen []ledger.Salvage
	var offsets int64
	for _, r := range planned {
		i := slices.IndexFunc(all, func(s ledger.Salvage) bool { return s.TopicID == r.TopicID && s.Index == r.Index && s.From == r.From })
		if i < 0 {
			continue
		}
		s := all[i]
		s.Verdict.Discarded = r.To
		now := p.rangeOf(s)
		now.Count = now.AtStake()
		chosen, discarded, offsets = append(chosen, s), append(discarded, now), offsets+now.Count
	}
	return discarded, p.judge(ctx, chosen, by, stranded.ActionDiscard, fmt.Sprintf("gave up %d: topic %q", offsets, planned[0].Topic))
}

// judge stores the ranges' verdicts, each with its entry in the history, in every cluster that answers.
func (p Pair) judge(ctx context.Context, ranges []ledger.Salvage, by stranded.Operator, action, detail string) error {
	var records []ledger.Record
	for _, s := range ranges {
		records = append(records, ledger.Verdicts.Put(s.Name(), s.Verdict))
	}
	return p.Record(ctx, by, action, decide.Done, detail, records...)
}

// Record adds to the history, and writes records of the Control page with that, in each cluster that has a
// ledger and answers. It fails if none takes them.
func (p Pair) Record(ctx context.Context, by stranded.Operator, action string, outcome decide.Outcome, detail string, with ...ledger.Record) error {
	e := ledger.Entry{Entry: by.Entry(action, outcome, detail)}
	e.Term = p.Reign.Term()
	var failures []error
	for _, way := range []ledger.Pair{p.Pair, p.Reversed()} {
		err := p.Down[way.Target.Self]
		if err == nil {
			e, err = move.Record(ctx, way, e, with...)
		}
		failures = append(failures, err)
	}
	if slices.Contains(failures, nil) {
		return nil
	}
	return fmt.Errorf("write the history: %w", errors.Join(failures...))
}
