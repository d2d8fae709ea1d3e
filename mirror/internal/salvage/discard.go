package salvage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
)

// Discardable reports whether a person may give a range up. One that has been copied needs no help.
func (r Range) Discardable() bool { return discardable(r.Stranded) }

func discardable(s decide.Stranded) bool {
	return s.State == decide.SalvageHeld || s.State == decide.SalvageFound || s.Note != ""
}

// Discard gives up ranges that a report listed, so that brokers delete their tails. It passes over any
// that has come further since, and returns the others.
func (g Group) Discard(ctx context.Context, planned []Range, by Operator) (discarded []Range, err error) {
	// Each write holds its own entry, so nothing is given up unrecorded.
	for some := range slices.Chunk(planned, discardsPerWrite) {
		var chosen []Range
		err := g.update(ctx, func(v *metadata.View) (decide.Write, bool) {
			var w decide.Write
			var records int64
			chosen = nil
			for _, r := range some {
				s, exists := v.Get(r.Key()).Value.(decide.Stranded)
				if exists && discardable(s) {
					s.State, s.Note = decide.SalvageDiscarded, ""
					w.Guards = append(w.Guards, v.Same(s.Key()))
					w.Changes = append(w.Changes, decide.Change{Key: s.Key(), Value: s})
					records += s.Records()
				}
				if r.Stranded = s; s.State == decide.SalvageDiscarded {
					chosen = append(chosen, r)
				}
			}
			detail := fmt.Sprintf("gave up %d: topic %q", records, some[0].Topic)
			return decide.Recorded(v.View, w, by.entry(ActionDiscard, decide.Done, detail)), records > 0
		})
		if err != nil {
			return discarded, errors.Join(errors.New("some ranges may have been discarded"), err)
		}
		discarded = append(discarded, chosen...)
	}
	return discarded, nil
}

// discardsPerWrite leaves room under etcd's limit of operations in a transaction.
const discardsPerWrite = 48
