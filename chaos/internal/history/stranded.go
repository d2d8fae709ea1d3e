package history

import "iter"

// stranded excuses what a promotion was allowed to leave out of the topic. With MayStrand unset it
// excuses nothing.
type stranded struct {
	h      *History
	log    finalLog
	copies map[Record]bool
	// landed is the position of each value in the final log.
	landed map[Value]Position
}

func (h *History) stranded(log finalLog) stranded {
	s := stranded{h: h, log: log}
	if !h.MayStrand {
		return s
	}
	s.copies, s.landed = map[Record]bool{}, map[Value]Position{}
	for _, r := range h.Final.Salvaged {
		s.copies[r] = true
	}
	for _, r := range h.Final.Log {
		s.landed[r.Value] = r.Position
	}
	return s
}

func (s stranded) acked() (n int) {
	for r := range s.h.acks {
		if s.copies[r] {
			n++
		}
	}
	return n
}

// unsalvaged leaves out the records whose copy names the very position at which they were seen.
func (s stranded) unsalvaged(records iter.Seq[Record]) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for r := range records {
			if !s.copies[r] && !yield(r) {
				return
			}
		}
	}
}

// unexplained also leaves out a record that was read, was stranded before its producer had the ack, and
// was sent again: its first offset is then unused, and it is later in its partition.
func (s stranded) unexplained(reads []Record) iter.Seq[Record] {
	return s.unsalvaged(func(yield func(Record) bool) {
		for _, r := range reads {
			_, used := s.log.find(r.Position)
			again, sent := s.landed[r.Value]
			if resent := !used && sent && again.Partition == r.Partition && again.Offset > r.Offset; !resent && !yield(r) {
				return
			}
		}
	})
}
