package contents_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/contents"
	"github.com/holdfast/holdfast/internal/pair/contents/model"
	"github.com/holdfast/holdfast/internal/stream"
)

// parse reads a log with a word for each offset: a=1 is a record, =1 one without a key, a= a tombstone,
// !a=1 an aborted record, | a marker, _ an offset that was compacted away, and ~ one that was deleted.
func parse(text string) *model.Log {
	l := new(model.Log)
	for word := range strings.FieldsSeq(text) {
		record, aborted := strings.CutPrefix(word, "!")
		key, value, _ := strings.Cut(record, "=")
		switch {
		case word == "~":
			l.Start, l.End = l.End+1, l.End+1
		case word == "_":
			l.End++
		case word == "|":
			l.Append(contents.Entry{}, contents.Marker)
		case aborted:
			l.Append(model.Record(key, value, 0), contents.Aborted)
		default:
			l.Append(model.Record(key, value, 0), contents.Committed)
		}
	}
	return l
}

func compare(t *testing.T, c contents.Comparison, from offsetmap.Position) contents.Outcome {
	t.Helper()
	c.Source.Name, c.Target.Name = "east", "west"
	out, err := c.Run(t.Context(), from)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestEachFaultIsFoundAndEachExcuseHasItsLimit(t *testing.T) {
	type runs = [][3]int
	for _, c := range []struct {
		name, source, target string
		runs                 runs
		// uncopied counts the source's offsets past the map's end.
		uncopied  stream.Offset
		tail      offsetmap.Span
		leftovers stream.Offset
		want      string
	}{
		{name: "equal", source: "a=1 | !x=1 | b=2", target: "| a=1 b=2", runs: runs{{0, 1, 1}, {4, 2, 1}}},
		{name: "changed value", source: "a=1 b=2", target: "| a=1 b=3", runs: runs{{0, 1, 2}}, want: "1/2 east and west hold records with different values"},
		{name: "changed key", source: "a=1", target: "b=1", runs: runs{{0, 0, 1}}, want: "0/0 east and west hold records with different keys"},
		{name: "skipped", source: "a=1 b=2 c=3", target: "a=1 c=3", runs: runs{{0, 0, 1}, {2, 1, 1}}, want: "1/1 west lacks"},
		{name: "skipped at a marker", source: "a=1 b=2 c=3", target: "a=1 | c=3", runs: runs{{0, 0, 1}, {2, 2, 1}}, want: "1/1 west lacks"},
		{name: "skipped, though superseded", source: "a=1 a=2", target: "a=2", runs: runs{{1, 0, 1}}, want: "0/0 west lacks"},
		{name: "skipped at the end", source: "a=1 b=2", target: "a=1", runs: runs{{0, 0, 1}}, want: "1/1 west lacks"},
		{name: "doubled", source: "a=1 | b=2", target: "a=1 a=1 b=2", runs: runs{{0, 0, 1}, {2, 2, 1}}, want: "1/1 west has a record there that is no copy"},
		{name: "foreign", source: "a=1", target: "a=1 x=1", runs: runs{{0, 0, 1}}, want: "1/1 west has a record there that is no copy"},
		{name: "aborted and copied", source: "!a=1 |", target: "a=1", runs: runs{{0, 0, 1}}, want: "0/0 the map pairs these offsets, but east has no"},
		{name: "map on a marker", source: "a=1", target: "| a=1", runs: runs{{0, 0, 1}}, want: "0/0 the map pairs these offsets, but west has no"},
		{name: "map past its end", source: "a=1 b=2", target: "a=1 b=2", runs: runs{{0, 0, 2}}, uncopied: 1, want: "0/0 the map is out of order"},
		{name: "source trimmed", source: "~ ~ c=3", target: "a=1 b=2 c=3", runs: runs{{0, 0, 3}}},
		{name: "target trimmed and map pruned", source: "=1 =2 =3", target: "~ ~ =3", runs: runs{{2, 2, 1}}},
		{name: "skipped above a trim", source: "a=1 b=2 c=3", target: "~ c=3", runs: runs{{0, 0, 1}, {2, 1, 1}}, want: "1/1 west lacks"},
		{name: "compacted", source: "_ b=1 a=2 b=2", target: "a=1 _ a=2 b=2", runs: runs{{0, 0, 4}}},
		{name: "thinned", source: "a=1 | a=2", target: "_ a=2", runs: runs{{2, 1, 1}}},
		{name: "superseded by what is not copied yet", source: "_ a=2", target: "a=1", runs: runs{{0, 0, 1}}, uncopied: 1},
		{name: "tombstone expired", source: "a=1 a= b=1", target: "_ _ b=1", runs: runs{{0, 0, 3}}},
		{name: "latest value gone", source: "a=1 a=2 b=1", target: "a=1 _ b=1", runs: runs{{0, 0, 3}}, want: "1/1 that is its key's latest value in east, and west has the value of its offset 0"},
		{name: "tombstone gone, but not the value", source: "a=1 a=", target: "a=1 _", runs: runs{{0, 0, 2}}, want: "1/1 that is its key's tombstone in east"},
		{name: "tombstone never copied", source: "_ _ b=1", target: "a=1 b=1", runs: runs{{0, 0, 1}, {2, 1, 1}}, want: "0/0 that is its key's latest value in west, and east has no value"},
		{name: "superseded only by an aborted record", source: "a=1 !a=2 |", target: "_", runs: runs{{0, 0, 1}}, want: "0/0 that is its key's latest value in east"},
		{name: "no key to supersede", source: "=1 =2", target: "_ =2", runs: runs{{0, 0, 2}}, want: "0/0 west lacks"},
		{name: "the first of two", source: "a=1 b=1", target: "_ b=2", runs: runs{{0, 0, 2}}, want: "0/0 that is its key's"},
		{name: "tail", source: "a=1 b=1", target: "_ a=9 b=1", runs: runs{{0, 0, 1}, {1, 2, 1}}, tail: offsetmap.Span{From: 1, To: 2}},
		{name: "a tail's value outlives a newer one", source: "a=1", target: "a=9 _", runs: runs{{0, 1, 1}}, tail: offsetmap.Span{To: 1}, want: "0/1 that is its key's latest value in east"},
		{name: "foreign beside a tail", source: "a=1", target: "x=1 y=1 a=1", runs: runs{{0, 2, 1}}, tail: offsetmap.Span{To: 1}, want: "0/1 west has a record"},
		{name: "leftovers", source: "a=1 !a=2 |", target: "_ _ a=2", runs: runs{{0, 1, 1}}, leftovers: 3},
		{name: "foreign after leftovers", source: "a=1", target: "a=1 a=1 a=1", runs: runs{{0, 1, 1}}, leftovers: 2, want: "1/2 west has a record"},
	} {
		t.Run(c.name, func(t *testing.T) {
			source, target := parse(c.source), parse(c.target)
			var b offsetmap.Builder
			for _, r := range c.runs {
				b.Add(offsetmap.Run{Source: stream.Offset(r[0]), Target: stream.Offset(r[1]), Length: int64(r[2])})
			}
			m := offsetmap.Map{Chunks: b.Chunks(), End: offsetmap.Position{Source: source.End - c.uncopied, Target: target.End}, TargetTails: []offsetmap.Span{c.tail}}
			sides := [...]contents.Side{{Log: source}, {Log: target, Leftovers: c.leftovers}}
			got := ""
			if d := compare(t, contents.Comparison{Source: sides[0], Target: sides[1], Map: m}, offsetmap.Position{}).Difference; d != nil {
				got = fmt.Sprintf("%d/%d %s", d.At.Source, d.At.Target, d.Detail)
			}
			if !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") {
				t.Fatalf("found %q, want %q", got, c.want)
			}
			if d := compare(t, contents.Comparison{Source: sides[1], Target: sides[0], Map: m.Flipped()}, offsetmap.Position{}).Difference; (d == nil) != (c.want == "") {
				t.Fatalf("in the other direction it found %v", d)
			}
		})
	}
}

