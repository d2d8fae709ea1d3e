package stream

// Term rises at every promotion. The first is 1.
type Term int32

// Epoch is a leader epoch: its high bits are the term, its low bits count the partition's
// elections within that term. So a term's epochs exceed all that an earlier term could have issued.
type Epoch int32

// NoEpoch stands where Kafka's protocol has -1.
const NoEpoch Epoch = -1

const electionBits = 18

// The limits that follow from an epoch being an int32.
const (
	MaxTerm      Term = 1<<(31-electionBits) - 1
	MaxElections      = 1<<electionBits - 1
)

// Epoch is the epoch of a partition that has had so many elections in this term.
func (t Term) Epoch(elections int32) Epoch { return Epoch(int32(t)<<electionBits | elections) }

// Term is the term that issued the epoch.
func (e Epoch) Term() Term { return Term(e >> electionBits) }

// EpochStart is the offset of the first record that an epoch wrote.
type EpochStart struct {
	Epoch Epoch  `json:"epoch"`
	Start Offset `json:"start"`
}

// History says which epoch wrote each record of a log. One leader writes each epoch and never
// writes an offset twice, so logs that agree on an offset's epoch agree on everything up to it.
type History struct {
	// Epochs lists only those that wrote a record. Both fields rise strictly.
	Epochs []EpochStart `json:"epochs"`
	End    Offset       `json:"end"`
}

// EndOf finds the highest epoch that is at most e, and where it ends. If every record is of a later
// epoch, the answer is e and the log's first offset, as in Kafka.
func (h History) EndOf(e Epoch) (Epoch, Offset) {
	end := h.End
	for i := len(h.Epochs) - 1; i >= 0; i-- {
		if h.Epochs[i].Epoch <= e {
			return h.Epochs[i].Epoch, end
		}
		end = h.Epochs[i].Start
	}
	return e, end
}

// Before is the part of the history that earlier terms wrote.
func (h History) Before(t Term) History {
	for n := len(h.Epochs); n > 0 && h.Epochs[n-1].Epoch.Term() >= t; n-- {
		h = History{Epochs: h.Epochs[:n-1], End: h.Epochs[n-1].Start}
	}
	return h
}

// Last is the epoch of the last record, or NoEpoch.
func (h History) Last() Epoch {
	if len(h.Epochs) == 0 {
		return NoEpoch
	}
	return h.Epochs[len(h.Epochs)-1].Epoch
}

// At is the epoch of the record at o, or NoEpoch if there is none.
func (h History) At(o Offset) Epoch {
	for i := len(h.Epochs) - 1; i >= 0 && o < h.End; i-- {
		if h.Epochs[i].Start <= o {
			return h.Epochs[i].Epoch
		}
	}
	return NoEpoch
}

// Shared is the end of the longest prefix that two logs have in common.
func (h History) Shared(other History) Offset {
	mine, theirs := h.End, other.End
	for i, j := len(h.Epochs)-1, len(other.Epochs)-1; i >= 0 && j >= 0; {
		switch a, b := h.Epochs[i], other.Epochs[j]; {
		case a.Epoch == b.Epoch:
			return min(mine, theirs)
		case a.Epoch > b.Epoch:
			mine, i = a.Start, i-1
		default:
			theirs, j = b.Start, j-1
		}
	}
	return 0
}
