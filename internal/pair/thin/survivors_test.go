package thin

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/contents"
	"github.com/holdfast/holdfast/internal/pair/contents/model"
	"github.com/holdfast/holdfast/internal/stream"
)

// ahead is what a reader at an offset has yet to get, of the records that count.
func ahead(l *model.Log, at stream.Offset, counts func(contents.Entry) bool) (n int) {
	for _, e := range l.From(at) {
		if e.Kind == contents.Committed && counts(e) {
			n++
		}
	}
	return n
}

func TestNoReaderLosesOrRepeatsASurvivorOrATail(t *testing.T) {
	dropped := 0
	for seed := range uint64(1000) {
		random, source, target := rand.New(rand.NewPCG(seed, 0)), new(model.Log), new(model.Log)
		var runs offsetmap.Builder
		var m offsetmap.Map
		tail := func(l *model.Log, tails *[]offsetmap.Span, n int) {
			at := l.Append(model.Record(fmt.Sprint("tail", n), "v", -1), contents.Committed)
			*tails = append(*tails, offsetmap.Span{From: at, To: at + 1})
		}
		for n := range 1 + random.IntN(60) {
			switch random.IntN(12) {
			case 0:
				tail(source, &m.SourceTails, n)
			case 1:
				tail(target, &m.TargetTails, n)
			case 2, 3, 4, 5, 6:
				source.Append(contents.Entry{}, contents.Marker)
			}
			e := model.Record(fmt.Sprint(random.IntN(5)), []string{"", "v", "v"}[random.IntN(3)], int64(n))
			runs.Add(offsetmap.Run{Source: source.Append(e, contents.Committed), Target: target.Append(e, contents.Committed), Length: 1})
		}
		m.Chunks, m.End = runs.Chunks(), offsetmap.Position{Source: source.End, Target: target.End}
		target.Compact(stream.Offset(random.Int64N(int64(target.End)+1)), true)
		thinned := m
		var err error
		if thinned.Chunks, err = keep(t.Context(), target, m); err != nil {
			t.Fatal(err)
		}
		dropped += len(slices.Collect(m.All())) - len(slices.Collect(thinned.All()))

		survives := func(e contents.Entry) bool {
			return e.Timestamp < 0 || slices.ContainsFunc(target.Entries, func(there contents.Entry) bool { return there.Sum == e.Sum })
		}
		for at := range source.End + 1 {
			if was, is := ahead(target, m.Forward(at), survives), ahead(target, thinned.Forward(at), survives); was != is {
				t.Fatalf("seed %d: a reader at %d of the source had %d records ahead, and now has %d", seed, at, was, is)
			}
		}
		for at := range target.End + 1 {
			if was, is := ahead(source, m.Backward(at), survives), ahead(source, thinned.Backward(at), survives); was != is {
				t.Fatalf("seed %d: a reader at %d of the target had %d records ahead, and now has %d", seed, at, was, is)
			}
		}
		out, err := contents.Comparison{Source: contents.Side{Log: source}, Target: contents.Side{Log: target}, Map: thinned}.Run(t.Context(), offsetmap.Position{})
		if err != nil || out.Difference != nil {
			t.Fatalf("seed %d: %v, %v", seed, out.Difference, err)
		}
	}
	if dropped < 1000 {
		t.Fatalf("only %d runs were dropped", dropped)
	}
}
