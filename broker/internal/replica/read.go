package replica

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/stream"
)

// Bounds are a partition's offsets as its leader knows them.
type Bounds struct {
	// Visible is the high watermark that clients see.
	Start, Visible, End stream.Offset
	// Settled is false while Visible may be lower than an earlier leader's.
	Settled bool
}

// Bounds returns the present offsets.
func (l *Leader) Bounds() Bounds {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	return Bounds{Start: l.r.log.Start(), Visible: l.announced, End: l.state.End(), Settled: l.state.Settled()}
}

// Read returns visible batches, from the one that holds the offset or, if that is in a gap, from the
// first after it. The caller closes the range.
func (l *Leader) Read(from stream.Offset, maxBytes int) (log.Range, error) {
	b := l.Bounds()
	var found log.Range
	var err error
	switch {
	case from < b.Start || from > b.End:
		err = kerr.OffsetOutOfRange
	case from < b.Visible:
		// Where no record follows a gap yet, its last batch tells the client that it is at the end.
		gaps := l.Gaps().Below(b.Visible)
		from = min(gaps.Translate(from), b.Visible-1)
		found, err = l.r.log.Read(from, gaps.Next(from, b.Visible), maxBytes)
		err = storageError(err)
	}
	if err = l.still(err); err != nil {
		found.Close()
		return log.Range{}, err
	}
	return found, nil
}

// OffsetForTime finds the first visible record whose timestamp is at least the given one.
func (l *Leader) OffsetForTime(timestamp int64) (log.Found, bool, error) {
	found, ok, err := l.r.log.OffsetForTime(timestamp, l.Bounds().Visible)
	return found, ok, l.still(storageError(err))
}

// MaxTimestamp finds the visible record with the highest timestamp.
func (l *Leader) MaxTimestamp() (log.Found, bool, error) {
	found, ok, err := l.r.log.MaxTimestamp(l.Bounds().Visible)
	return found, ok, l.still(storageError(err))
}

// History says which epoch wrote each record. It holds only if Done is still open afterwards.
func (l *Leader) History() stream.History { return l.r.log.History() }

// Gaps lists the offsets that promotions have skipped. It holds only as History does.
func (l *Leader) Gaps() stream.Gaps { return l.r.log.Gaps() }

// still follows a read that was made without the lock, so that a slow disk does not hold up
// appends. The log is cut only after a leadership ends: if this one has not, the read was of its log.
func (l *Leader) still(err error) error {
	select {
	case <-l.done:
		return kerr.NotLeaderForPartition
	default:
		return err
	}
}

func storageError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", kerr.KafkaStorageError, err)
}

// Watch makes a non-blocking send whenever Visible rises or the leadership ends, until cancelled.
func (l *Leader) Watch(wake chan<- struct{}) (cancel func()) {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	if l.watchers == nil {
		l.watchers = make(map[chan<- struct{}]int)
	}
	l.watchers[wake]++
	if l.ended {
		signal(wake)
	}
	return func() {
		l.r.mu.Lock()
		defer l.r.mu.Unlock()
		if l.watchers[wake]--; l.watchers[wake] == 0 {
			delete(l.watchers, wake)
		}
	}
}

func (l *Leader) wakeWatchersLocked() {
	for wake := range l.watchers {
		signal(wake)
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
