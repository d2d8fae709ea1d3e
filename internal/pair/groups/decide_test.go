package groups

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/stream"
)

// The term is 3, and the source's offsets are 1,000 above the target's.
func TestDecide(t *testing.T) {
	wrote := func(term stream.Term, offset, before stream.Offset) mark {
		return mark{term, offset + 1000, offset, before}
	}
	reverse := func(read, wrote stream.Offset) mark { return mark{2, read, wrote + 1000, none} }
	for _, c := range []struct {
		name               string
		held, next, wanted stream.Offset
		metadata           string
		stranded           bool
		own, reverse       mark
		verdict            verdict
		before             stream.Offset
	}{
		{name: "a new group", held: none, wanted: 0, verdict: move, before: none},
		{name: "an expired offset", held: none, wanted: 50, own: wrote(3, 50, none), verdict: move, before: none},
		{name: "nothing has changed", held: 50, wanted: 50, own: wrote(3, 50, none), verdict: agreed, before: none},
		{name: "a commit is seen to have landed", held: 20, wanted: 20, own: wrote(3, 20, 50), verdict: agreed, before: none},
		{name: "the group got there by itself", held: 70, wanted: 70, own: wrote(3, 50, none), verdict: agreed, before: none},
		{name: "only the metadata changed", held: 50, wanted: 50, metadata: "new", own: wrote(3, 50, none), verdict: move, before: 50},
		{name: "progress", held: 50, wanted: 60, own: wrote(3, 50, none), verdict: move, before: 50},
		{name: "a rewind", held: 50, wanted: 20, own: wrote(3, 50, none), verdict: move, before: 50},
		{name: "a rewind that a crash cut short", held: 50, wanted: 20, own: wrote(3, 20, 50), verdict: move, before: 50},
		{name: "a rewind after a commit of unknown fate", held: 60, wanted: 20, own: wrote(3, 60, 50), verdict: move, before: 60},
		{name: "its own progress", held: 70, wanted: 60, own: wrote(3, 50, none), verdict: keepOwn},
		{name: "its own progress, back to where a rewind began", held: 50, wanted: 20, own: wrote(3, 20, none), verdict: keepOwn},
		{name: "its own progress is passed", held: 70, wanted: 80, own: wrote(3, 50, none), verdict: move, before: none},
		{name: "someone else's offset ahead", held: 70, wanted: 0, verdict: keepOwn},
		{name: "someone else's offset behind", held: 0, wanted: 10, verdict: move, before: none},

		{name: "turned: progress", held: 50, wanted: 60, reverse: reverse(50, 50), verdict: move, before: 50},
		{name: "turned: a rewind before the first pass", held: 50, wanted: 20, reverse: reverse(50, 50), verdict: move, before: 50},
		{name: "turned: progress that was never mirrored", held: 70, wanted: 60, reverse: reverse(50, 50), verdict: keepOwn},
		{name: "turned: a rewind that was never mirrored", held: 20, wanted: 50, reverse: reverse(50, 50), verdict: keepOwn},
		{name: "turned: a raised offset does not echo", held: 10, wanted: 50, reverse: reverse(10, 50), verdict: keepOwn},
		{name: "turned: a fenced commit does not echo", held: 80, wanted: 50, reverse: mark{2, 80, 1080, 1050}, verdict: keepOwn},
		{name: "turned: only markers lie between", held: 50, next: 52, wanted: 52, reverse: reverse(50, 52), verdict: move, before: 50},
		{name: "turned: an expired offset", held: none, wanted: 50, reverse: reverse(50, 50), verdict: move, before: none},
		{name: "turned: an older mark of ours is void", held: 70, wanted: 60, own: wrote(1, 70, none), reverse: reverse(50, 50), verdict: keepOwn},
		{name: "a rewind to what the other direction once wrote", held: 60, wanted: 50, own: wrote(3, 60, none), reverse: reverse(50, 50), verdict: move, before: 60},

		{name: "in a tail", held: 120, wanted: 100, stranded: true, reverse: reverse(120, 100), verdict: keepStranded},
		{name: "in a tail, with a rewind", held: 120, wanted: 20, stranded: true, reverse: reverse(120, 100), verdict: keepStranded},
		{name: "in a tail that was ours", held: 120, wanted: 100, stranded: true, own: wrote(3, 120, none), verdict: keepStranded},
		{name: "in a tail, and read on", held: 120, wanted: 160, stranded: true, reverse: reverse(120, 100), verdict: move, before: 120},
	} {
		got, m := decide(facts{
			term: 3, source: c.wanted + 1000, wanted: kafka.Commit{Offset: c.wanted, Metadata: c.metadata},
			held: kafka.Commit{Offset: c.held}, next: cmp.Or(c.next, c.held), stranded: c.stranded, own: c.own, reverse: c.reverse,
		})
		want := wrote(3, c.wanted, c.before)
		if c.verdict > move {
			want = c.own
		}
		if got != c.verdict || m != want {
			t.Errorf("%s: verdict %d and mark %+v, not %d and %+v", c.name, got, m, c.verdict, want)
		}
	}
}

func TestExceptionsAreMergedOrderedAndLimited(t *testing.T) {
	f := findings{map[finding]bool{}, map[string]bool{}}
	for i := range ledger.MaxGroupExceptions + 7 {
		f.fail(fmt.Sprintf("g%05d", i), "b", kerr.GroupAuthorizationFailed)
	}
	f.fail("g00000", "a", kerr.TopicAuthorizationFailed)
	for i := range maxTopics {
		f.fail("g00001", fmt.Sprint(i), kerr.TopicAuthorizationFailed)
	}
	listed, unlisted := f.list(func(finding) bool { return true })
	if len(listed) != ledger.MaxGroupExceptions || unlisted != 7 || len(f.unsure) != 0 {
		t.Fatalf("%d are listed and %d not, and %v are unsure", len(listed), unlisted, f.unsure)
	}
	if !slices.Equal(listed[0].Topics, []string{"a", "b"}) || listed[1].Topics != nil || listed[2].Reason != ledger.GroupDenied {
		t.Fatalf("the first are %+v", listed[:3])
	}
}
