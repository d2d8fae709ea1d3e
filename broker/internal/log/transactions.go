package log

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// maxOpenTransactions bounds those of one partition.
const maxOpenTransactions = 4096

// Transaction is one that has records in a log, and no marker yet.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	First         stream.Offset
}

// Aborted is a transaction whose records readers must leave out: its producer's, from First up to Marker.
type Aborted struct {
	ProducerID    int64
	First, Marker stream.Offset
	// stable is an offset below which no transaction that is aborted later begins.
	stable stream.Offset
}

// transactions, like producers, depends only on the batches in the log.
type transactions struct {
	open []Transaction // by First
	// end is that of the last batch of any transaction.
	end stream.Offset
}

func (ts *transactions) find(producer int64) int {
	return slices.IndexFunc(ts.open, func(t Transaction) bool { return t.ProducerID == producer })
}

// add reports the transaction that the batch aborts, if it does.
func (ts *transactions) add(h batch.Header) (a Aborted, aborts bool) {
	if !h.Transactional() {
		return a, false
	}
	ts.end = h.End()
	i := ts.find(h.ProducerID)
	if !h.EndsTransaction() && i < 0 {
		ts.open = append(ts.open, Transaction{h.ProducerID, h.ProducerEpoch, h.Base})
	}
	if !h.EndsTransaction() || i < 0 {
		return a, false
	}
	first := ts.open[i].First
	ts.open = slices.Delete(ts.open, i, i+1)
	return Aborted{h.ProducerID, first, h.Base, ts.stable(h.End())}, !h.Ending.Commit
}

func (ts *transactions) stable(limit stream.Offset) stream.Offset {
	if len(ts.open) > 0 {
		return min(limit, ts.open[0].First)
	}
	return limit
}

// Stable is where the oldest open transaction begins, or limit if that is lower. A marker counts from
// the moment it is in the log, for the coordinator's decision was protected before that.
func (l *Log) Stable(limit stream.Offset) stream.Offset {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.state.transactions.stable(limit)
}

// Transactions lists those that are open, oldest first.
func (l *Log) Transactions() []Transaction {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Clone(l.state.transactions.open)
}

// TransactionalEnd is the end of the last batch or marker of any transaction, or 0.
func (l *Log) TransactionalEnd() stream.Offset {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.state.transactions.end
}

// AbortedIn lists, by marker, the aborted transactions that may have records in a Range that ends at
// or below Stable. If compaction has replaced the Range's file, the error is ErrTruncated: read again.
func (l *Log) AbortedIn(r Range) ([]Aborted, error) {
	if r.pin == nil {
		return nil, nil
	}
	if c := r.pin.chunk; c != nil {
		return overlapping(c.aborted, Span{r.from.offset, r.to.offset}), nil
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	if r.pin.file.retired.Load() {
		return nil, ErrTruncated
	}
	var found []Aborted
	for _, seg := range l.segments[max(l.segmentOf(r.from.offset), 0):] {
		first := sort.Search(len(seg.aborted), func(i int) bool { return seg.aborted[i].Marker >= r.from.offset })
		for _, a := range seg.aborted[first:] {
			if a.First < r.to.offset {
				found = append(found, a)
			}
			if a.stable >= r.to.offset {
				return found, nil
			}
		}
	}
	return found, nil
}

// Unverified is what CheckTransaction is given if the coordinator has not been asked.
const Unverified stream.Offset = -1

// ErrUnverified says that a batch would open a transaction, and that its coordinator must first
// confirm that the partition is part of it (KIP-890).
var ErrUnverified = errors.New("the transaction's coordinator has not confirmed this partition")

// CheckTransaction decides whether a producer's records may be appended. verified is the log's end as
// it was before the coordinator confirmed the transaction: a marker since then has ended it. A
// refusal is ErrUnverified, or wraps a kerr error.
func (l *Log) CheckTransaction(h batch.Header, verified stream.Offset) error {
	if h.ProducerID < 0 {
		return nil
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	i, p := l.state.transactions.find(h.ProducerID), l.state.producers.find(h.ProducerID)
	switch {
	case !h.Transactional() && i >= 0:
		return fmt.Errorf("producer %d sent a batch outside its open transaction: %w", h.ProducerID, kerr.InvalidTxnState)
	case !h.Transactional():
	case i >= 0 && l.state.transactions.open[i].ProducerEpoch == h.ProducerEpoch:
	case verified == Unverified:
		return ErrUnverified
	case i >= 0:
		return fmt.Errorf("producer %d has a transaction of another epoch open: %w", h.ProducerID, kerr.ConcurrentTransactions)
	case p != nil && p.marked > verified:
		return fmt.Errorf("the transaction of producer %d ended before its batch came: %w", h.ProducerID, kerr.InvalidTxnState)
	case len(l.state.transactions.open) >= maxOpenTransactions:
		return fmt.Errorf("the partition has %d transactions open, which is the most; try again when some have ended: %w",
			maxOpenTransactions, kerr.PolicyViolation)
	}
	return nil
}

// Decided reports whether the log has a producer's marker for this decision, or for a later one.
func (l *Log) Decided(producer int64, decision stream.Offset) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	p := l.state.producers.find(producer)
	return p != nil && decision != batch.NoDecision && decision < p.undecided
}

func (ts *transactions) encode(e *encoder) {
	e.offset(ts.end)
	e.count(len(ts.open))
	for _, t := range ts.open {
		e.int64(t.ProducerID)
		e.int32(int32(t.ProducerEpoch))
		e.offset(t.First)
	}
}

func (ts *transactions) decode(d *decoder) {
	ts.end = d.offset()
	for range d.count() {
		ts.open = append(ts.open, Transaction{d.int64(), int16(d.int32()), d.offset()})
	}
}

func encodeAborted(e *encoder, aborted []Aborted) {
	e.count(len(aborted))
	for _, a := range aborted {
		e.int64(a.ProducerID)
		e.offset(a.First)
		e.offset(a.Marker)
		e.offset(a.stable)
	}
}

func decodeAborted(d *decoder) (aborted []Aborted) {
	for range d.count() {
		aborted = append(aborted, Aborted{d.int64(), d.offset(), d.offset(), d.offset()})
	}
	return aborted
}