func TestASumCoversEveryPartOfARecord(t *testing.T) {
	var none batch.Headers
	sums := map[contents.Hash]int{}
	for i, r := range []batch.Record{
		{}, {Timestamp: 1}, {Key: []byte{}}, {Value: []byte{}}, {Key: []byte("a")}, {Value: []byte("a")},
		{Headers: none.With("a", "")}, {Headers: none.With("", "a")}, {Headers: none.With("a", "", "b", "")}, {Headers: none.With("b", "", "a", "")},
	} {
		sum := new(contents.Hasher).Entry(r, contents.Committed).Sum
		if earlier, seen := sums[sum]; seen {
			t.Errorf("records %d and %d have one sum", earlier, i)
		}
		sums[sum] = i
	}
}

// copied is a random source with transactions and tombstones, and its faithful copy.
func copied(random *rand.Rand) (source, target *model.Log, m offsetmap.Map) {
	source, target = new(model.Log), new(model.Log)
	var b offsetmap.Builder
	for n := range 1 + random.IntN(80) {
		e := model.Record(fmt.Sprint(random.IntN(12)), []string{"", "v", "v", "v"}[random.IntN(4)], int64(n))
		switch random.IntN(8) {
		case 0:
			source.Append(e, contents.Aborted)
		case 1:
			source.Append(e, contents.Marker)
		case 2:
			target.Append(e, contents.Marker)
		}
		b.Add(offsetmap.Run{Source: source.Append(e, contents.Committed), Target: target.Append(e, contents.Committed), Length: 1})
	}
	return source, target, offsetmap.Map{Chunks: b.Chunks(), End: offsetmap.Position{Source: source.End, Target: target.End}}
}

