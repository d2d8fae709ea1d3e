package contents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

// The map divides both logs into runs, and holes between them. Two records that a run pairs must be
// equal. A committed record with no partner is lone, and is in order only if
//
//   - it is in a tail, or is a leftover;
//   - the other log has deleted its place; or
//   - the other log has an empty offset there, which only compaction leaves, and both logs still give
//     its key the same latest value. That is the business of suspects.go.

// Side is one of the two logs, with what is known to be in it alone.
type Side struct {
	Log Log
	// Name is the cluster's.
	Name string
	// Leftovers is the offset below which MirrorMaker 2 wrote the log, so that records outside the runs
	// are its duplicates and the like.
	Leftovers stream.Offset
	// Spare, if set, tells the records outside the runs that need no partner, and supersede nothing.
	Spare func(Entry) bool
	// Repeats means that a record outside the runs may repeat one which the other log has compacted away
	// elsewhere. It is then judged by its key alone.
	Repeats bool
}

// Comparison is of a source and a target, up to the end of their map.
type Comparison struct {
	Source, Target Side
	Map            offsetmap.Map
	// MaxSuspects replaces the default, unless it is 0.
	MaxSuspects int
}

// Difference is a place where the logs cannot both be right, or the map is wrong.
type Difference struct {
	// At has the offset of a record, and where the other log has its partner or should have.
	At     offsetmap.Position
	Detail string
}

func (d *Difference) Error() string { return d.Detail }

// Outcome is what a comparison found.
type Outcome struct {
	// Agreed is where the next comparison may begin.
	Agreed offsetmap.Position
	// Bytes is the size of the keys, values and headers that were found equal.
	Bytes int64
	// Difference is the first one, or nil.
	Difference *Difference
}

// place is a position by side: the source, then the target.
type place [2]stream.Offset

func placeOf(p offsetmap.Position) place { return place{p.Source, p.Target} }

func (p place) position() offsetmap.Position { return offsetmap.Position{Source: p[0], Target: p[1]} }

// Run compares from the zero position, or from one that an earlier outcome has agreed.
func (c Comparison) Run(ctx context.Context, from offsetmap.Position) (Outcome, error) {
	var out Outcome
	for shares := []checksum.Share{{}}; len(shares) > 0; {
		w := c.newWalk(placeOf(from), shares[0])
		found, _ := errors.AsType[*Difference](w.all(ctx))
		if err := w.failure(); err != nil {
			return Outcome{Agreed: from}, err
		}
		if out.Bytes, shares = w.bytes, append(shares[1:], w.later...); out.Difference == nil {
			out.Agreed, out.Difference = w.at.position(), found
		}
		convicted, err := w.trySuspects(ctx)
		if err != nil {
			return Outcome{Agreed: from}, err
		}
		if convicted != nil && (out.Difference == nil || before(convicted, out.Difference)) {
			out.Agreed, out.Difference = from, convicted
		}
	}
	return out, nil
}

func before(a, b *Difference) bool {
	return cmp.Or(cmp.Compare(a.At.Source, b.At.Source), cmp.Compare(a.At.Target, b.At.Target)) < 0
}

// walk is one reading of both logs. It follows the keys of one share, and leaves others for later.
type walk struct {
	Comparison
	sides   [2]Side
	tails   [2][]offsetmap.Span
	cursors [2]*Cursor
	// at has only agreement below it, if the suspects are cleared.
	at       place
	bytes    int64
	share    checksum.Share
	later    []checksum.Share
	suspects map[checksum.Key]suspect
}

func (c Comparison) newWalk(from place, share checksum.Share) *walk {
	return &walk{
		Comparison: c, sides: [2]Side{c.Source, c.Target}, tails: [2][]offsetmap.Span{c.Map.SourceTails, c.Map.TargetTails},
		cursors: [2]*Cursor{NewCursor(c.Source.Log, from[0], c.Map.End.Source), NewCursor(c.Target.Log, from[1], c.Map.End.Target)},
		at:      from, share: share, suspects: map[checksum.Key]suspect{},
	}
}

func (w *walk) failure() error { return cmp.Or(w.cursors[0].Err, w.cursors[1].Err) }

// all ends at the first *Difference, which means nothing after a failure.
func (w *walk) all(ctx context.Context) error {
	from := w.at
	for _, chunk := range w.Map.Chunks {
		if chunk.End().Source <= from[0] {
			continue
		}
		for r := range chunk.All() {
			if r.End().Source <= from[0] {
				continue
			}
			if r.End().Source > w.Map.End.Source || r.End().Target > w.Map.End.Target {
				return differs(w.at, disordered)
			}
			passed := max(0, from[0]-r.Source)
			if err := w.hole(ctx, place{r.Source + passed, r.Target + passed}); err != nil {
				return err
			}
			if err := w.run(ctx, placeOf(r.End())); err != nil {
				return err
			}
		}
	}
	return w.hole(ctx, placeOf(w.Map.End))
}

