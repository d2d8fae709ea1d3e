package salvage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/tails"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// listTimeout is how long a broker has to list its tails.
const listTimeout = 3 * time.Second

// kept is a tail, and the broker that has it.
type kept struct {
	stream.Tail
	broker regions.Broker
	as     *trust.Identity
}

// shelves is what some brokers said of their tails.
type shelves struct {
	tails    map[stream.Partition][]kept
	answered map[stream.BrokerID]bool
	// problems names the brokers that did not answer, and the descriptions that cannot be read.
	problems []string
}

func listTails(ctx context.Context, as *trust.Identity, brokers []regions.Broker) shelves {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	listings, errs := make([]tails.Listing, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, b := range brokers {
		asking.Go(func() { errs[i] = serve.Ask(ctx, as, b.HTTP, tails.ListPath, nil, &listings[i]) })
	}
	asking.Wait()
	s := shelves{tails: make(map[stream.Partition][]kept), answered: make(map[stream.BrokerID]bool)}
	for i, b := range brokers {
		if errs[i] != nil {
			s.problems = append(s.problems, b.Name+" does not answer, so its tails are unknown")
			continue
		}
		// A description that cannot be read may be that of a better tail.
		s.answered[stream.BrokerID(b.ID)] = len(listings[i].Unreadable) == 0
		for _, problem := range listings[i].Unreadable {
			s.problems = append(s.problems, b.Name+" cannot read "+problem)
		}
		for _, t := range listings[i].Tails {
			s.tails[t.Partition()] = append(s.tails[t.Partition()], kept{t, b, as})
		}
	}
	return s
}

// shelved is a batch of a tail. Only its offsets from one up to another are being read.
type shelved struct {
	batch.Header
	bytes    []byte
	from, to stream.Offset
	in       *kept
}

// read calls each for those of a run's records that any tail holds, once and in order, whatever the
// outcome of their transactions. It counts the offsets that no tail holds.
func (s shelves) read(ctx context.Context, p stream.Partition, run stream.Run, each func(stranded.Record) error) (missing int64, err error) {
	var ends outcomes
	var known stream.Offset
	return s.batches(ctx, p, run, func(b shelved) (err error) {
		if b.EndsTransaction() {
			return nil
		}
		sender, outcome := stranded.Producer{ID: b.ProducerID, Epoch: b.ProducerEpoch}, stranded.Outcome("")
		if b.Transactional() {
			if b.from >= known {
				if ends, known, err = s.outcomesOf(ctx, p, stream.Run{Epoch: run.Epoch, From: b.from, To: run.To}); err != nil {
					return err
				}
			}
			outcome = ends.of(b.Header)
		}
		// After a gap, a copier gives the same sequences to other records, and so may a transactional
		// producer. One whose transaction has ended sends nothing of it again.
		if stranded.IsOwn(sender.ID) || outcome == stranded.Committed || outcome == stranded.Aborted {
			sender.ID = -1
		}
		return batch.Records(b.bytes, func(r batch.Record) error {
			if r.Offset < b.from || r.Offset >= b.to {
				return nil
			}
			return each(stranded.Record{
				Record: r, Topic: b.in.Topic, Index: b.in.Index, Epoch: b.Epoch, Region: b.in.Region, Outcome: outcome,
				Sender: sender, Sequence: advance(b.BaseSequence, int32(r.Offset-b.Base)),
			})
		})
	})
}

// batches is read for whole batches. Where one tail fails, it goes on with another.
func (s shelves) batches(ctx context.Context, p stream.Partition, run stream.Run, each func(shelved) error) (missing int64, err error) {
	type piece struct {
		stream.Run
		in kept
	}
	var pieces []piece
	for _, t := range s.tails[p] {
		for _, r := range t.Runs {
			if r.Overlaps(run) {
				pieces = append(pieces, piece{r.Run, t})
			}
		}
	}
	slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(b.To, a.To)) })

	// Every record below reached is in some tail, so one that is left unread there is a failure.
	next, reached := run.From, run.From
	var failure, refusal error
	for _, piece := range pieces {
		if piece.From > next && next < reached {
			break
		} else if piece.From > next {
			missing, next = missing+int64(piece.From-next), piece.From
		}
		part := stream.Run{Epoch: run.Epoch, From: next, To: min(piece.To, run.To)}
		if reached = max(reached, part.To); part.From >= part.To {
			continue
		}
		err := piece.in.read(ctx, part, func(h batch.Header, b []byte) error {
			one := shelved{h, b, next, min(h.End(), part.To), &piece.in}
			refusal, next = each(one), one.to
			return refusal
		})
		if refusal != nil {
			return 0, refusal
		} else if err != nil {
			failure = fmt.Errorf("%s: %w", piece.in.broker.Name, err)
		}
	}
	if next < reached {
		return 0, failure
	}
	return missing + int64(run.To-next), nil
}

func (t kept) read(ctx context.Context, run stream.Run, each func(batch.Header, []byte) error) error {
	// A broker that stalls is given up. The time that each takes is not the broker's.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(patience, cancel)
	defer stalled.Stop()
	return tails.Fetch(ctx, t.as, t.broker.HTTP, t.Tail, run, func(h batch.Header, b []byte) error {
		stalled.Stop()
		defer stalled.Reset(patience)
		return each(h, b)
	})
}

// offloaded reports whether some of a range is in an object store, and not on a broker's disk.
func (s shelves) offloaded(p stream.Partition, run stream.Run) bool {
	return slices.ContainsFunc(s.tails[p], func(t kept) bool {
		return slices.ContainsFunc(t.Runs, func(r stream.TailRun) bool { return r.Offloaded && r.Overlaps(run) })
	})
}

func errMissing(offsets int64) error {
	return fmt.Errorf("%d offsets are in no tail of a broker that answers; start the broker that has them, or see holdfast runbook salvage", offsets)
}
