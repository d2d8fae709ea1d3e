package lane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

// markerLimit is how long a coordinator may take to write a fence's markers.
const markerLimit = 10 * time.Second

// inquiry asks what a target partition has past a head's Done.
type inquiry struct {
	ledger.Head
	// fence has the head's Writer fenced first, so that the answer is final.
	fence bool
	// landed, if set, is a batch that was acknowledged further on than it should have been.
	landed *stretch
}

// stretch is records of the target that one producer wrote in a row.
type stretch struct {
	offsetmap.Span
	// ours means the head's Writer, and the first record then has this sequence.
	ours     bool
	sequence kafka.Sequence
}

// finding answers an inquiry.
type finding struct {
	stretches  []stretch
	start, end stream.Offset
	err        error
}

// lookWarily is look, but fences no log that ends below Done: markers would fill the place of lost records.
func lookWarily(ctx context.Context, c *kafka.Cluster, w *kafka.Writer, inquiries []inquiry) ([]finding, error) {
	var unfenced []kafka.Partition
	for _, q := range inquiries {
		if q.fence {
			unfenced = append(unfenced, q.Partition)
		}
	}
	ends, findings := c.Offsets(ctx, kafka.End, unfenced...), make([]finding, len(inquiries))
	var sound []inquiry
	var places []int
	for i, q := range inquiries {
		if end := ends[q.Partition]; q.fence && (end.Err != nil || end.Offset < q.Done.Target) {
			findings[i] = finding{end: end.Offset, err: end.Err}
		} else {
			sound, places = append(sound, q), append(places, i)
		}
	}
	found, err := look(ctx, c, w, sound)
	for i, f := range found {
		findings[places[i]] = f
	}
	return findings, err
}

// look answers inquiries. After an error the writer must not be used.
func look(ctx context.Context, c *kafka.Cluster, w *kafka.Writer, inquiries []inquiry) ([]finding, error) {
	var all, unfenced []kafka.Partition
	for _, q := range inquiries {
		if all = append(all, q.Partition); q.fence {
			unfenced = append(unfenced, q.Partition)
		}
	}
	refused, err := w.Mark(ctx, unfenced...)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(markerLimit)
	starts, ends := c.Offsets(ctx, kafka.Start, all...), c.Offsets(ctx, kafka.End, all...)
	findings := make([]finding, len(inquiries))
	for i, q := range inquiries {
		start, end := starts[q.Partition], ends[q.Partition]
		f := &findings[i]
		if *f = (finding{start: start.Offset, end: end.Offset, err: cmp.Or(refused[q.Partition], start.Err, end.Err)}); f.err == nil {
			f.err = f.read(ctx, c, w.Producer, q, deadline)
		}
	}
	return findings, nil
}

var errEnough = errors.New("the rest need not be read")

// read fills in the stretches. With a fence it reads on until it has met self's marker.
func (f *finding) read(ctx context.Context, c *kafka.Cluster, self kafka.Producer, q inquiry, deadline time.Time) error {
	if q.landed != nil {
		f.end = q.landed.From
	}
	marked := !q.fence
	for at := max(q.Done.Target, f.start); ; {
		err := c.Scan(ctx, kafka.End, q.Partition, at, f.end, func(b kafka.Batch) error {
			if b.EndsTransaction() {
				marked = marked || self.Wrote(b.Header)
			} else if b.Records > 0 {
				f.add(stretch{offsetmap.Span{From: max(b.Base, at), To: b.End()}, q.Writer.Wrote(b.Header), kafka.Sequence(b.BaseSequence)})
			}
			if len(q.Plan) == 0 && len(f.stretches) > 0 {
				return errEnough
			}
			return nil
		})
		switch {
		case err != nil && !errors.Is(err, errEnough):
			return err
		case q.landed != nil:
			f.stretches, f.end = append(f.stretches, *q.landed), q.landed.To
			return nil
		// A log that ends below Done has the marker there.
		case marked, f.end < q.Done.Target:
			return nil
		case time.Now().After(deadline) || !kafka.Pause(ctx, kafka.RetryAfter/5):
			return fmt.Errorf("the marker that fences the last worker has not reached %s of %s", q.Partition, c.Name)
		}
		at = max(at, f.end)
		if f.end, err = c.Offset(ctx, kafka.End, q.Partition); err != nil {
			return err
		}
	}
}

func (f *finding) add(s stretch) {
	if n := len(f.stretches); n > 0 {
		last := &f.stretches[n-1]
		if last.ours == s.ours && (!s.ours || (last.To == s.From && last.sequence.Plus(last.Len()) == s.sequence)) {
			last.To = s.To
			return
		}
	}
	f.stretches = append(f.stretches, s)
}

// settle brings the head up to a finding, and returns how many of the plan's records had landed. It
// counts only those that a sequence proves, so it never skips one. One that the target has cleaned away,
// with all that followed it, is copied again. With pending, a batch may yet land.
func (p *progress) settle(f finding, pending bool) (landed int64) {
	if f.end < p.Done.Target {
		p.notice(shrunk(p.Partition, offsetmap.Span{}))
		return 0
	}
	if p.has(ledger.Shrunk) && p.Fault.Offsets.Len() == 0 {
		// The short end was the word of a deposed leader.
		p.mend(ledger.Shrunk)
	}
	foreign := false
	for _, s := range f.stretches {
		cleaned := s.sequence.Since(p.Sequence)
		if !s.ours || cleaned > int64(s.From-p.Done.Target) || !p.plans(cleaned+s.Len()) {
			foreign = true
			continue
		}
		if between := (offsetmap.Span{From: p.Done.Target, To: s.From}); foreign {
			p.setAside(between)
			p.notice(foreignWrites(p.Partition, between))
		}
		if cleaned > 0 {
			p.pass(cleaned)
		}
		p.credit(s.Len(), s.From)
		foreign, landed = false, landed+cleaned+s.Len()
	}
	rest := offsetmap.Span{From: p.Done.Target, To: f.end}
	switch {
	case p.Returning && (foreign || f.start > rest.From):
		p.setAside(rest)
	case foreign:
		// Done stays before them, so that a promotion of this cluster copies them back.
		p.notice(foreignWrites(p.Partition, rest))
	case rest.Len() > 0 && (!pending || landed > 0):
		p.Done.Target, p.dirty = f.end, true
	}
	if p.Returning {
		p.Returning, p.dirty = false, true
	}
	return landed
}

// notice sets a fault that a look has found, which the next would find too. It does not replace one that
// might not be found again: accepting the new one would go on past both.
func (p *progress) notice(f ledger.Fault) {
	certain := p.has(ledger.Shrunk) && p.Fault.Offsets.Len() > 0
	if !certain && !p.has(ledger.Diverged, ledger.Recreated, ledger.Reseeding) {
		p.setFault(f)
	}
}

// plans reports whether the plan has so many records.
func (p *progress) plans(count int64) bool {
	for _, s := range p.Plan {
		if count -= s.Len(); count <= 0 {
			return true
		}
	}
	return false
}
