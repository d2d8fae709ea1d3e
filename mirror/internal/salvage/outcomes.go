package salvage

import (
	"context"
	"errors"
	"sort"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
)

// outcomes holds, by producer and in order, the transactions of a run that did not commit.
type outcomes map[int64][]ending

type ending struct {
	first, last stream.Offset
	outcome     stranded.Outcome
}

// of is the outcome of a transaction's batch in the run.
func (o outcomes) of(h batch.Header) stranded.Outcome {
	ends := o[h.ProducerID]
	if i := sort.Search(len(ends), func(i int) bool { return ends[i].last >= h.Base }); i < len(ends) && ends[i].first <= h.Base {
		return ends[i].outcome
	}
	return stranded.Committed
}

// outcomesOf reads a run, and what follows it for as long as one of its transactions is open. It
// knows nothing of batches beyond the first offset that no tail holds, and says where that is.
func (s shelves) outcomesOf(ctx context.Context, p stream.Partition, run stream.Run) (found outcomes, end stream.Offset, err error) {
	found, end = make(outcomes), run.From
	open := make(map[int64]stream.Offset)
	visit := func(b shelved) error {
		first, isOpen := open[b.ProducerID]
		switch {
		case b.from != end || b.Base >= run.To && len(open) == 0:
			return errEnough // The marker may be among the offsets that are missing.
		case b.EndsTransaction() && isOpen:
			if delete(open, b.ProducerID); !b.Ending.Commit {
				found[b.ProducerID] = append(found[b.ProducerID], ending{first, b.Base, stranded.Aborted})
			}
		case b.Transactional() && !b.EndsTransaction() && !isOpen && b.Base < run.To:
			open[b.ProducerID] = b.Base
		}
		end = b.to
		return nil
	}
	for part, more := run, true; more; part, more = s.after(p, part) {
		if _, err = s.batches(ctx, p, part, visit); err != nil || end < part.To || len(open) == 0 {
			break
		}
	}
	for producer, first := range open {
		found[producer] = append(found[producer], ending{first, end, stranded.Undecided})
	}
	if errors.Is(err, errEnough) {
		err = nil
	}
	return found, end, err
}

// after finds how the log went on from a run. Where a later epoch begins, what the run's own has
// beyond that was cut.
func (s shelves) after(p stream.Partition, run stream.Run) (next stream.Run, ok bool) {
	for _, t := range s.tails[p] {
		for _, r := range t.Runs {
			follows := r.Holds(run.Epoch, run.To) || r.Epoch > run.Epoch && r.From == run.To
			if follows && (!ok || r.Epoch > next.Epoch || r.Epoch == next.Epoch && r.To > next.To) {
				next, ok = stream.Run{Epoch: r.Epoch, From: run.To, To: r.To}, true
			}
		}
	}
	return next, ok
}
