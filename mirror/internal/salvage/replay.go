package salvage

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// PlanReplay reads all that a replay would, and writes nothing.
func (g Group) PlanReplay(ctx context.Context, sel stranded.Selection) (stranded.Replay, error) {
	return g.replay(ctx, g.Store.View(), sel, false)
}

// Replay puts the records back at the end of their partitions, and tells the history before and after.
// It may be repeated at any time, and run by several at once.
func (g Group) Replay(ctx context.Context, sel stranded.Selection, by stranded.Operator) (stranded.Replay, error) {
	v := g.Store.View()
	if _, err := selectReadable(sel, v); err != nil {
		return stranded.Replay{}, err
	}
	n := replayNote{Topic: sel.Topic, Partition: sel.Partition, Term: sel.Term, Reason: by.Why, During: v.Term()}
	if err := g.note(ctx, by.Who, n); err != nil {
		return stranded.Replay{}, err
	}
	done, err := g.replay(ctx, v, sel, true)
	if err != nil {
		return stranded.Replay{}, fmt.Errorf("%w; some records may be back, and the same command adds only the rest", err)
	}
	for n.Ranges = range slices.Chunk(done.Ranges, rangesPerRequest) {
		if err := g.note(ctx, by.Who, n); err != nil {
			return done, fmt.Errorf("the records are back, but that is not recorded: %w", err)
		}
	}
	n.Ranges, n.Total = nil, &done.Tally
	return done, g.note(ctx, by.Who, n)
}

func (g Group) replay(ctx context.Context, v *metadata.View, sel stranded.Selection, write bool) (stranded.Replay, error) {
	ranges, err := selectReadable(sel, v)
	if err != nil {
		return stranded.Replay{}, err
	}
	topic := v.TopicByID(ranges[0].TopicID)
	if topic.Name == stream.OffsetsTopic {
		return stranded.Replay{}, fmt.Errorf("%s cannot be replayed, for that would move groups to old positions; use holdfast offsets reset", topic.Name)
	}
	if topic.Name == stream.TransactionsTopic {
		return stranded.Replay{}, fmt.Errorf("%s cannot be replayed, for its transactions have been ended since; see holdfast history", topic.Name)
	}
	all := stranded.Replay{Topic: topic.Name, Compacted: topic.Cleaning().Compact}
	found := g.tailsFor(ctx, v, ranges)
	for len(ranges) > 0 {
		n := 1
		for n < len(ranges) && ranges[n].Index == ranges[0].Index && ranges[n].Term == ranges[0].Term {
			n++
		}
		tallies, err := g.replayGap(ctx, v, found, ranges[:n], all.Compacted, write)
		if err != nil {
			return stranded.Replay{}, err
		}
		for _, t := range tallies {
			all.Tally, all.Cleaned = all.Plus(t.Tally), all.Cleaned || t.Cleaned
		}
		all.Ranges, ranges = append(all.Ranges, tallies...), ranges[n:]
	}
	return all, nil
}

// replayGap replays what one promotion stranded of one partition.
func (g Group) replayGap(ctx context.Context, v *metadata.View, from shelves, ranges []decide.Stranded, compacted, write bool) ([]stranded.RangeTally, error) {
	first, topic := ranges[0], v.TopicByID(ranges[0].TopicID)
	resends, keys := newResends(), stranded.NewNewestByKey()
	for _, s := range ranges {
		err := g.readRange(ctx, v, from, s, func(r stranded.Record) error {
			if resends.expect(r); compacted {
				return keys.Expect(r)
			}
			return nil
		})
		if err != nil {
			return nil, stranded.RangeError(s, err)
		}
	}
	l := copier{
		log: g.partition(v, topic, first.Index), origin: topic.Name,
		// Each gap has its own producer, whose batches all follow it.
		producer: producerFor(fmt.Sprint("replay ", first.Term), first.Partition()),
		next:     afterGap(slices.MinFunc(ranges, func(a, b decide.Stranded) int { return cmp.Compare(a.GapTo, b.GapTo) })),
		wanted:   func(r stranded.Record) bool { return !resends.has(r) && !keys.Outdate(r) },
		onBatch: func(h batch.Header, b []byte) error {
			resends.observe(h)
			return keys.Observe(h, b)
		},
	}
	defer l.log.close()
	if err := l.catchUp(ctx); err != nil {
		return nil, err
	}
	var tallies []stranded.RangeTally
	for _, s := range ranges {
		t, err := g.replayRange(ctx, v, from, s, &l, resends, write)
		if err != nil {
			return nil, stranded.RangeError(s, err)
		}
		tallies = append(tallies, t)
	}
	return tallies, nil
}

func (g Group) replayRange(ctx context.Context, v *metadata.View, from shelves, s decide.Stranded, l *copier, resends *resends, write bool) (stranded.RangeTally, error) {
	t := stranded.RangeTally{Partition: s.Index, Run: s.Run, Cleaned: l.log.cleaned}
	if inCopies(v, s) {
		t.Resent, t.Uncommitted = s.Copies.Resent, s.Copies.Aborted+s.Copies.Undecided
	}
	// The log may no longer show all that a finished replay wrote, so its record stands.
	if t.Cleaned && s.Replayed != nil {
		if t.Back, t.HeldBack = s.Replayed.Records, s.Replayed.HeldBack; s.Copies != nil {
			t.Uncommitted = s.Copies.Aborted + s.Copies.Undecided
			t.Resent = s.Records() - t.Back - t.HeldBack - t.Uncommitted
		}
		return t, nil
	}
	var queued int64
	before := l.mapOf(s.Run).Records
	err := g.readRange(ctx, v, from, s, func(r stranded.Record) error {
		switch {
		case l.has(r):
			t.Back++
		case resends.has(r):
			t.Resent++
		case r.Uncommitted():
			t.Uncommitted++
		case !l.wanted(r):
			t.HeldBack++
		case write:
			queued++
			return l.add(ctx, r)
		default:
			t.Write++
		}
		return nil
	})
	if err == nil {
		err = l.flush(ctx)
	}
	if err = cmp.Or(err, l.tooLarge); err != nil || !write {
		return t, err
	}
	// Another replay may have written some meanwhile, and one that was queued may have been overtaken.
	if t.Write = min(l.mapOf(s.Run).Records-before, queued); l.log.topic.Cleaning().Compact {
		t.HeldBack += queued - t.Write
	} else {
		t.Resent += queued - t.Write
	}
	return t, nil
}
