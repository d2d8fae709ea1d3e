package replica

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// Bounds are a partition's offsets as one replica knows them.
type Bounds struct {
	// Visible is the high watermark that clients see, and Stable the last stable offset.
	Start, Stable, Visible, End stream.Offset
	// Settled is false while Visible may be lower than an earlier leader's.
	Settled bool
}

// Limit is where a reader's view of the log ends.
func (b Bounds) Limit(committed bool) stream.Offset {
	if committed {
		return b.Stable
	}
	return b.Visible
}

// Bounds returns the present offsets.
func (l *Leader) Bounds() Bounds {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	return boundsOf(l.r.log, l.announced, l.state.End(), l.state.Settled())
}

func boundsOf(l *log.Log, visible, end stream.Offset, settled bool) Bounds {
	b := Bounds{Start: l.Start(), End: end, Settled: settled}
	b.Visible = max(visible, b.Start) // Only what was visible is ever trimmed.
	b.Stable = max(l.Stable(b.Visible), b.Start)
	return b
}

// Read returns visible batches, from the one that holds the offset or, if that is in a gap or was
// compacted away, from a later one. The caller closes the range. For offloaded records the error may wrap
// tier.ErrPending or tier.ErrFailed, and Watch then says when to ask again.
func (l *Leader) Read(from stream.Offset, maxBytes int) (log.Range, error) {
	b := l.Bounds()
	found, err := l.r.read(b, from, b.Visible, maxBytes)
	if err = l.still(err); err != nil {
		found.Close()
		return log.Range{}, err
	}
	return found, nil
}

// ReadCommitted is Read below the last stable offset, with the aborted transactions among the batches.
func (l *Leader) ReadCommitted(from stream.Offset, maxBytes int) (log.Range, []log.Aborted, error) {
	found, aborted, err := l.r.readCommitted(l.Bounds(), from, maxBytes)
	if err = l.still(err); err != nil {
		found.Close()
		return log.Range{}, nil, err
	}
	return found, aborted, nil
}

// read leaves out batches without records, which some clients cannot get past, unless no record
// follows yet. Their last, alone, then tells the client that it is at the end.
func (r *replica) read(b Bounds, from, limit stream.Offset, maxBytes int) (log.Range, error) {
	if from < b.Start || from > b.End {
		return log.Range{}, kerr.OffsetOutOfRange
	}
	for gaps := r.log.Gaps().Below(limit); from < limit; {
		from = min(gaps.Translate(from), limit-1)
		found, err := r.readEither(from, gaps.Next(from, limit), maxBytes)
		switch {
		case errors.Is(err, kerr.OffsetOutOfRange):
			return found, kerr.OffsetOutOfRange // Retention has just deleted it.
		case err != nil || !found.Hollow() || found.Len() == 0 || found.End() >= limit && found.Len() == batch.HeaderSize:
			return found.Dense(), storageError(err)
		}
		from = min(found.End(), limit-1)
		found.Close()
	}
	return log.Range{}, nil
}

func (r *replica) readCommitted(b Bounds, from stream.Offset, maxBytes int) (log.Range, []log.Aborted, error) {
	for {
		found, err := r.read(b, from, b.Stable, maxBytes)
		if err != nil {
			return found, nil, err
		}
		if aborted, err := r.log.AbortedIn(found); err == nil {
			return found, aborted, nil
		}
		found.Close() // Its file was rewritten meanwhile.
	}
}

// Transactions lists those that are open in the log. It holds only as History does.
func (l *Leader) Transactions() []log.Transaction { return l.r.log.Transactions() }

// Decided reports whether the log has a producer's marker for this decision, or for a later one.
func (l *Leader) Decided(producer int64, decision stream.Offset) bool {
	return l.r.log.Decided(producer, decision)
}

// Producers lists those that the log remembers. It holds only as History does.
func (l *Leader) Producers() []log.Producer { return l.r.log.Producers() }

// History says which epoch wrote each record. It holds only if Done is still open afterwards.
func (l *Leader) History() stream.History { return l.r.log.History() }

// Gaps lists the offsets that promotions have skipped. It holds only as History does.
func (l *Leader) Gaps() stream.Gaps { return l.r.log.Gaps() }

// still follows a read that was made without the lock, so that a slow disk does not hold up
// appends. The log is cut only after a leadership ends: if this one has not, the read was of its log.
func (l *Leader) still(err error) error {
	if !l.Serving() {
		return kerr.NotLeaderForPartition
	}
	return err
}

// Serving reports whether the leadership goes on.
func (l *Leader) Serving() bool {
	select {
	case <-l.done:
		return false
	default:
		return true
	}
}

func storageError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", kerr.KafkaStorageError, err)
}

// Watch makes a non-blocking send whenever Visible or Stable rises or the leadership ends, until cancelled.
func (l *Leader) Watch(wake chan<- struct{}) (cancel func()) {
	cancel = l.r.watch(wake)
	if !l.Serving() {
		signal(wake)
	}
	return cancel
}

func (r *replica) watch(wake chan<- struct{}) (cancel func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watchers == nil {
		r.watchers = make(map[chan<- struct{}]int)
	}
	r.watchers[wake]++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.watchers[wake]--; r.watchers[wake] == 0 {
			delete(r.watchers, wake)
		}
	}
}

func (r *replica) wakeWatchersLocked() {
	for wake := range r.watchers {
		signal(wake)
	}
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
