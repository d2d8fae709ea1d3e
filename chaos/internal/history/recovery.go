package history

import (
	"sort"
	"time"
)

// Recovery is how service returned after a moment in a history.
type Recovery struct {
	// Silent lists the partitions that have acknowledged no record sent after that moment. When it
	// is empty, Produced is the time at which the last of them did.
	Silent   []int32
	Produced time.Duration
	// Committed is the time at which the consumer group first had a commit acknowledged that it sent
	// after that moment, or zero if it has not.
	Committed time.Duration
}

// Complete reports whether both producers and the group are served again.
func (r Recovery) Complete() bool { return len(r.Silent) == 0 && r.Committed > 0 }

// RecoveryAfter may be asked of an unfinished history. Its cost grows with what was sent after the
// moment, not before.
func (h *History) RecoveryAfter(moment time.Duration) Recovery {
	first := make(map[int32]time.Duration, h.Partitions)
	from := sort.Search(len(h.Sends), func(i int) bool { return h.Sends[i].Sent > moment })
	for _, s := range h.Sends[from:] {
		if at, ok := first[s.Partition]; s.Acked && (!ok || s.Done < at) {
			first[s.Partition] = s.Done
		}
	}

	var r Recovery
	for p := range int32(h.Partitions) {
		if at, ok := first[p]; ok {
			r.Produced = max(r.Produced, at)
		} else {
			r.Silent = append(r.Silent, p)
		}
	}

	from = sort.Search(len(h.Commits), func(i int) bool { return h.Commits[i].Sent > moment })
	for _, c := range h.Commits[from:] {
		if c.Acked && c.Group == h.Group && (r.Committed == 0 || c.Done < r.Committed) {
			r.Committed = c.Done
		}
	}
	return r
}

// SendsAt counts the records that had been acknowledged at a moment, and those that were waiting.
func (h *History) SendsAt(moment time.Duration) (acked, inFlight int) {
	for _, s := range h.Sends {
		switch {
		case s.Sent > moment:
		case s.Done == 0 || s.Done > moment:
			inFlight++
		case s.Acked:
			acked++
		}
	}
	return acked, inFlight
}
