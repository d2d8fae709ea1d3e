package log

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/stream"
)

// A tiered log starts below its origin: the records in between are in the object store. The log knows
// nothing of that store but which epochs wrote them, and package tier finds them by that.

// SetTiered says that segments may be offloaded, so that their summaries can stand in for an origin.
func (l *Log) SetTiered(tiered bool) { l.tiered.Store(tiered) }

// Offloaded is the offsets that are part of the log, and in none of its files.
func (l *Log) Offloaded() Span {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return Span{min(l.startLocked(), l.origin()), l.origin()}
}

// Offload deletes the segments that end at or below an offset, and leaves Start where it is. The caller
// knows the object store to have their records, unless the log has been cut since.
func (l *Log) Offload(to stream.Offset, cuts Cuts) error {
	for l.segmentsBelow(to) > 0 {
		err := l.mutate("offload", func() error {
			if l.cuts != cuts {
				return ErrTruncated
			}
			return l.dropBelow(to)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// SeedAt is Seed for a peer that has another object store. Its log then starts at the given offset,
// which is a batch boundary at or below Origin.
func (l *Log) SeedAt(at stream.Offset) (seed []byte, err error) {
	err = l.mutate("read the origin of", func() error {
		st, err := l.originState()
		if err == nil && at > st.history.End {
			err = fmt.Errorf("offset %d is above the origin at %d", at, st.history.End)
		} else if at < st.history.End {
			st = st.below(at)
		}
		seed = encodeOrigin(&st, at)
		return err
	})
	return seed, err
}

// offloadedRuns describes the offloaded records from an offset on, as part of a tail.
func (l *Log) offloadedRuns(from stream.Offset) (runs []stream.TailRun) {
	offloaded, gaps := l.Offloaded(), l.state.gaps
	for _, s := range spansOf(l.state.history, Span{max(from, offloaded.Base), offloaded.End}) {
		for at := gaps.Translate(s.Base); at < s.End; {
			to := gaps.Next(at, s.End)
			runs = append(runs, stream.TailRun{Run: stream.Run{Epoch: s.epoch, From: at, To: to}, Offloaded: true})
			at = gaps.Translate(to)
		}
	}
	return runs
}

// raiseFloor comes before a cut below Start, which takes Start back. If a crash then has the cut repeated,
// its tail must not gain records that retention has deleted from the object store.
func (l *Log) raiseFloor() error {
	floor := l.Offloaded().Base
	if floor == l.floor {
		return nil
	}
	st, err := l.originState()
	if err != nil {
		return err
	}
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if err := l.writeOrigin(&st, floor); err != nil {
		return err
	}
	return l.dropLocked(0, nil, floor)
}
