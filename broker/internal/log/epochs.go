package log

import (
	"slices"
	"sort"

	"github.com/holdfast/holdfast/internal/stream"
)

// epochs says which epoch wrote an offset, or NoEpoch if it cannot tell. A batch's CRC does not
// cover its epoch, so only such a second record can show that it has changed: the log's history
// while the store is open, and the checkpoint's and the journal's spans during recovery.
type epochs interface {
	At(stream.Offset) stream.Epoch
}

// epochSpan is offsets that one epoch wrote.
type epochSpan struct {
	epoch stream.Epoch
	Span
}

// epochSpans are in order and do not overlap, but may have gaps. They are stored as:
//
//	| count 4 | epoch 4 | base offset 8 | end offset 8 | ...
type epochSpans []epochSpan

const epochSpanBytes = 20

// spansOf describes the part of a history that lies within a span.
func spansOf(h stream.History, within Span) (spans epochSpans) {
	end := min(h.End, within.End)
	for i := len(h.Epochs) - 1; i >= 0 && end > within.Base; i-- {
		if base := max(h.Epochs[i].Start, within.Base); base < end {
			spans, end = append(spans, epochSpan{h.Epochs[i].Epoch, Span{base, end}}), base
		}
	}
	slices.Reverse(spans)
	return spans
}

func (s epochSpans) At(o stream.Offset) stream.Epoch {
	if i := s.after(o); i < len(s) && s[i].Base <= o {
		return s[i].epoch
	}
	return stream.NoEpoch
}

// after is the index of the first span that ends above o.
func (s epochSpans) after(o stream.Offset) int {
	return sort.Search(len(s), func(i int) bool { return s[i].End > o })
}

// add notes the parts of a span that are not yet known.
func (s *epochSpans) add(next epochSpan) {
	for i := s.after(next.Base); next.Base < next.End; i++ {
		gap := next
		if i < len(*s) {
			gap.End = min(gap.End, (*s)[i].Base)
		}
		if gap.Base < gap.End {
			*s = slices.Insert(*s, i, gap)
		}
		next.Base = (*s)[i].End
	}
}

// truncate forgets the offsets from to onwards.
func (s *epochSpans) truncate(to stream.Offset) {
	i := s.after(to)
	if i < len(*s) && (*s)[i].Base < to {
		(*s)[i].End = to
		i++
	}
	*s = (*s)[:i]
}

func (s epochSpans) encode(e *encoder) {
	e.count(len(s))
	for _, span := range s {
		e.int32(int32(span.epoch))
		e.offset(span.Base)
		e.offset(span.End)
	}
}

func (s *epochSpans) decode(d *decoder) {
	for range d.count() {
		s.add(epochSpan{stream.Epoch(d.int32()), Span{d.offset(), d.offset()}})
	}
}

// syncedEntry says that the segments are durable up to end. It carries the epochs of what that
// makes durable, or as many as an entry has room for.
func (l *Log) syncedEntry(kind entryKind, end stream.Offset) entry {
	l.mu.RLock()
	spans := spansOf(l.state.history, Span{l.durable.end, end})
	l.mu.RUnlock()
	var e encoder
	spans[:min(len(spans), int(l.store.options.LargeBytes/epochSpanBytes))].encode(&e)
	return entry{kind: kind, log: l, span: Span{End: end}, data: e}
}
