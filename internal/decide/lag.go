package decide

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// A backlog notes a time at most this often, and less often as it ages, so that a day of it takes
// some 250 marks. An age is overstated by one such step at most.
const (
	finestMark  = 10 * time.Millisecond
	marksPerAge = 16
)

// backlog says when the records that a standby lacks were committed.
type backlog []mark

// mark says that the records from an offset on were committed no earlier than a time.
type mark struct {
	from stream.Offset
	at   Tick
}

// add notes that the records from an offset on have just been committed.
func (b *backlog) add(from, confirmed stream.Offset, now Tick) {
	marks := *b
	if confirmed >= from {
		marks = marks[:0]
	}
	if n := len(marks); n == 0 || now-marks[n-1].at >= max(finestMark, (now-marks[0].at)/marksPerAge) {
		marks = append(marks, mark{from, now})
	}
	*b = marks
}

func (b *backlog) trim(confirmed stream.Offset) {
	passed := 0
	for passed+1 < len(*b) && (*b)[passed+1].from <= confirmed {
		passed++
	}
	*b = slices.Delete(*b, 0, passed)
}

func (s *standby) lag(committed stream.Offset, now Tick) time.Duration {
	if s.confirmed() >= committed || len(s.backlog) == 0 {
		return 0
	}
	return now - s.backlog[0].at
}

// Lag is how far a standby is behind what its partition has committed.
type Lag struct {
	// Known is false until the standby has told this leader where it is. Confirmed is then 0.
	Known     bool
	Confirmed stream.Offset
	// Age is that of the oldest record that it lacks. If AtLeast is set, that was committed before
	// this leader knew that it was lacking, and may be older.
	Age     time.Duration
	AtLeast bool
	// Linked is set while a stream to it is open.
	Linked bool
	// Slowing is set while producers wait for it, or for a reservation.
	Slowing bool
}

// Lag measures a standby of a mirrored partition.
func (l *Leader) Lag(region string, now Tick) Lag {
	s := l.standby(region)
	at := s.confirmed()
	return Lag{
		Known: s.reported && s.incarnation == s.recorded, Confirmed: at, Age: s.lag(l.committed, now),
		AtLeast: at < l.inherited || (at < l.committed && len(s.backlog) > 0 && at < s.backlog[0].from),
		Linked:  s.linked, Slowing: l.holdsBack(s, now),
	}
}
