package adopt

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/contents"
	"github.com/holdfast/holdfast/internal/pair/contents/model"
	"github.com/holdfast/holdfast/internal/stream"
)

// small makes the index read its zones again.
var small = sizes{zoneRecords: 4, keptZones: 2, rereads: 1 << 20}

func alignLogs(t *testing.T, source, target *model.Log, s sizes) (offsetmap.Map, Findings, error) {
	return align(t.Context(), contents.Side{Log: source, Name: "east"}, contents.Side{Log: target, Name: "west"}, target.End, s)
}

// parse reads a log with a word for each offset: a1 is a record of key a, !a1 an aborted one, | a marker,
// _ an offset that was compacted away, and ~ one that was deleted. All have one timestamp, but + is newer.
func parse(text string) *model.Log {
	l := new(model.Log)
	for word := range strings.FieldsSeq(text) {
		switch word[0] {
		case '~':
			l.Start, l.End = l.End+1, l.End+1
		case '_':
			l.End++
		case '|':
			l.Append(contents.Entry{}, contents.Marker)
		case '+':
			l.Append(model.Record("+", "+", 1), contents.Committed)
		case '!':
			l.Append(model.Record(word[1:2], word[1:], 0), contents.Aborted)
		default:
			l.Append(model.Record(word[:1], word, 0), contents.Committed)
		}
	}
	return l
}

