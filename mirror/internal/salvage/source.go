package salvage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/tails"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// listTimeout is how long a broker has to list its tails.
const listTimeout = 3 * time.Second

// kept is a tail, and the broker that has it.
type kept struct {
	stream.Tail
	broker regions.Broker
}

// shelves is what some brokers said of their tails.
type shelves struct {
	tails    map[stream.Partition][]kept
	answered map[stream.BrokerID]bool
	// problems names the brokers that did not answer, and the descriptions that cannot be read.
	problems []string
}

func listTails(ctx context.Context, brokers []regions.Broker) shelves {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	listings, errs := make([]tails.Listing, len(brokers)), make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, b := range brokers {
		asking.Go(func() { errs[i] = serve.Ask(ctx, b.HTTP, tails.ListPath, nil, &listings[i]) })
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
			s.tails[t.Partition()] = append(s.tails[t.Partition()], kept{t, b})
		}
	}
	return s
}

// read calls each for those of a run's records that any tail holds, once and in order, and counts the
// others. Where one tail fails, it goes on with another.
func (s shelves) read(ctx context.Context, p stream.Partition, run stream.Run, each func(Record) error) (missing int64, err error) {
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
		err := piece.in.read(ctx, part, func(r Record) error {
			refusal, next = each(r), r.Offset+1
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

func (t kept) read(ctx context.Context, run stream.Run, each func(Record) error) error {
	// A broker that stalls is given up. The time that each takes is not the broker's.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(patience, cancel)
	defer stalled.Stop()
	return tails.Fetch(ctx, t.broker.HTTP, t.Tail, run, func(h batch.Header, b []byte) error {
		stalled.Stop()
		defer stalled.Reset(patience)
		sender := producer{h.ProducerID, h.ProducerEpoch}
		if isOwn(sender.id) {
			sender.id = -1 // After a gap, a ledger gives the same sequences to other records.
		}
		return batch.Records(b, func(r batch.Record) error {
			if r.Offset < run.From || r.Offset >= run.To {
				return nil
			}
			return each(Record{
				Record: r, Topic: t.Topic, Index: t.Index, Epoch: h.Epoch, Region: t.Region,
				sender: sender, sequence: advance(h.BaseSequence, int32(r.Offset-h.Base)),
			})
		})
	})
}

func errMissing(records int64) error {
	return fmt.Errorf("%d records are in no tail of a broker that answers; start the broker that has them, or see holdfast runbook salvage", records)
}

// readRange calls each for all of a range's records: from its copies once it has them, for its tails
// then go. Those leave out what was resent.
func (g Group) readRange(ctx context.Context, v *metadata.View, from shelves, s decide.Stranded, each func(Record) error) error {
	salvaged := v.TopicByID(s.SalvagedID)
	if s.Copies == nil || salvaged == nil {
		missing, err := from.read(ctx, s.Partition(), s.Run, each)
		switch {
		case err != nil || missing == 0:
			return err
		case s.State == decide.SalvageProtected:
			return fmt.Errorf("the only copies were in %s, which has been deleted", s.Salvaged)
		}
		return errMissing(missing)
	}
	log := g.partition(v, salvaged, s.Index)
	defer log.close()
	left := s.Copies.Records
	err := log.scan(ctx, new(s.Copies.From), func(h batch.Header, b []byte) error {
		if left == 0 {
			return errEnough
		} else if !isOwn(h.ProducerID) {
			return nil
		}
		return batch.Records(b, func(c batch.Record) error {
			if r, ok := originOf(c); ok && s.Holds(r.Epoch, r.Offset) {
				left--
				return each(r)
			}
			return nil
		})
	})
	if err == nil && left > 0 {
		err = fmt.Errorf("%s lacks %d of the copies, which a later promotion has stranded; see holdfast salvage list", log, left)
	}
	return err
}
