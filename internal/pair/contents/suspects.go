package contents

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// maxSuspects bounds one comparison to about 80 MB. More are taken a share at a time.
	maxSuspects = 1 << 18
	// convictingLooks is how many lookups in a row must find a key's records the same, and unequal. No
	// lookup is a snapshot: a cleaner may remove a record behind it, and the next one ahead of it.
	convictingLooks = 3
	// maxLooks ends lookups that cleaners keep disturbing.
	maxLooks = 8
)

var errOvertaken = errors.New("compaction kept changing the logs while they were compared")

// suspect is a key whose last record so far is lone.
type suspect struct {
	at   place
	side int
	// latest is what the last lookup found, and looks counts those in a row that found it.
	latest [2]held
	looks  int
}

// held is a key's last committed record in a log. The zero one is none.
type held struct {
	offset      stream.Offset
	sum         Hash
	found, live bool
}

// trySuspects looks each up in the whole of both logs, and returns the first that stays unexplained.
func (w *walk) trySuspects(ctx context.Context) (first *Difference, err error) {
	for look := 0; len(w.suspects) > 0 && first == nil; look++ {
		if look == maxLooks {
			return nil, errOvertaken
		}
		found, starts, err := w.lookUp(ctx)
		if err != nil {
			return nil, err
		}
		for key, s := range w.suspects {
			now := found[key]
			if s.at[1-s.side] < starts[1-s.side] || w.explained(s, now) {
				delete(w.suspects, key)
				continue
			}
			if s.latest != now {
				s.latest, s.looks = now, 0
			}
			s.looks++
			if w.suspects[key] = s; s.looks == convictingLooks {
				if d := w.convict(s); first == nil || before(d, first) {
					first = d
				}
			}
		}
	}
	return first, nil
}

func (w *walk) lookUp(ctx context.Context) (found map[checksum.Key][2]held, starts place, err error) {
	found = make(map[checksum.Key][2]held, len(w.suspects))
	for side, s := range w.sides {
		stable, err := s.Log.Stable(ctx)
		if err != nil {
			return nil, starts, err
		}
		c := NewCursor(s.Log, 0, stable)
		for e := range c.Below(ctx, stable) {
			if _, suspected := w.suspects[e.Key]; suspected && e.Kind == Committed && !e.Keyless {
				latest := found[e.Key]
				latest[side] = held{e.Offset, e.Sum, true, !e.Tombstone}
				found[e.Key] = latest
			}
		}
		if starts[side] = c.Start; c.Err != nil {
			return nil, starts, c.Err
		}
	}
	return found, starts, nil
}

// explained holds for a key with no value in either log, or the same in both. It also does if a later
// record has superseded the lone one, and that is for a later comparison, or in its log alone.
func (w *walk) explained(s suspect, latest [2]held) bool {
	if !latest[0].live && !latest[1].live || latest[0].sum == latest[1].sum {
		return true
	}
	for side, h := range latest {
		later := h.found && h.offset >= s.at[side] && (side != s.side || h.offset > s.at[side])
		if later && (h.offset >= w.at[side] || w.apart(side, h.offset)) {
			return true
		}
	}
	return false
}

func (w *walk) convict(s suspect) *Difference {
	what, instead := "latest value", "has no value for that key"
	if !s.latest[s.side].live {
		what = "tombstone"
	}
	if other := s.latest[1-s.side]; other.live {
		instead = fmt.Sprintf("has the value of its offset %d", other.offset)
	}
	return &Difference{
		At:     s.at.position(),
		Detail: fmt.Sprintf("that is its key's %s in %s, and %s %s", what, w.sides[s.side].Name, w.sides[1-s.side].Name, instead),
	}
}
