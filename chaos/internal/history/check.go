package history

import "slices"

// Verdict is the judgement of a history. One with no Anomalies kept every promise.
type Verdict struct {
	// Acked and Unacked count the sends.
	Acked, Unacked int
	CommitsAcked   int
	Anomalies      []Anomaly
}

// Count is the number of cases of one kind.
func (v Verdict) Count(kind Kind) int {
	for _, a := range v.Anomalies {
		if a.Kind == kind {
			return a.Count
		}
	}
	return 0
}

// Check judges a finished history.
func Check(h *History) Verdict {
	var v Verdict
	for _, s := range h.Sends {
		if s.Acked {
			v.Acked++
		} else {
			v.Unacked++
		}
	}
	for _, c := range h.Commits {
		if c.Acked {
			v.CommitsAcked++
		}
	}

	acks, log := h.acks(), indexLog(h.Final)
	lost, unreadable := log.missing(acks)
	gone, _ := log.missing(h.Reads)
	skipped, unseen := h.unread()
	commitsLost, commitsUnreadable := h.wrongSlots()
	v.Anomalies = slices.DeleteFunc([]Anomaly{
		atPositions(Lost, lost),
		atPositions(Unreadable, unreadable),
		atPositions(Duplicated, h.duplicates()),
		atPositions(Reordered, h.reordered()),
		atPositions(Conflict, conflicts(acks, h.Reads, h.Final.Log)),
		atPositions(Gone, gone),
		atPositions(Skipped, skipped),
		atPositions(Unseen, unseen),
		atPositions(Phantom, h.phantoms()),
		atSlots(CommitLost, commitsLost),
		atSlots(CommitUnreadable, commitsUnreadable),
	}, func(a Anomaly) bool { return a.Count == 0 })
	return v
}

// acks lists where each acknowledged value was said to be.
func (h *History) acks() []Record {
	acks := make([]Record, 0, len(h.Sends))
	for i, s := range h.Sends {
		if s.Acked {
			acks = append(acks, Record{Position: s.Position, Value: Value(i)})
		}
	}
	return acks
}

func (h *History) wasSent(v Value) bool { return v >= 0 && int(v) < len(h.Sends) }

func (h *History) wasAcked(v Value) bool { return h.wasSent(v) && h.Sends[v].Acked }

// finalLog is the final read, indexed.
type finalLog struct {
	records map[Record]bool
	reached map[int32]int64
	whole   map[int32]bool
}

func indexLog(f Final) finalLog {
	log := finalLog{records: make(map[Record]bool, len(f.Log)), reached: map[int32]int64{}, whole: f.Whole}
	for _, r := range f.Log {
		log.records[r] = true
		log.reached[r.Partition] = max(log.reached[r.Partition], r.Offset+1)
	}
	return log
}

// missing finds the records that the log does not have. Where its read stopped short, nothing is
// known of the rest.
func (l finalLog) missing(records []Record) (absent, unknown []Position) {
	for _, r := range records {
		switch {
		case l.records[r]:
		case l.whole[r.Partition] || r.Offset < l.reached[r.Partition]:
			absent = append(absent, r.Position)
		default:
			unknown = append(unknown, r.Position)
		}
	}
	return absent, unknown
}

// duplicates counts unacknowledged values too: the producers are idempotent and send each once.
func (h *History) duplicates() []Position {
	var found []Position
	seen := make([]bool, len(h.Sends))
	for _, r := range h.Final.Log {
		if !h.wasSent(r.Value) {
			continue
		}
		if seen[r.Value] {
			found = append(found, r.Position)
		}
		seen[r.Value] = true
	}
	return found
}

// reordered looks only at the first copy of each acknowledged value, since any other may land late.
func (h *History) reordered() []Position {
	var found []Position
	seen := make([]bool, len(h.Sends))
	latest := map[int]Value{}
	for _, r := range h.Final.Log {
		if !h.wasAcked(r.Value) || seen[r.Value] {
			continue
		}
		seen[r.Value] = true
		if key := h.Sends[r.Value].Key; r.Value < latest[key] {
			found = append(found, r.Position)
		} else {
			latest[key] = r.Value
		}
	}
	return found
}

func conflicts(sightings ...[]Record) []Position {
	var found []Position
	first := map[Position]Value{}
	for _, records := range sightings {
		for _, r := range records {
			if v, ok := first[r.Position]; !ok {
				first[r.Position] = r.Value
			} else if v != r.Value {
				found = append(found, r.Position)
			}
		}
	}
	return found
}

// unread finds the records of the final log that the group was never given. Being given one twice is
// no anomaly: a group delivers at least once.
func (h *History) unread() (skipped, unseen []Position) {
	read := make(map[Record]bool, len(h.Reads))
	passed := map[int32]int64{}
	for _, r := range h.Reads {
		read[r] = true
		passed[r.Partition] = max(passed[r.Partition], r.Offset)
	}
	for slot, offset := range h.Final.Offsets {
		if slot.Group == h.Group {
			passed[slot.Partition] = max(passed[slot.Partition], offset)
		}
	}
	for _, r := range h.Final.Log {
		switch {
		case read[r]:
		case r.Offset < passed[r.Partition]:
			skipped = append(skipped, r.Position)
		case h.wasAcked(r.Value):
			unseen = append(unseen, r.Position)
		}
	}
	return skipped, unseen
}

func (h *History) phantoms() []Position {
	var found []Position
	for _, records := range [][]Record{h.Reads, h.Final.Log} {
		for _, r := range records {
			if !h.wasSent(r.Value) {
				found = append(found, r.Position)
			}
		}
	}
	return found
}

// wrongSlots treats each slot as a register. It may end with the value of any commit but one that was
// acknowledged before another acknowledged commit was sent.
func (h *History) wrongSlots() (lost, unreadable []WrongSlot) {
	last := map[Slot]Commit{}
	for _, c := range h.Commits {
		if c.Acked {
			last[c.Slot] = c
		}
	}
	explained := map[Slot]bool{}
	for _, c := range h.Commits {
		overwritten := c.Acked && c.Done < last[c.Slot].Sent
		if !overwritten && h.Final.Offsets[c.Slot] == c.Offset {
			explained[c.Slot] = true
		}
	}
	for slot, c := range last {
		if found, ok := h.Final.Offsets[slot]; !ok {
			unreadable = append(unreadable, WrongSlot{Slot: slot, Acked: c.Offset, Found: NoOffset})
		} else if !explained[slot] {
			lost = append(lost, WrongSlot{Slot: slot, Acked: c.Offset, Found: found})
		}
	}
	return lost, unreadable
}
