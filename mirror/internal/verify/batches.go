package verify

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/verdict"
)

// advance compares the next batches that begin below an offset, as many as one call sums. If they are
// equal, the agreement grows. If not, a batch that begins below end differs.
func (p *partition) advance(ctx context.Context, to stream.Offset) (equal bool, end stream.Offset, err error) {
	active, standby, err := p.askBoth(ctx, checksum.Question{From: p.known.end, To: to})
	if equal = err == nil && active.Matches(standby); equal {
		p.known.end, p.known.bytes = active.End, p.known.bytes+active.Bytes
	}
	return equal, max(active.End, standby.End), err
}

// errCompacted says that the first batch that differs is one that compaction has rewritten.
var errCompacted = errors.New("compacted")

// compacted goes by the batches, and not by the topic's settings or a cleaner's records: those may
// have changed since, and a replica may have copied the work of another.
func compacted(active, standby checksum.Answer) bool {
	return active.Thinned || standby.Thinned || active.Transactional != standby.Transactional
}

// bisect finds the first batch that differs, which begins below an offset, and then its first record
// that does. It halves offsets and not bytes, so the widest gap costs some 40 small calls.
func (p *partition) bisect(ctx context.Context, below stream.Offset) error {
	for known := p.known; known.end+1 < below; {
		middle := known.end + (below-known.end)/2
		if equal, _, err := p.advance(ctx, middle); err != nil {
			return err
		} else if !equal {
			below = middle
		}
	}
	base := p.known.end
	active, standby, err := p.askBoth(ctx, checksum.Question{From: base, To: base + 1})
	switch {
	case err != nil:
		return err
	case compacted(active, standby):
		return errCompacted
	case active.Matches(standby):
		return errChanged
	}

	// The records below low are equal, and the first that is not is at high or below.
	end := min(active.End, standby.End)
	low, high := base, end
	for low < high {
		middle := low + (high-low)/2
		ours, theirs, err := p.askBoth(ctx, checksum.Question{From: base, To: middle + 1, Records: true})
		if err != nil {
			return err
		}
		if compacted(ours, theirs) {
			return errCompacted
		}
		if ours.Sum == theirs.Sum {
			low = middle + 1
		} else {
			high = middle
		}
	}
	on := p.leaders()
	if low == end {
		p.conclude(verdict.Differs, "%s begin that batch with the same records, but encode or end it differently", on)
		return nil
	}
	p.conclude(verdict.Differs, "%s hold different records there", on)
	p.Offset = int64(low)
	return nil
}
