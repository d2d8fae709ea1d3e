package log

import (
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// Gaps lists the offsets that promotions have skipped. The caller must not change it.
func (l *Log) Gaps() stream.Gaps {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.state.gaps
}

// withMarker returns the gaps after one more batch of a marker. It leaves the old list as it was,
// for readers hold that without a lock.
func withMarker(gaps stream.Gaps, h batch.Header) stream.Gaps {
	gap := stream.Gap{Term: h.Epoch.Term(), From: h.Base, To: h.End(), Unfinished: !h.EndsGap()}
	if last := len(gaps) - 1; last >= 0 && gaps[last].Unfinished && gaps[last].To == h.Base {
		gap.From, gaps = gaps[last].From, gaps[:last]
	}
	return append(slices.Clip(gaps), gap)
}

func encodeGaps(e *encoder, gaps stream.Gaps) {
	e.count(len(gaps))
	for _, g := range gaps {
		e.int32(int32(g.Term))
		e.offset(g.From)
		e.offset(g.To)
		e.flag(g.Unfinished)
	}
}

func decodeGaps(d *decoder) (gaps stream.Gaps) {
	for range d.count() {
		gaps = append(gaps, stream.Gap{Term: stream.Term(d.int32()), From: d.offset(), To: d.offset(), Unfinished: d.flag()})
	}
	return gaps
}
