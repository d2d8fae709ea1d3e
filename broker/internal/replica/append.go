package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// ErrNoRoom says that the standby, or a reservation in etcd, did not make room for a batch in time.
var ErrNoRoom = errors.New("the batch does not fit within the bound on what may be stranded")

// Produce is Append, once the batch fits within the bound on what may be stranded. That wait is how
// producers are slowed. They also wait while the leader gives way. After ErrNoRoom, nothing was appended.
//
// A batch that would open a transaction gets [log.ErrUnverified]. The caller then notes Bounds().End,
// has the coordinator confirm the transaction, and comes again with that offset as verified.
func (l *Leader) Produce(ctx context.Context, deadline time.Time, h batch.Header, b []byte, verified stream.Offset) (log.Span, error) {
	r := l.r
	r.mu.Lock()
	defer r.mu.Unlock()
	fits := func() bool { return l.fitsLocked(h.Records, r.m.now()) }
	if !fits() {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		if l.awaitLocked(ctx, fits) != nil && !l.ended && !l.state.Pausing(r.m.now()) {
			return log.Span{}, ErrNoRoom
		}
	}
	now := r.m.now()
	if l.state.Closing() || l.state.Pausing(now) {
		return log.Span{}, kerr.NotLeaderForPartition
	}
	before := l.state.End()
	span, err := l.admitLocked(h, b, verified)
	if err == nil && span.End > before {
		l.timing.add(span.End, now)
	} else if err == nil {
		r.m.cfg.Metrics.Retried()
	}
	return span, err
}

// fitsLocked reports whether so many records need not wait, be it to be appended or to be refused.
func (l *Leader) fitsLocked(records int32, now decide.Tick) bool {
	return l.ended || (!l.state.Pausing(now) && (l.state.Closing() || l.state.Room(records, now)))
}

// Append stamps one validated batch in place and appends it, without waiting for any sync or peer.
// A batch that its producer has sent before gets the span of the original, to Await like any other.
func (l *Leader) Append(b []byte) (log.Span, error) { return l.AppendVerified(b, log.Unverified) }

// AppendVerified is Append for a batch that may open a transaction: see Produce.
func (l *Leader) AppendVerified(b []byte, verified stream.Offset) (log.Span, error) {
	h, err := batch.ParseHeader(b)
	if err != nil {
		return log.Span{}, err
	}
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	return l.admitLocked(h, b, verified)
}

func (l *Leader) admitLocked(h batch.Header, b []byte, verified stream.Offset) (log.Span, error) {
	if original, duplicate, err := l.checkLocked(h, verified); duplicate || err != nil {
		return original, err
	}
	return l.stampLocked(h, b)
}

// checkLocked says whether the log may take a batch next, or has it already.
func (l *Leader) checkLocked(h batch.Header, verified stream.Offset) (original log.Span, duplicate bool, err error) {
	r := l.r
	if l.ended {
		return log.Span{}, false, kerr.NotLeaderForPartition
	}
	if h.Transactional() && r.copy.Topic.Protection == decide.None {
		return log.Span{}, false, fmt.Errorf("%s is not mirrored, so a failover would tear a transaction; set holdfast.protection to async: %w",
			r.copy.Topic.Name, kerr.InvalidRecord)
	}
	// What is open here may be an earlier transaction than the batch's, whose marker is stranded.
	if h.Transactional() && stream.ProducerTerm(h.ProducerID) < r.view.Reign().Forced {
		return log.Span{}, false, fmt.Errorf("a forced failover has fenced producer %d; initialize it again: %w", h.ProducerID, kerr.InvalidProducerIDMapping)
	}
	if original, duplicate, err := r.log.CheckSequence(h); duplicate || err != nil {
		return original, duplicate, err
	}
	return log.Span{}, false, r.log.CheckTransaction(h, verified)
}

// EndTransaction appends a producer's marker, and returns the offset to Await. If the log has the
// marker of that decision or of a later one, it appends nothing, so a repeat never ends the
// producer's next transaction.
func (l *Leader) EndTransaction(producer int64, epoch int16, e batch.Ending) (stream.Offset, error) {
	return l.mark(producer, epoch, e, func() bool { return !l.r.log.Decided(producer, e.Decision) })
}

// AbortOrphan is EndTransaction for one that no coordinator will end. It appends nothing unless that
// very transaction is still open. An epoch above the transaction's fences its producer here.
func (l *Leader) AbortOrphan(t log.Transaction, epoch int16) (stream.Offset, error) {
	e := batch.Ending{Coordinator: stream.NoEpoch, Decision: batch.NoDecision}
	return l.mark(t.ProducerID, epoch, e, func() bool { return slices.Contains(l.r.log.Transactions(), t) })
}

func (l *Leader) mark(producer int64, epoch int16, e batch.Ending, due func() bool) (stream.Offset, error) {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	if l.ended {
		return 0, kerr.NotLeaderForPartition
	}
	if !due() {
		return l.r.log.TransactionalEnd(), nil
	}
	b := batch.Marker(producer, epoch, e, time.Now().UnixMilli())
	h, err := batch.ParseHeader(b)
	if err != nil {
		return 0, err
	}
	span, err := l.stampLocked(h, b)
	return span.End, err
}

func (l *Leader) stampLocked(h batch.Header, b []byte) (log.Span, error) {
	r := l.r
	if !l.state.Writable(r.m.now()) {
		return log.Span{}, kerr.NotEnoughReplicas
	}
	base := r.log.End()
	batch.Stamp(b, base, l.epoch)
	if err := l.grownLocked(r.log.Append(b), h.Transactional()); err != nil {
		return log.Span{}, storageError(err)
	}
	return log.Span{Base: base, End: r.log.End()}, nil
}

// grownLocked takes the outcome of an append to the log, and returns it.
func (l *Leader) grownLocked(err error, transactional bool) error {
	r := l.r
	if err != nil {
		l.state.AppendFailed(r.m.now())
	} else {
		if transactional {
			l.state.Transacted(r.log.End())
		}
		l.state.Appended(r.log.End(), r.m.now())
	}
	l.stepLocked()
	return err
}
