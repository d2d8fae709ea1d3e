package stream

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestGapsAgreeWithAListOfEveryOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var gaps Gaps
		var skipped []bool
		for range rapid.IntRange(0, 4).Draw(t, "gaps") {
			skipped = append(skipped, make([]bool, rapid.IntRange(0, 3).Draw(t, "records"))...)
			from := Offset(len(skipped))
			skipped = append(skipped, slices.Repeat([]bool{true}, rapid.IntRange(1, 4).Draw(t, "width"))...)
			gaps = append(gaps, Gap{From: from, To: Offset(len(skipped))})
		}
		skipped = append(skipped, false, false)
		from := rapid.IntRange(0, len(skipped)-1).Draw(t, "from")
		to := rapid.IntRange(from, len(skipped)).Draw(t, "to")

		next := from + slices.Index(skipped[from:], false)
		if got := gaps.Translate(Offset(from)); got != Offset(next) {
			t.Errorf("%d translates to %d, and the next record is at %d", from, got, next)
		}
		records := len(slices.DeleteFunc(slices.Clone(skipped[from:to]), func(s bool) bool { return s }))
		if got := gaps.Records(Offset(from), Offset(to)); got != int64(records) {
			t.Errorf("%d records are counted, of %d", got, records)
		}
		if run := skipped[next:gaps.Next(Offset(next), Offset(len(skipped)))]; len(run) == 0 || slices.Contains(run, true) {
			t.Errorf("the run of records from %d is %v", next, run)
		}
		if floor := gaps.Floor(Offset(to)); floor > Offset(to) || gaps.Records(floor, Offset(to)) != 0 ||
			slices.ContainsFunc(gaps, func(g Gap) bool { return g.From < floor && floor < g.To }) {
			t.Errorf("the floor of %d is %d", to, floor)
		}
	})
}
