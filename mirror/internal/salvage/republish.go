package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

var (
	errWaiting = errors.New("waiting")
	errResting = errors.New("the last attempt failed a moment ago")
)

// uncopied reports whether a range's copies have to be made, or looked at again: a promotion may have
// stranded them before they were protected.
func uncopied(v *metadata.View, s decide.Stranded) bool {
	return s.State == decide.SalvageFound ||
		(s.State == decide.SalvageCopied && (s.Copies.Term != v.Term() || v.TopicByID(s.SalvagedID) == nil))
}

// attempt is what a worker keeps between its tries at one range in one term. It only saves work.
type attempt struct {
	resends *resends
	// scanned is how far the partition has been searched for them.
	scanned stream.Offset

	failures int
	retryAt  time.Time
}

// afterGap is where to begin reading for all that was written since a range was stranded.
func afterGap(s decide.Stranded) stream.Offset { return s.GapTo - 1 }

// republish copies a range to its salvaged topic, and records where the copies are.
func (g Group) republish(ctx context.Context, v *metadata.View, from shelves, s decide.Stranded, a *attempt) error {
	original := v.TopicByID(s.TopicID)
	resends, err := g.findResends(ctx, v, from, s, a)
	if err != nil {
		return err
	}
	salvaged, err := g.chooseTopic(ctx, v, s)
	if err == nil {
		salvaged, err = g.widened(ctx, salvaged, original)
	}
	if err != nil {
		return err
	}
	if salvaged.Cleaning().Compact {
		return fmt.Errorf("%s is compacted, which would drop some of the copies: set its cleanup.policy to delete", salvaged.Name)
	}
	l := copier{
		log: g.partition(v, salvaged, s.Index), origin: original.Name, producer: producerFor("salvage", s.Partition()),
		wanted: func(r stranded.Record) bool { return !resends.has(r) },
		// What a producer sent twice may have been stranded twice.
		onCopy: func(r stranded.Record) {
			if !s.Holds(r.Epoch, r.Offset) {
				resends.note(r.Sender, sequences{r.Sequence, 1})
			}
		},
	}
	defer l.log.close()
	if err := l.catchUp(ctx); err != nil {
		return err
	}
	var records, resent, aborted, undecided int64
	unread, err := from.read(ctx, s.Partition(), s.Run, func(r stranded.Record) error {
		switch records++; {
		case l.has(r):
		case r.Outcome == stranded.Aborted:
			aborted++
		case resends.has(r):
			resent++
		case r.Outcome == stranded.Undecided:
			undecided++
		default:
			return l.add(ctx, r)
		}
		return nil
	})
	if err == nil {
		err = l.flush(ctx)
	}
	if err = cmp.Or(err, l.tooLarge); err != nil {
		return err
	}
	// What no tail holds may have been copied already.
	copies, vacant := l.mapOf(s.Run), s.Offsets()-unread-records
	left := s.Offsets() - vacant - copies.Records - aborted - undecided
	if left > resent {
		return errMissing(left - resent)
	}
	// Another worker may have copied a record before its producer sent it again.
	copies.Term, copies.Resent, copies.ResentTo = v.Term(), max(left, 0), resends.end
	copies.Aborted, copies.Undecided = aborted, undecided
	return g.amend(ctx, v.Term(), s, func(now *decide.Stranded) bool {
		unsettled := !now.Settled() && !now.HoldsUndecided() && now.SalvagedID == salvaged.ID
		now.State, now.Copies, now.Vacant, now.Note = decide.SalvageCopied, &copies, vacant, ""
		return unsettled
	})
}

// findResends searches the partition for the range's records until every producer has either gone past
// them, or has had its time to.
func (g Group) findResends(ctx context.Context, v *metadata.View, from shelves, s decide.Stranded, a *attempt) (*resends, error) {
	found := a.resends
	if found == nil {
		found, a.scanned = newResends(), afterGap(s)
		missing, err := from.read(ctx, s.Partition(), s.Run, func(r stranded.Record) error { found.expect(r); return nil })
		if err != nil {
			return nil, err
		} else if missing == 0 {
			a.resends = found
		}
	}
	deadline := v.Reign().PromotedAt.Add(g.Topology.Policy.Salvage.ResendWait)
	timeIsUp := time.Now().After(deadline)
	if len(found.awaited) == 0 {
		return found, nil
	}
	log := g.partition(v, v.TopicByID(s.TopicID), s.Index)
	defer log.close()
	err := log.scan(ctx, &a.scanned, func(h batch.Header, _ []byte) error {
		if found.observe(h); len(found.awaited) == 0 {
			return errEnough
		}
		return nil
	})
	if err == nil && len(found.awaited) > 0 && !timeIsUp {
		err = fmt.Errorf("%w until %s for producers that may send records again", errWaiting, deadline.UTC().Format(time.RFC3339))
	}
	return found, err
}

// chooseTopic returns the salvaged topic that the range's record names, so that all workers use one.
func (g Group) chooseTopic(ctx context.Context, v *metadata.View, s decide.Stranded) (*decide.Topic, error) {
	if t := v.TopicByID(s.SalvagedID); t != nil {
		return t, nil
	}
	t, err := g.salvagedTopic(ctx, v.TopicByID(s.TopicID))
	if err != nil {
		return nil, err
	}
	chosen := t.ID
	err = g.amend(ctx, v.Term(), s, func(now *decide.Stranded) bool {
		if now.SalvagedID != s.SalvagedID || now.Settled() || now.HoldsUndecided() {
			chosen = now.SalvagedID
			return false
		}
		now.State, now.Copies, now.Salvaged, now.SalvagedID, now.Note = decide.SalvageFound, nil, t.Name, t.ID, ""
		return true
	})
	if err == nil && chosen != t.ID {
		err = errors.New("the range was changed meanwhile")
	}
	return t, err
}
