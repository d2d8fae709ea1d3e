package lane

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// A head keeps its recent runs, which it repeats at every write, until they reach either size.
	chunkBytes = 512
	chunkRuns  = 4096
	// maxRemembered is how many tails, and how many lost spans, a head keeps.
	maxRemembered = 64
)

// progress is a head that is being changed. It does no I/O. Its Plan is the stored one, less what has
// been credited.
type progress struct {
	ledger.Copy
	// recent takes the place of the head's.
	recent offsetmap.Runs
	// unstored means that the series is new, and its chunks are not in the ledger yet.
	unstored bool
	dirty    bool
}

func resume(c ledger.Copy) progress {
	c.Stored, c.Stale = slices.Clip(c.Stored), slices.Clip(c.Stale)
	return progress{Copy: c, recent: slices.Collect(c.Recent.All()), dirty: len(c.Stale) > 0}
}

// replace is the progress of a head that takes the place of old, which may be nil. A head of series 0
// gets a new series, unless it only tells of a fault.
func replace(old *ledger.Copy, c ledger.Copy) progress {
	p := resume(c)
	p.dirty = true
	if c.Series == 0 && (c.Fault == nil || len(c.Stored) > 0) {
		p.Series, p.unstored = 1+rand.Int64N(1<<50), true
	}
	if old != nil && old.Series != p.Series {
		p.Stale = slices.Clip(old.Stale)
		for _, chunk := range old.Stored {
			p.Stale = append(p.Stale, old.DeleteChunk(chunk))
		}
	}
	return p
}

// current is the head as it stands, for a reader.
func (p *progress) current() *ledger.Copy {
	c := p.Copy
	c.Recent = p.recent.Pack()
	return &c
}

// pass counts the plan's next records as written, and returns their source offsets.
func (p *progress) pass(count int64) (offsets offsetmap.Spans) {
	offsets, p.Plan = p.Plan.Split(count)
	p.Sequence, p.dirty = p.Sequence.Plus(count), true
	p.Done.Source, p.Epoch = offsets[len(offsets)-1].To, stream.NoEpoch
	p.SourceEnd = max(p.SourceEnd, p.Done.Source)
	return offsets
}

// credit enters the plan's next records in the map, from an offset of the target on.
func (p *progress) credit(count int64, at stream.Offset) {
	for _, s := range p.pass(count) {
		p.recent = p.recent.With(offsetmap.Run{Source: s.From, Target: at, Length: s.Len()})
		at += stream.Offset(s.Len())
	}
	p.Done.Target = at
}

// prune forgets the chunks whose records the target no longer has.
func (p *progress) prune(start stream.Offset) {
	for !p.unstored && len(p.Stored) > 0 && p.Stored[0].End().Target <= start {
		p.Stale, p.Stored, p.dirty = append(p.Stale, p.DeleteChunk(p.Stored[0])), p.Stored[1:], true
	}
}

// remember appends to a list that others may share.
func remember[T any](list []T, item T) []T {
	return append(slices.Clone(list[max(0, len(list)-maxRemembered+1):]), item)
}

// setAside records a tail of the target, and goes on after it.
func (p *progress) setAside(s offsetmap.Span) {
	p.TargetTails = remember(p.TargetTails, ledger.Tail{Span: s, Term: p.Term})
	p.Done.Target, p.dirty = s.To, true
}

func (p *progress) has(causes ...ledger.Cause) bool {
	return p.Fault != nil && slices.Contains(causes, p.Fault.Cause)
}

func (p *progress) setFault(f ledger.Fault) {
	if f.Since = time.Now(); p.has(f.Cause) {
		f.Since = p.Fault.Since
	}
	if p.Fault == nil || *p.Fault != f {
		p.Fault, p.dirty = &f, true
	}
}

func (p *progress) mend(causes ...ledger.Cause) {
	if p.has(causes...) {
		p.Fault, p.dirty = nil, true
	}
}

// records stores the head with a plan. The ledger is whole after each group, so a crash may come between any two.
func (p *progress) records(plan offsetmap.Spans) (groups [][]ledger.Record) {
	if p.unstored {
		for _, c := range p.Stored {
			groups = append(groups, []ledger.Record{p.PutChunk(c)})
		}
	}
	var together []ledger.Record
	for {
		n := min(len(p.recent), chunkRuns)
		if p.Recent = p.recent[:n].Pack(); n < chunkRuns && p.Recent.Size() < chunkBytes {
			break
		}
		together, p.Stored, p.recent = append(together, p.PutChunk(p.Recent)), append(p.Stored, p.Recent), p.recent[n:]
	}
	h := p.Head
	h.Plan = plan
	groups = append(groups, append(together, h.Record()))
	for _, r := range p.Stale {
		groups = append(groups, []ledger.Record{r})
	}
	p.Stale, p.unstored, p.dirty = nil, false, false
	return groups
}