const disordered = "the map is out of order there"

func differs(at place, format string, args ...any) error {
	return &Difference{at.position(), fmt.Sprintf(format, args...)}
}

// run passes offsets that the map pairs.
func (w *walk) run(ctx context.Context, end place) error {
	for w.at != end {
		var entries [2]Entry
		steps := [2]stream.Offset{end[0] - w.at[0], end[0] - w.at[0]}
		for side, c := range w.cursors {
			if e, ok := c.Peek(ctx, end[side]); ok {
				entries[side], steps[side] = e, e.Offset-w.at[side]
			}
		}
		step := min(steps[0], steps[1])
		if w.at = (place{w.at[0] + step, w.at[1] + step}); w.at == end {
			break
		}
		for side, e := range entries {
			if steps[side] == step && e.Kind != Committed {
				return differs(w.at, "the map pairs these offsets, but %s has no committed record at its own", w.sides[side].Name)
			}
		}
		var err error
		switch {
		case steps[0] < steps[1]:
			err = w.lone(0, entries[0], w.at)
		case steps[1] < steps[0]:
			err = w.lone(1, entries[1], w.at)
		case entries[0].Sum != entries[1].Sum:
			err = differs(w.at, "%s and %s hold %s there", w.Source.Name, w.Target.Name, unlike(entries[0], entries[1]))
		default:
			w.bytes += int64(entries[0].Size)
			delete(w.suspects, entries[0].Key)
		}
		if err != nil {
			return err
		}
		for side, c := range w.cursors {
			if w.at[side]++; steps[side] == step {
				c.entries = c.entries[1:]
			}
		}
	}
	return nil
}

func unlike(a, b Entry) string {
	switch {
	case a.Key != b.Key || a.Keyless != b.Keyless:
		return "records with different keys"
	case a.Timestamp != b.Timestamp:
		return "records with different timestamps"
	}
	return "records with different values or headers"
}

// hole passes offsets that the map does not pair.
func (w *walk) hole(ctx context.Context, end place) error {
	if end[0] < w.at[0] || end[1] < w.at[1] {
		return differs(w.at, disordered)
	}
	// Reading learns where the logs start.
	for side, c := range w.cursors {
		c.Peek(ctx, end[side])
	}
	var first [2]*place
	var occupied place
	for side, c := range w.cursors {
		for e := range c.Below(ctx, end[side]) {
			occupied[side]++
			if spare := w.sides[side].Spare; e.Kind != Committed || w.apart(side, e.Offset) || spare != nil && spare(e) {
				continue
			}
			at := w.at
			if at[side] = e.Offset; first[side] == nil && !w.sides[side].Repeats {
				first[side] = &at
			}
			if first[side] != nil && end[1-side] == w.at[1-side] {
				break
			}
			if err := w.lone(side, e, at); err != nil {
				return err
			}
		}
	}
	for side, at := range first {
		if other := 1 - side; at != nil && occupied[other] == end[other]-w.at[other] {
			return w.lacks(side, *at)
		}
	}
	w.at = end
	return w.failure()
}

func (w *walk) lacks(side int, at place) error {
	if side == 0 {
		return differs(at, "%s lacks that record of %s", w.Target.Name, w.Source.Name)
	}
	return differs(at, "%s has a record there that is no copy: it is doubled, or someone else wrote it", w.Target.Name)
}

// apart reports whether a record outside the runs is known to be in its log alone.
func (w *walk) apart(side int, offset stream.Offset) bool {
	return offset < w.sides[side].Leftovers ||
		slices.ContainsFunc(w.tails[side], func(t offsetmap.Span) bool { return t.From <= offset && offset < t.To })
}

// lone takes a committed record that the other log lacks.
func (w *walk) lone(side int, e Entry, at place) error {
	switch {
	case w.failure() != nil:
		return w.failure()
	case at[1-side] < w.cursors[1-side].Start:
		delete(w.suspects, e.Key)
	case e.Keyless:
		return w.lacks(side, at)
	case w.share.Has(e.Key):
		w.suspects[e.Key] = suspect{at: at, side: side}
	}
	for len(w.suspects) > cmp.Or(w.MaxSuspects, maxSuspects) {
		var later checksum.Share
		w.share, later = w.share.Halves()
		w.later = append(w.later, later)
		maps.DeleteFunc(w.suspects, func(k checksum.Key, _ suspect) bool { return !w.share.Has(k) })
	}
	return nil
}
