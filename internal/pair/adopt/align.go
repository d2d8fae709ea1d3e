package adopt

import (
	"cmp"
	"context"
	"fmt"

	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/contents"
	"github.com/holdfast/holdfast/internal/stream"
)

// The target's records are read in order, and MirrorMaker 2's place in the source is followed along:
//
//   - A record that is the source's next committed one is its copy.
//   - One from further on is too, if the target has an empty offset for each record between.
//   - One from further back is a restart. The map forgets all from there, so it has each record's last
//     copy. That is the one which compaction keeps, and after which a reader repeats nothing.
//
// So the map pairs equal records in order, and leaves out no committed one below its end that the target
// cannot have removed. Where records are identical, the earliest reading is taken that fits, which may
// copy a record twice but never skips one.

// Findings count what a target holds.
type Findings struct {
	// Copies are the records that the map pairs.
	Copies int64 `json:"copies"`
	// Duplicates and Aborted stay in the target, where its readers see them.
	Duplicates int64 `json:"duplicates"`
	Aborted    int64 `json:"aborted"`
	// Older are records that the source has since deleted or compacted away.
	Older int64 `json:"older"`
	// Twice is the most records that are in the target already, and will be copied again.
	Twice int64 `json:"twice"`
}

// refusal is why a partition cannot be taken over, however often one tries.
type refusal struct{ error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

type aligner struct {
	Findings
	source *index
	runs   offsetmap.Builder
	// cursor is the source's offset after the last copy, and want the committed record that follows.
	cursor stream.Offset
	want   contents.Entry
	// reached is the source's offset after the furthest record that the target was seen to have.
	reached stream.Offset
	// empty counts the target's offsets without a record since the last copy. If trimmed, some were deleted.
	empty   int64
	trimmed bool
	// After deleted offsets, the copies from anchor on may belong up to slack records further on.
	anchor stream.Offset
	slack  int64
	// strayEnd is above each record that came before its turn. One may, if MirrorMaker 2 then failed and went back.
	strayEnd stream.Offset
	stray    offsetmap.Position
	// firstUnknown is the target's first record that the source lacks.
	firstUnknown stream.Offset
	// cleaned is set if the logs agree only if compaction explains it, which takes a comparison by key.
	cleaned bool
}

// align maps a target up to an offset.
func align(ctx context.Context, source, target contents.Side, end stream.Offset, s sizes) (offsetmap.Map, Findings, error) {
	x, err := newIndex(ctx, source.Log, s)
	if err != nil {
		return offsetmap.Map{}, Findings{}, err
	}
	a := &aligner{source: x, want: x.next(ctx, 0)}
	c, next, start := contents.NewCursor(target.Log, 0, end), stream.Offset(0), stream.Offset(0)
	for e := range c.Below(ctx, end) {
		a.empty, a.trimmed = a.empty+int64(e.Offset-next), a.trimmed || c.Start > start
		a.cleaned = a.cleaned || e.Offset > max(next, c.Start)
		if next, start = e.Offset+1, c.Start; e.Kind == contents.Committed {
			a.place(ctx, e)
		}
		if x.err != nil {
			break
		}
	}
	m := offsetmap.Map{Chunks: a.runs.Chunks(), End: offsetmap.Position{Source: a.want.Offset, Target: end}}
	a.Twice = max(x.count(ctx, a.cursor, a.reached, int64(offsetmap.Endless)), a.doubt(ctx))
	if a.superseded() {
		// No record proves that the target's are not the source's own, with other timestamps.
		a.Twice = max(a.Twice, min(a.Older, x.count(ctx, 0, x.To, a.Older)))
	}
	if err = cmp.Or(c.Err, x.err); err == nil {
		err = a.judge(ctx, source, target, m)
	}
	return m, a.Findings, err
}

func (a *aligner) place(ctx context.Context, e contents.Entry) {
	x := a.source
	if a.want.Kind == contents.Committed && a.want.Sum == e.Sum && (a.empty == 0 || a.trimmed) {
		a.copied(ctx, a.want.Offset, e, 0)
		return
	}
	if at := x.first(ctx, e, contents.Aborted, a.cursor); at >= 0 && at < a.want.Offset && a.want.Sum != e.Sum {
		a.Aborted++
		return
	}
	ahead := x.first(ctx, e, contents.Committed, a.cursor)
	if ahead >= 0 && a.advance(ctx, ahead, e) {
		return
	}
	// Of identical records the nearest is taken, so the cursor is never behind MirrorMaker 2's.
	switch behind := x.last(ctx, e, contents.Committed, a.cursor); {
	case behind > x.last(ctx, e, contents.Aborted, a.cursor):
		a.restart(ctx, behind)
		a.trimmed = false
		a.copied(ctx, behind, e, 0)
	case x.first(ctx, e, contents.Aborted, 0) >= 0:
		a.Aborted++
	case ahead >= 0:
		if a.strayEnd <= a.cursor {
			a.stray = offsetmap.Position{Source: a.want.Offset, Target: e.Offset}
		}
		a.strayEnd, a.empty, a.slack = max(a.strayEnd, ahead+1), 0, 0
		a.Duplicates++
	default:
		if a.Older++; a.Older == 1 {
			a.firstUnknown = e.Offset
		}
		if a.Copies > 0 && x.From > 0 && !x.compacted && e.Timestamp <= x.began {
			// It is from before the source's start, so the source's first records have yet to come.
			a.restart(ctx, 0)
		}
		a.cleaned = a.cleaned || a.Copies > 0 || x.From == 0
	}
}

// restart follows MirrorMaker 2 back to an offset of the source.
func (a *aligner) restart(ctx context.Context, at stream.Offset) {
	again := a.runs.Cut(at)
	a.Copies, a.Duplicates, a.slack = a.Copies-again, a.Duplicates+again, 0
	a.cursor, a.want = at, a.source.next(ctx, at)
}

// advance takes a record for the copy of one at or above an offset, if the target has room for those between.
func (a *aligner) advance(ctx context.Context, at stream.Offset, e contents.Entry) bool {
	x := a.source
	passed := x.count(ctx, a.cursor, at, a.empty+a.slack)
	if passed > a.empty {
		shift := a.slide(ctx, passed-a.empty, min(passed, a.slack))
		if passed -= shift; shift == 0 {
			return false
		}
	}
	// Of identical records, compaction keeps the last.
	for !a.trimmed && passed < a.empty {
		later := x.first(ctx, e, contents.Committed, at+1)
		if later < 0 {
			break
		}
		more := x.count(ctx, at, later, a.empty-passed)
		if passed+more > a.empty {
			break
		}
		at, passed = later, passed+more
	}
	a.copied(ctx, at, e, passed)
	return true
}

func (a *aligner) copied(ctx context.Context, at stream.Offset, e contents.Entry, passed int64) {
	if a.trimmed {
		a.anchor, a.slack = at, a.empty-passed
	} else if passed > 0 {
		a.slack = 0
	}
	a.runs.Add(offsetmap.Run{Source: at, Target: e.Offset, Length: 1})
	a.Copies++
	a.cursor, a.reached, a.empty, a.trimmed = at+1, max(a.reached, at+1), 0, false
	a.want = a.source.next(ctx, a.cursor)
}

// slide moves the copies from the anchor on by the fewest records, within two bounds, after which the
// source repeats them. It returns that number, or 0.
func (a *aligner) slide(ctx context.Context, least, most int64) int64 {
	x := a.source
	if least > most {
		return 0
	}
	first := x.next(ctx, a.anchor)
	for at, shift := a.anchor, int64(0); ; {
		later := x.first(ctx, first, contents.Committed, at+1)
		if later < 0 {
			return 0
		}
		if at, shift = later, shift+x.count(ctx, at, later, most-shift); shift > most {
			return 0
		}
		if shift < least {
			continue
		}
		if moved, ok := a.repeated(ctx, at); ok {
			a.runs.Cut(a.anchor)
			for r := range (offsetmap.Map{Chunks: moved.Chunks()}).All() {
				a.runs.Add(r)
			}
			a.anchor, a.slack = at, a.slack-shift
			return shift
		}
	}
}

// repeated pairs the copies from the anchor on with the source's records from an offset on, if they are equal.
func (a *aligner) repeated(ctx context.Context, from stream.Offset) (moved offsetmap.Builder, ok bool) {
	for p := range a.runs.From(a.anchor) {
		e := a.source.next(ctx, from)
		if e.Kind != contents.Committed || e.Sum != a.source.next(ctx, p.Source).Sum {
			return moved, false
		}
		moved.Add(offsetmap.Run{Source: e.Offset, Target: p.Target, Length: 1})
		from = e.Offset + 1
	}
	return moved, true
}

// doubt is the most records by which the copies might lie further on, where the source repeats them all.
func (a *aligner) doubt(ctx context.Context) (most int64) {
	x := a.source
	first := x.next(ctx, a.anchor)
	for at, shift := a.anchor, int64(0); shift < a.slack; {
		later := x.first(ctx, first, contents.Committed, at+1)
		if later < 0 {
			break
		}
		if at, shift = later, shift+x.count(ctx, at, later, a.slack-shift); shift > a.slack {
			break
		}
		// Once one shift fits, a bound will do for the others.
		if most > 0 {
			most = shift
		} else if _, ok := a.repeated(ctx, at); ok {
			most = shift
		}
	}
	return most
}

// superseded holds if the source may have compacted away all that was copied, as it soon does where keys
// are few. Copying then goes on from its first record, if the comparison by key agrees.
func (a *aligner) superseded() bool {
	return a.Copies == 0 && a.source.compacted && a.source.From == 0 && a.want.Offset > 0
}

// judge refuses a map that leaves a record of either log unexplained.
func (a *aligner) judge(ctx context.Context, source, target contents.Side, m offsetmap.Map) error {
	switch {
	case a.strayEnd > a.cursor:
		return refuse("the record at offset %d of %s was skipped: %s goes on with a later one at its offset %d", a.stray.Source, source.Name, target.Name, a.stray.Target)
	case a.Copies == 0 && a.Older > 0 && !a.superseded():
		return refuse("none of the records in %s, from its offset %d, is in %s, so nothing shows where copying stopped: they are other records, "+
			"were changed or given new timestamps on the way, or have all been deleted from %[3]s", target.Name, a.firstUnknown, source.Name)
	case !a.cleaned:
		return nil
	}
	target.Spare, target.Repeats = func(e contents.Entry) bool { return a.source.has(ctx, e) }, a.source.compacted
	outcome, err := contents.Comparison{Source: source, Target: target, Map: m}.Run(ctx, offsetmap.Position{})
	if err = cmp.Or(err, a.source.err); err != nil {
		return err
	}
	if d := outcome.Difference; d != nil {
		return refuse("at offset %d of %s and offset %d of %s: %w", d.At.Source, source.Name, d.At.Target, target.Name, d)
	}
	return nil
}
