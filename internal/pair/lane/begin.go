package lane

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

// origins is what decides where a partition's copy begins, in a new term or with a new topic.
type origins struct {
	partition kafka.Partition
	note      ledger.Topic
	// own is the target's head, and theirs is the source's, from when that was the target. Either may be nil.
	own, theirs *ledger.Copy
	sourceStart stream.Offset
	target      offsetmap.Span
	// forgotten means that the target's topic is the copy of one that the source has deleted.
	forgotten bool
	// at is the target's leader, and fork where its log leaves the one that theirs was copied from.
	at   kafka.Address
	fork *stream.Offset
	err  error
}

var errUnsealed = errors.New("its promotion is not finished; run that command again, or start a worker for the other direction")

// begin is the head to go on with. Its series is 0 if the map is new.
func (o origins) begin() (ledger.Copy, error) {
	last := o.own
	if last != nil && last.Series == 0 {
		last = nil
	}
	if t := o.theirs; o.flips() {
		if !t.Sealed {
			return ledger.Copy{}, errUnsealed
		}
		if o.fork != nil {
			t = cutAt(*t, *o.fork)
		}
		last = flip(o.partition, t)
	}
	fresh := ledger.Copy{Head: ledger.Head{
		Partition: o.partition, Source: o.note.Source, SourceID: o.note.SourceID, TargetID: o.note.TargetID, Term: o.note.Term,
		Done: offsetmap.Position{Source: o.sourceStart, Target: o.target.From}, Epoch: stream.NoEpoch, SourceEnd: o.sourceStart,
	}}
	sameTarget := last != nil && last.TargetID == o.note.TargetID
	switch {
	case sameTarget && last.SourceID == o.note.SourceID:
		c := *last
		c.Term, c.Sealed, c.Returning = o.note.Term, false, c.Returning || c.Sealed
		return c, nil
	case last == nil && o.own == nil && o.note.Term > 1 && !o.forgotten && o.target.To > 0:
		// Nothing was copied while this cluster was active, so all that it ever had is stranded.
		fresh.Returning, fresh.Done.Target = true, 0
		return fresh, nil
	case o.target.Len() == 0:
		return fresh, nil
	case sameTarget && last.Series != 0:
		return withFault(*last, recreated(o.partition)), nil
	case sameTarget:
		return withFault(fresh, recreated(o.partition)), nil
	}
	return withFault(fresh, occupied(o.partition, o.target)), nil
}

func withFault(c ledger.Copy, f ledger.Fault) ledger.Copy {
	f.Since = time.Now()
	c.Fault = &f
	return c
}

// flip turns the sealed head of the other direction into this one's.
func flip(p kafka.Partition, theirs *ledger.Copy) *ledger.Copy {
	m := theirs.Map().Flipped()
	c := ledger.Copy{Stored: m.Chunks, Head: ledger.Head{
		Partition: p, Source: theirs.Topic, SourceID: theirs.TargetID, TargetID: theirs.SourceID, Term: theirs.Term,
		Done: m.End, Epoch: stream.NoEpoch, SourceEnd: m.End.Source, Returning: true,
		SourceTails: theirs.TargetTails, TargetTails: theirs.SourceTails,
	}}
	if f := theirs.Fault; f != nil && (f.Cause == ledger.Diverged || f.Cause == ledger.Shrunk) {
		c = withFault(c, unequal(p, m.End.Target))
		if len(c.Stored) == 0 {
			// With no map, a head that has a fault would pass for one that was never begun.
			c.Series = theirs.Series
		}
	}
	return &c
}

// gather fills in what the clusters know.
func gather(ctx context.Context, pair ledger.Pair, all []origins) {
	var sources, targets []kafka.Partition
	promoted := false
	for _, o := range all {
		sources, targets = append(sources, kafka.Partition{Topic: o.note.Source, Index: o.partition.Index}), append(targets, o.partition)
		promoted = promoted || o.note.Term > 1
	}
	var unsynced error
	if promoted {
		if unsynced = pair.Source.Sync(ctx); errors.Is(unsynced, ledger.ErrNoLedger) {
			unsynced = nil
		}
	}
	sourceStarts := pair.Source.Offsets(ctx, kafka.Start, sources...)
	starts, ends := pair.Target.Offsets(ctx, kafka.Start, targets...), pair.Target.Offsets(ctx, kafka.End, targets...)
	for i := range all {
		o := &all[i]
		if o.note.Term > 1 {
			o.theirs, o.err = pair.Source.Copy(sources[i])
			since, err := ledger.Forgotten.Get(pair.Target, o.note.TargetID.String())
			o.forgotten, o.err = since != nil, cmp.Or(unsynced, o.err, err)
		}
		sourceStart, start, end := sourceStarts[sources[i]], starts[o.partition], ends[o.partition]
		o.sourceStart, o.target = sourceStart.Offset, offsetmap.Span{From: start.Offset, To: end.Offset}
		if o.err = cmp.Or(o.err, sourceStart.Err, start.Err, end.Err); o.err == nil {
			o.fork, o.err = o.findFork(ctx, pair.Target.Cluster)
		}
	}
}

// startBeginning finds the heads of the partitions that have none for their note.
func (l *lane) startBeginning() {
	var all []origins
	var whose []*partition
	for _, p := range l.order {
		if p.note == nil || p.begun() || p.sending || p.looking || !p.mayTry(l) {
			continue
		}
		if p.has(ledger.Reseeding) && p.TargetID == p.note.TargetID && p.Term == p.note.Term {
			continue
		}
		// What an earlier plan wrote is settled first, unless that topic is gone.
		if p.TargetID == p.note.TargetID && (p.unfenced || p.doubt) {
			l.restartIf(p.doubt, "a batch is in doubt in a topic that has changed")
			continue
		}
		o := origins{partition: p.Partition, note: *p.note, at: p.target.Address}
		if p.Series != 0 || p.has(ledger.Occupied, ledger.Recreated) {
			o.own = p.current()
		}
		all, whose = append(all, o), append(whose, p)
	}
	l.beginning = len(all) > 0
	if l.beginning {
		l.spawn(func(ctx context.Context) func() {
			gather(ctx, l.Pair, all)
			return func() {
				l.beginning = false
				for i, p := range whose {
					l.began(p, all[i])
				}
			}
		})
	}
}

func (l *lane) began(p *partition, o origins) {
	if p.note == nil || p.note.Term != o.note.Term || p.note.SourceID != o.note.SourceID || p.note.TargetID != o.note.TargetID {
		return
	}
	c, err := o.begin()
	if err = cmp.Or(o.err, err); err != nil {
		p.fail(l, err, unreadable(p.Done.Source, err))
		return
	}
	if c.Fault != nil && p.has(c.Fault.Cause) && c.Series == p.Series && c.TargetID == p.TargetID {
		p.trip()
		return
	}
	// A partition's sequence goes on for as long as this writer has the same log.
	c.Plan, c.Writer, c.Sequence = nil, l.pen.Writer.Producer, 0
	if p.Writer == c.Writer && p.TargetID == c.TargetID {
		c.Sequence = p.Sequence
	}
	// Answers that are on their way go to the old one.
	next := &partition{progress: replace(p.current(), c), note: p.note, source: p.source, target: p.target, mustLook: true}
	next.unstored = next.unstored || (p.unstored && next.Series == p.Series)
	if next.rewind(); next.has(ledger.Occupied, ledger.Recreated) && !next.begun() {
		next.trip()
	} else {
		next.mend(ledger.Occupied, ledger.Recreated, ledger.Reseeding)
	}
	l.put(next)
}
