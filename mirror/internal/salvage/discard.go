package salvage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/metadata"
)

// givenUp is the state of a range that has been discarded. One that was held for its undecided records
// loses only those.
func givenUp(s decide.Stranded) decide.SalvageState {
	if s.HoldsUndecided() {
		return decide.SalvageProtected
	}
	return decide.SalvageDiscarded
}

// Discard gives up ranges that a report listed, so that brokers delete their tails. It passes over any
// that has come further since, and returns the others, each with the count of what it lost.
func (g Group) Discard(ctx context.Context, planned []stranded.Range, by stranded.Operator) (discarded []stranded.Range, err error) {
	for some := range slices.Chunk(planned, discardsPerWrite) {
		chosen, err := g.discard(ctx, some, by)
		if err != nil {
			return discarded, errors.Join(errors.New("some ranges may have been discarded"), err)
		}
		discarded = append(discarded, chosen...)
	}
	return discarded, nil
}

// discard makes one write. It holds its own entry, so nothing is given up unrecorded.
func (g Group) discard(ctx context.Context, some []stranded.Range, by stranded.Operator) (chosen []stranded.Range, err error) {
	if g.Store.Relayed() {
		err = g.Store.Request(ctx, discardPath, discardRequest{some, by.Why}, &chosen)
		return chosen, err
	}
	err = g.update(ctx, func(v *metadata.View) (decide.Write, bool) {
		var w decide.Write
		var records int64
		chosen = nil
		for _, r := range some {
			s, exists := v.Get(r.Key()).Value.(decide.Stranded)
			if exists && stranded.Discardable(s) {
				records += s.AtStake()
				s.State, s.Note = givenUp(s), ""
				w.Guards = append(w.Guards, v.Same(s.Key()))
				w.Changes = append(w.Changes, decide.Change{Key: s.Key(), Value: s})
			}
			if s.State == givenUp(r.Stranded) {
				r.Stranded, r.Count = s, r.AtStake()
				chosen = append(chosen, r)
			}
		}
		detail := fmt.Sprintf("gave up %d: topic %q", records, some[0].Topic)
		return decide.Recorded(v.View, w, by.Entry(stranded.ActionDiscard, decide.Done, detail)), len(w.Changes) > 0
	})
	return chosen, err
}

// discardsPerWrite leaves room under etcd's limit of operations in a transaction.
const discardsPerWrite = 48
