package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
)

// PlanReplay reads all that a replay would, and writes nothing.
func (p Pair) PlanReplay(ctx context.Context, sel stranded.Selection) (stranded.Replay, error) {
	ranges, err := p.readable(ctx, sel)
	if err != nil {
		return stranded.Replay{}, err
	}
	return p.replay(ctx, ranges, false)
}

// Replay puts the records back at the end of the active cluster's partitions, and tells the history
// before and after. It may be repeated at any time. Of two at once in a partition, the earlier fails.
func (p Pair) Replay(ctx context.Context, sel stranded.Selection, by stranded.Operator) (stranded.Replay, error) {
	ranges, err := p.readable(ctx, sel)
	if err != nil {
		return stranded.Replay{}, err
	}
	if err := p.Record(ctx, by, stranded.ActionReplay, stranded.Begun, sel.String()); err != nil {
		return stranded.Replay{}, err
	}
	done, err := p.replay(ctx, ranges, true)
	if err != nil {
		return stranded.Replay{}, fmt.Errorf("%w; some records may be back, and the same command adds only the rest", err)
	}
	for i, t := range done.Ranges {
		if s := &ranges[i]; t.Write > 0 || s.Verdict.ReplayedTo < s.To {
			s.Verdict.ReplayedTo, s.Verdict.ReplayedIn = s.To, p.seat(p.home(s.Stranded)).Term
			s.Verdict.Replayed = &decide.Replayed{At: time.Now().UTC(), Records: t.Write + t.Back, HeldBack: t.HeldBack}
		}
	}
	if err := p.judge(ctx, ranges, by, stranded.ActionReplay, fmt.Sprintf("put back %d, held back %d, back already %d: %s", done.Write, done.HeldBack, done.Back, sel)); err != nil {
		return done, fmt.Errorf("the records are back, but that is not recorded: %w", err)
	}
	return done, nil
}

func (p Pair) replay(ctx context.Context, ranges []ledger.Salvage, write bool) (stranded.Replay, error) {
	home := p.home(ranges[0].Stranded)
	active := p.From(p.seat(home).Active).Source
	all := stranded.Replay{Topic: p.NameIn(active.Self, home), Twice: map[string]int64{}}
	if isSalvaged(home) {
		return all, fmt.Errorf("%s holds copies, and its own tails go back into it unasked; replay the topic that they are from", all.Topic)
	}
	if err := cmp.Or(p.Down[active.Self], p.writable(ctx, active, home)); err != nil {
		return all, err
	}
	// A partition that is missing stops the replay before its first record.
	places := make([]place, len(ranges))
	for i, s := range ranges {
		var err error
		if p.home(s.Stranded) != home {
			return all, fmt.Errorf("%s is the name of two topics, one in each cluster; choose one's ranges with --partition and --term", all.Topic)
		}
		if places[i], err = locate(ctx, active, kafka.Partition{Topic: all.Topic, Index: s.Index}); errors.Is(err, errGone) {
			return all, fmt.Errorf("%s has no %s; create it, or choose another with --partition", active.Name, places[i].Partition)
		}
		if err = cmp.Or(err, sealed(ctx, places[i])); err != nil {
			return all, err
		}
	}
	config, err := settingsOf(ctx, active, all.Topic)
	if err != nil {
		return all, err
	}
	all.Compacted = config.compacted
	for i, s := range ranges {
		a := &appender{
			place: places[i], purpose: "replay", limit: config.messageBytes,
			allowed: func(ctx context.Context) error { return p.writable(ctx, active, home) },
		}
		t, twice, err := p.replayRange(ctx, s, a, config.compacted, write)
		if err != nil {
			return all, stranded.RangeError(p.rangeOf(s).Stranded, err)
		}
		if twice > 0 {
			all.Twice[p.tail(s.Stranded).in.Name] += twice
		}
		all.Tally, all.Cleaned, all.Ranges = all.Plus(t.Tally), all.Cleaned || t.Cleaned, append(all.Ranges, t)
	}
	return all, nil
}

// replayRange also counts the records to write that the tail may still hold.
func (p Pair) replayRange(ctx context.Context, s ledger.Salvage, a *appender, compacted, write bool) (t stranded.RangeTally, twice int64, err error) {
	t = stranded.RangeTally{Partition: s.Index, Run: p.rangeOf(s).Run, Tally: stranded.Tally{Uncommitted: s.Done.Aborted}}
	keys := stranded.NewNewestByKey()
	if compacted {
		if err := p.readRange(ctx, s, keys.Expect); err != nil {
			return t, 0, err
		}
		a.wanted = func(r stranded.Record) bool { return !keys.Outdate(r) }
		a.onRecord = func(r batch.Record) {
			// The tail's own cluster may have been promoted since.
			keys.ObserveInPair(r, a.id == s.TopicID && s.From <= r.Offset && r.Offset < s.To, s.Term)
		}
	}
	a.read.next = s.Since[a.id]
	if err := a.catchUp(ctx); err != nil {
		return t, 0, err
	}
	t.Cleaned = a.read.trimmed+a.read.compacted > 0
	// The log may no longer show all that a finished replay wrote, so its record stands. What a
	// promotion has stranded of it is a range of its own.
	var settled stream.Offset
	if v := s.Verdict; v.Replayed != nil && (t.Cleaned || v.ReplayedIn != p.seat(p.home(s.Stranded)).Term) {
		if settled, t.Back, t.HeldBack = v.ReplayedTo, v.Replayed.Records, v.Replayed.HeldBack; settled >= s.To {
			return t, 0, nil
		}
	}
	kept := p.keptFrom(ctx, s.Stranded)
	err = p.readRange(ctx, s, func(r stranded.Record) error {
		switch {
		case r.Offset < settled:
		case a.has(r):
			t.Back++
		case keys.Outdate(r):
			t.HeldBack++
		default:
			if t.Write++; r.Offset >= kept {
				twice++
			}
			if write {
				return a.add(ctx, r)
			}
		}
		return nil
	})
	if err == nil {
		err = a.flush(ctx)
	}
	if err = cmp.Or(err, a.tooLarge); err != nil || !write {
		return t, twice, err
	}
	// One that was queued may have been overtaken by a newer value.
	t.Write, t.HeldBack = t.Write-a.unwanted, t.HeldBack+a.unwanted
	return t, min(twice, t.Write), nil
}

// keptFrom is the first offset that a tail may still hold. One that cannot be asked may hold all.
func (p Pair) keptFrom(ctx context.Context, s ledger.Stranded) stream.Offset {
	tail := p.tail(s)
	if p.Down[s.Cluster] != nil {
		return s.From
	}
	if errors.Is(tail.check(ctx), errGone) {
		return offsetmap.Endless
	}
	start, _ := tail.offset(ctx, kafka.Start) // Or it is 0.
	return start
}
