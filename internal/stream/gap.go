package stream

// Gap is the offsets that a promotion skipped, because an earlier term may have given them to
// records that this log lacks (invariant 8).
type Gap struct {
	// Term is the one that began with the gap.
	Term Term   `json:"term"`
	From Offset `json:"from"`
	To   Offset `json:"to"`
	// Unfinished is set while the log holds only the first batches of the gap's marker.
	Unfinished bool `json:"-"`
}

// Gaps are a log's gaps, in order. They are its offset map: all else translates to itself.
type Gaps []Gap

// Translate moves a position inside a gap, or at its start, to the gap's end.
func (gaps Gaps) Translate(position Offset) Offset {
	for _, g := range gaps {
		if g.From <= position && position < g.To {
			position = g.To
		}
	}
	return position
}

// Floor moves an end that is inside a gap back to the gap's start.
func (gaps Gaps) Floor(end Offset) Offset {
	for _, g := range gaps {
		if g.From < end && (end < g.To || (end == g.To && g.Unfinished)) {
			return g.From
		}
	}
	return end
}

// Below keeps the gaps that end at or below an offset.
func (gaps Gaps) Below(end Offset) Gaps {
	for len(gaps) > 0 && gaps[len(gaps)-1].To > end {
		gaps = gaps[:len(gaps)-1]
	}
	return gaps
}

// Next is where the first gap above a position begins, or limit if that is lower.
func (gaps Gaps) Next(position, limit Offset) Offset {
	for _, g := range gaps {
		if g.From > position {
			return min(g.From, limit)
		}
	}
	return limit
}

// Records counts the offsets from one position up to another that are in no gap.
func (gaps Gaps) Records(from, to Offset) int64 {
	n := max(to-from, 0)
	for _, g := range gaps {
		n -= max(min(to, g.To)-max(from, g.From), 0)
	}
	return int64(n)
}
