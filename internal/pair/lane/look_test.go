package lane

import (
	"math"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

func span(from, to stream.Offset) offsetmap.Span { return offsetmap.Span{From: from, To: to} }

func run(source, target stream.Offset, length int64) offsetmap.Run {
	return offsetmap.Run{Source: source, Target: target, Length: length}
}

func TestSettleCreditsOnlyWhatTheLogProves(t *testing.T) {
	// The sequence wraps after the plan's second record.
	const first = kafka.Sequence(math.MaxInt32 - 1)
	ours := func(from, to stream.Offset, after int64) stretch {
		return stretch{span(from, to), true, first.Plus(after)}
	}
	for _, c := range []struct {
		name               string
		finding            finding
		pending, returning bool
		source, target     stream.Offset
		runs               offsetmap.Runs
		tails              []offsetmap.Span
		cause              ledger.Cause
	}{
		{name: "nothing landed before the marker", finding: finding{end: 51}, source: 100, target: 51},
		{name: "a batch may yet land", finding: finding{end: 51}, pending: true, source: 100, target: 50},
		{
			name: "a batch spans a hole", finding: finding{stretches: []stretch{ours(50, 55, 0)}, end: 56},
			source: 112, target: 56, runs: offsetmap.Runs{run(100, 50, 3), run(110, 53, 2)},
		},
		{
			name: "the first batches were cleaned away", finding: finding{stretches: []stretch{ours(54, 56, 4)}, start: 54, end: 57},
			source: 113, target: 57, runs: offsetmap.Runs{run(111, 54, 2)},
		},
		{name: "all was cleaned away", finding: finding{start: 90, end: 91}, source: 100, target: 91},
		{
			name: "a stranger wrote last", finding: finding{stretches: []stretch{ours(50, 52, 0), {Span: span(52, 60)}}, end: 61},
			source: 102, target: 52, runs: offsetmap.Runs{run(100, 50, 2)}, cause: ledger.Foreign,
		},
		{
			name: "a stranger wrote between", finding: finding{stretches: []stretch{{Span: span(50, 53)}, ours(53, 55, 0)}, end: 55},
			source: 102, target: 55, runs: offsetmap.Runs{run(100, 53, 2)}, tails: []offsetmap.Span{span(50, 53)}, cause: ledger.Foreign,
		},
		{
			name: "a batch landed twice", finding: finding{stretches: []stretch{ours(50, 52, 0), ours(52, 54, 0)}, end: 54},
			source: 102, target: 52, runs: offsetmap.Runs{run(100, 50, 2)}, cause: ledger.Foreign,
		},
		{
			name: "a former active has a tail", finding: finding{stretches: []stretch{{Span: span(51, 52)}}, end: 70}, returning: true,
			source: 100, target: 70, tails: []offsetmap.Span{span(50, 70)},
		},
		{name: "a former active has only a marker", finding: finding{end: 51}, returning: true, source: 100, target: 51},
		{name: "the target lost records", finding: finding{end: 40}, source: 100, target: 50, cause: ledger.Shrunk},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := resume(ledger.Copy{Head: ledger.Head{
				Series: 1, Done: offsetmap.Position{Source: 100, Target: 50}, Sequence: first, Returning: c.returning,
				Plan: offsetmap.Spans{span(100, 103), span(110, offsetmap.Endless)},
			}})
			p.settle(c.finding, c.pending)
			m := p.current().Map()
			if m.End.Source != c.source || m.End.Target != c.target || !slices.Equal(slices.Collect(m.All()), c.runs) || !slices.Equal(m.TargetTails, c.tails) {
				t.Errorf("done is %v, with runs %v and tails %v", m.End, slices.Collect(m.All()), m.TargetTails)
			}
			if (p.Fault == nil) != (c.cause == "") || (p.Fault != nil && p.Fault.Cause != c.cause) {
				t.Errorf("the fault is %+v", p.Fault)
			}
		})
	}
}

func TestAcceptingADivergenceSetsTheLostRecordsCopiesAside(t *testing.T) {
	lost := diverged(kafka.Partition{}, span(15, 30))
	c := accept(ledger.Copy{Head: ledger.Head{
		Series: 1, Done: offsetmap.Position{Source: 30, Target: 35}, Fault: &lost,
		Recent:      offsetmap.Runs{run(0, 0, 20), run(20, 25, 10)}.Pack(),
		TargetTails: []ledger.Tail{{Span: span(20, 25)}},
	}})
	m := c.Map()
	if !slices.Equal(slices.Collect(m.All()), offsetmap.Runs{run(0, 0, 15)}) || m.End != (offsetmap.Position{Source: 15, Target: 35}) ||
		!slices.Equal(m.TargetTails, []offsetmap.Span{span(15, 20), span(20, 25), span(25, 35)}) || c.Fault != nil || c.Series != 0 {
		t.Fatalf("the map is %v, %+v", slices.Collect(m.All()), m)
	}
}

func TestAHeadStaysSmallAndItsMapFollowsRetention(t *testing.T) {
	p := resume(ledger.Copy{Head: ledger.Head{Series: 1}})
	for i := range stream.Offset(5000) {
		p.Plan = offsetmap.Spans{span(10*i, 10*i+1+i%7)}
		p.credit(p.Plan[0].Len(), p.Done.Target)
		if p.records(nil); p.Recent.Size() >= chunkBytes {
			t.Fatalf("the head has %d bytes of runs", p.Recent.Size())
		}
	}
	before, start := p.current().Map(), p.Done.Target/2
	p.prune(start)
	after := p.current().Map()
	if len(p.Stale) == 0 || len(p.Stale)+len(after.Chunks) != len(before.Chunks) || after.Chunks[0].End().Target <= start {
		t.Fatalf("of %d chunks, %d are left and %d deleted", len(before.Chunks), len(after.Chunks), len(p.Stale))
	}
	for at := start; at < p.Done.Target; at++ {
		if after.Backward(at) != before.Backward(at) {
			t.Fatalf("offset %d, which the target still has, translates anew", at)
		}
	}
}

func TestALookHidesNoFaultThatCouldNotBeFoundAgain(t *testing.T) {
	none := kafka.Partition{}
	for _, f := range []ledger.Fault{shrunk(none, span(45, 50)), diverged(none, span(90, 100)), recreated(none), {Cause: ledger.Reseeding}} {
		p := resume(ledger.Copy{Head: ledger.Head{Series: 1, Done: offsetmap.Position{Source: 100, Target: 50}, Fault: &f}})
		for _, found := range []finding{{end: 48}, {end: 50}, {stretches: []stretch{{Span: span(50, 60)}}, end: 60}} {
			if p.settle(found, false); p.Fault == nil || *p.Fault != f {
				t.Errorf("after %+v, %s has become %+v", found, f.Cause, p.Fault)
			}
		}
	}
}

func TestAPartitionThatIsNoLongerCopiedLeavesTheLanesQueue(t *testing.T) {
	l := &lane{Config: Config{Survey: NewSurvey(ledger.Pair{})}, source: &layout{}, target: &layout{}}
	p := &partition{queue: []piece{{}}, queued: maxLaneQueuedBytes, next: 10}
	if l.locate(p); p.queued != 0 || p.next != p.Done.Source {
		t.Fatalf("%d bytes, up to offset %d, hold up the lane's fetches", p.queued, p.next)
	}
}