func TestAlignment(t *testing.T) {
	for _, c := range []struct{ name, source, target, want string }{
		// What is wanted is the runs, the source's offset to go on from, and the findings.
		{"stopped halfway", "a b c d", "a b", "[{0 0 2}] 2 {2 0 0 0 0}"},
		{"restarted", "a b c d", "a b c b c d", "[{0 0 1} {1 3 3}] 4 {4 2 0 0 0}"},
		{"stopped as it repeated", "a b c d", "a b c a", "[{0 3 1}] 1 {1 3 0 0 2}"},
		{"failed batch, then restarted", "a b c d", "a c b c d", "[{0 0 1} {1 2 3}] 4 {4 1 0 0 0}"},
		{"aborted as data", "a !b !c | d | e", "a b c d", "[{0 0 1} {4 3 1}] 6 {2 0 2 0 0}"},
		{"aborted, and sent again", "!a !b | a b | c", "a b a b c", "[{3 2 2} {6 4 1}] 7 {3 2 0 0 0}"},
		{"the same, read committed", "!a !b | a b | c", "a b c", "[{3 0 2} {6 2 1}] 7 {3 0 0 0 0}"},
		{"exactly once", "a b c", "a | !b | b c |", "[{0 0 1} {1 4 2}] 3 {3 0 0 0 0}"},
		{"source trimmed", "~ ~ c d", "a b c", "[{2 2 1}] 3 {1 0 0 2 0}"},
		{"restarted below the source's start", "~ b c", "a b a b c", "[{1 3 2}] 3 {2 1 0 2 0}"},
		{"target trimmed", "a b c d", "~ ~ c", "[{2 2 1}] 3 {1 0 0 0 0}"},
		{"target trimmed among identical records", "a a a b c", "~ ~ a b", "[{2 2 2}] 4 {2 0 0 0 0}"},
		{"only identical records are left", "a a a a b", "~ ~ a", "[{0 2 1}] 1 {1 0 0 0 2}"},
		{"target compacted", "a a b b c", "_ a _ b c", "[{1 1 1} {3 3 2}] 5 {3 0 0 0 0}"},
		{"source compacted", "_ b _ a3", "a1 b a2", "[{1 1 1}] 3 {1 0 0 2 0}"},
		{"source compacted, and restarted", "a b _ c3", "a b c1 a b c1 c3", "[{0 3 2} {3 6 1}] 4 {3 2 0 2 0}"},
		{"source trimmed among identical records", "~ ~ a c", "a b a c", "[{2 2 2}] 4 {2 1 0 1 0}"},
		{"source compacted past all copies", "_ _ a2 b2", "a1 b1", "[] 2 {0 0 0 2 2}"},
		{"only markers", "a", "|", "[] 0 {0 0 0 0 0}"},

		{"skipped", "a b c", "a c", "the record at offset 1 of east was skipped: west goes on with a later one at its offset 1"},
		{"began at the latest", "a b c", "c", "the record at offset 0 of east was skipped"},
		{"skipped above a trim", "a b c d", "~ b d", "the record at offset 2 of east was skipped"},
		{"skipped among compacted", "a1 b a2", "_ _ a2", "at offset 1 of east and offset 0 of west: that is its key's latest value in east"},
		{"an aborted record replaced a value", "a1 !a2 | b", "_ a2 b", "at offset 0 of east and offset 0 of west: that is its key's latest value in east"},
		{"foreign", "a b", "a x b", "at offset 1 of east and offset 1 of west: west has a record there that is no copy"},
		{"foreign at the start", "a b", "x a b", "at offset 0 of east and offset 0 of west: west has a record"},
		{"foreign at the end", "~ a b", "a b +", "at offset 3 of east and offset 2 of west: west has a record"},
		{"foreign among compacted", "a _ b", "a x b", "at offset 1 of east and offset 1 of west: that is its key's latest value in west"},
		{"nothing in common with a compacted source", "_ _ a2", "a1 x", "at offset 0 of east and offset 1 of west: that is its key's latest value in west"},
		{"nothing in common", "~ ~ c", "a", "none of the records in west, from its offset 0, is in east"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m, found, err := alignLogs(t, parse(c.source), parse(c.target), small)
			got := fmt.Sprint(slices.Collect(m.All()), m.End.Source, found)
			if errors.As(err, new(refusal)) {
				got = err.Error()
			} else if err != nil {
				t.Fatal(err)
			}
			if !strings.HasPrefix(got, c.want) {
				t.Fatalf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

// story is a source, and what MirrorMaker 2 made of it.
type story struct {
	source, target *model.Log
	// whole is the source before any cleaning.
	whole []contents.Entry
	// last has each committed record's last copy, and reached is the offset after the furthest.
	last    map[stream.Offset]stream.Offset
	stopped stream.Offset
	reached stream.Offset
}

// tell makes a story. With identical, records repeat. With aborts, those of the source are copied as data.
func tell(random *rand.Rand, identical, aborts bool) story {
	s := story{source: new(model.Log), target: new(model.Log), last: map[stream.Offset]stream.Offset{}}
	for n := range 1 + random.IntN(60) {
		e := model.Record(fmt.Sprint(random.IntN(8)), []string{"", "v", "v", "v"}[random.IntN(4)], int64(n+random.IntN(5))<<8+int64(n))
		if identical {
			e = model.Record(fmt.Sprint(random.IntN(2)), "v", int64(n/15))
		}
		s.source.Append(e, []contents.Kind{contents.Aborted, contents.Marker, 0, 0, 0, 0, 0}[random.IntN(7)])
	}
	s.whole = s.source.Entries
	exactlyOnce := !aborts && random.IntN(2) == 0
	for at, steps := 0, random.IntN(90); steps > 0 && at < len(s.whole); steps-- {
		e := s.whole[at]
		switch at++; {
		case exactlyOnce && random.IntN(5) == 0:
			s.target.Append(e, contents.Aborted)
			s.target.Append(e, contents.Marker)
			at--
		case !exactlyOnce && random.IntN(20) == 0:
			at = random.IntN(at)
		case e.Kind == contents.Committed:
			s.last[e.Offset] = s.target.Append(e, contents.Committed)
			s.stopped, s.reached = e.Offset+1, max(s.reached, e.Offset+1)
		case e.Kind == contents.Aborted && aborts:
			s.target.Append(e, contents.Committed)
		}
	}
	return s
}

func somewhere(random *rand.Rand, below stream.Offset) stream.Offset {
	return stream.Offset(random.Int64N(max(1, int64(below))))
}

// finish copies the rest, as a lane would, and has verify judge the whole.
func (s story) finish(t *testing.T, m offsetmap.Map) error {
	var runs offsetmap.Builder
	for r := range m.All() {
		runs.Add(r)
	}
	for _, e := range s.source.From(m.End.Source) {
		if e.Kind == contents.Committed {
			runs.Add(offsetmap.Run{Source: e.Offset, Target: s.target.Append(e, e.Kind), Length: 1})
		}
	}
	out, err := contents.Comparison{
		Source: contents.Side{Log: s.source}, Target: contents.Side{Log: s.target, Leftovers: m.End.Target},
		Map: offsetmap.Map{Chunks: runs.Chunks(), End: offsetmap.Position{Source: s.source.End, Target: s.target.End}},
	}.Run(t.Context(), offsetmap.Position{})
	if out.Difference != nil {
		return out.Difference
	}
	return err
}

func (s story) committed(from, to stream.Offset) (n int64) {
	for _, e := range s.source.From(from) {
		if e.Offset < to && e.Kind == contents.Committed {
			n++
		}
	}
	return n
}

func TestDistinctRecordsAreMappedToTheirLastCopies(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := tell(random, false, seed%2 == 0)
		if s.committed(0, s.stopped) == 0 {
			continue
		}
		// The last record that was copied stays in both logs.
		if random.IntN(2) == 0 {
			s.source.Trim(somewhere(random, s.stopped))
		}
		if random.IntN(2) == 0 {
			s.target.Trim(somewhere(random, s.last[s.stopped-1]))
		}
		m, found, err := alignLogs(t, s.source, s.target, small)
		if errors.As(err, new(refusal)) && s.source.Start > 0 && s.target.Entries[len(s.target.Entries)-1].Offset > s.last[s.stopped-1] {
			// It went back to aborted records that the source has since deleted, which look foreign.
			continue
		} else if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		got := map[stream.Offset]stream.Offset{}
		for r := range m.All() {
			for i := range stream.Offset(r.Length) {
				got[r.Source+i] = r.Target + i
			}
		}
		maps.DeleteFunc(s.last, func(source, target stream.Offset) bool {
			return source < s.source.Start || source >= s.stopped || target < s.target.Start
		})
		if !maps.Equal(got, s.last) || m.End.Source < s.stopped || s.committed(s.stopped, m.End.Source) > 0 {
			t.Fatalf("seed %d: mapped %v up to %d, want %v up to %d", seed, got, m.End.Source, s.last, s.stopped)
		}
		if twice := s.committed(s.stopped, s.reached); found.Twice != twice && s.target.Start == 0 {
			t.Fatalf("seed %d: %d records will be copied twice, not %d", seed, twice, found.Twice)
		}
		if err := s.finish(t, m); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestWhateverIsAdoptedSkipsNothing(t *testing.T) {
	adopted, tried := map[string]int{}, map[string]int{}
	for seed := range uint64(8000) {
		random := rand.New(rand.NewPCG(seed, 1))
		identical, cleaning := seed%2 == 0, []string{"uncleaned", "trimmed", "compacted", "compacted with aborts"}[seed/2%4]
		s := tell(random, identical, cleaning != "compacted" && (cleaning == "compacted with aborts" || random.IntN(2) == 0))
		for _, l := range []*model.Log{s.source, s.target} {
			if cleaning == "trimmed" {
				l.Trim(somewhere(random, min(l.End, s.stopped)))
			} else if cleaning != "uncleaned" {
				l.Compact(somewhere(random, min(l.End, s.stopped)), false)
			}
		}
		kind := fmt.Sprint(cleaning, map[bool]string{true: ", identical"}[identical])
		tried[kind]++
		m, _, err := alignLogs(t, s.source, s.target, small)
		if errors.As(err, new(refusal)) {
			continue
		}
		adopted[kind]++
		if err == nil {
			err = s.finish(t, m)
		}
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if !identical && s.committed(s.reached, m.End.Source) > 0 {
			t.Fatalf("seed %d: goes on from %d, but only %d was reached", seed, m.End.Source, s.reached)
		}
	}
	t.Log(adopted, tried)
	for kind, percent := range map[string]int{"uncleaned": 100, "uncleaned, identical": 100, "trimmed": 90, "trimmed, identical": 90, "compacted": 90, "compacted, identical": 90} {
		if adopted[kind]*100 < percent*tried[kind] {
			t.Errorf("%s: only %d of %d were adopted", kind, adopted[kind], tried[kind])
		}
	}
}

func TestAnyRecordLeftOutOrPutInIsRefused(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 2))
		s := tell(random, false, seed%2 == 0)
		victim := s.whole[somewhere(random, s.stopped-1)]
		if victim.Kind != contents.Committed || victim.Offset >= s.stopped-1 {
			continue
		}
		without, with := new(model.Log), new(model.Log)
		for _, e := range s.target.Entries {
			if with.Append(e, e.Kind); e.Sum != victim.Sum {
				without.Append(e, e.Kind)
			} else {
				with.Append(model.Record("other", "v", e.Timestamp), contents.Committed)
			}
		}
		for _, target := range []*model.Log{without, with} {
			if _, _, err := alignLogs(t, s.source, target, small); !errors.As(err, new(refusal)) {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	}
}

func TestTheSourceIsReadAboutTwiceOrElseRefused(t *testing.T) {
	for _, ordered := range []bool{true, false} {
		source, target, random := new(model.Log), new(model.Log), rand.New(rand.NewPCG(3, 0))
		for n := range int64(6000) {
			e := model.Record(fmt.Sprint(n%3000), "v", map[bool]int64{true: n, false: random.Int64N(6000)}[ordered])
			source.Append(e, contents.Committed)
			target.Append(e, contents.Committed)
		}
		source.Compact(5000, false)
		x := sizes{zoneRecords: 100, keptZones: 4, rereads: defaultSizes.rereads}
		if ordered {
			x.rereads = 2
		}
		if _, _, err := alignLogs(t, source, target, x); !errors.Is(err, map[bool]error{false: errScattered}[ordered]) {
			t.Errorf("with ordered %v: %v", ordered, err)
		}
	}
}