func TestCleanersAndRetentionAtAnyMomentMakeNoDifference(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		source, target, m := copied(random)
		for _, l := range []*model.Log{source, target} {
			l.Reading = func(stream.Offset) {
				switch at := stream.Offset(random.Int64N(int64(l.End) + 1)); random.IntN(40) {
				case 0:
					l.Trim(max(l.Start, at/2))
				case 1, 2, 3:
					l.Compact(at, random.IntN(2) == 0)
				}
			}
		}
		out := compare(t, contents.Comparison{Source: contents.Side{Log: source}, Target: contents.Side{Log: target}, Map: m, MaxSuspects: int(seed % 3)}, offsetmap.Position{})
		if out.Difference != nil || out.Agreed != m.End {
			t.Fatalf("seed %d: %+v", seed, out)
		}
	}
}

func TestALostValueIsFoundInAnyShareAndFromAnyAgreement(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 1))
		source, target, m := copied(random)
		target.Compact(target.End, true)
		if len(target.Entries) == 0 {
			continue
		}
		i := random.IntN(len(target.Entries))
		want := offsetmap.Position{Source: m.Backward(target.Entries[i].Offset), Target: target.Entries[i].Offset}
		target.Entries = slices.Delete(target.Entries, i, i+1)
		c := contents.Comparison{Source: contents.Side{Log: source}, Target: contents.Side{Log: target}, Map: m, MaxSuspects: int(seed % 3)}
		earlier := c
		earlier.Map.End.Source = stream.Offset(random.Int64N(int64(want.Source) + 1))
		earlier.Map.Chunks, earlier.Map.End.Target = m.Before(earlier.Map.End.Source)
		first := compare(t, earlier, offsetmap.Position{})
		if out := compare(t, c, first.Agreed); first.Difference != nil || out.Difference == nil || out.Difference.At != want {
			t.Fatalf("seed %d: lost %+v, and found %+v, then %+v", seed, want, first, out.Difference)
		}
	}
}
