package log

import (
	"container/list"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// producerDepth is how many requests an idempotent producer may have in flight.
	producerDepth = 5
	// maxProducers bounds what a partition remembers, besides those with a transaction open. One that it
	// has forgotten is unknown again.
	maxProducers = 4096
)

// producers depends only on the batches in the log, so every replica has the same.
type producers struct {
	byID  map[int64]*list.Element
	order *list.List // of *producer, least recently written first
}

type producer struct {
	id        int64
	epoch     int16
	batches   []sequenced // oldest first
	timestamp int64       // of its last batch

	// Of its last marker: its end, or 0; who wrote it; and the first decision that may follow it.
	marked      stream.Offset
	coordinator stream.Epoch
	undecided   stream.Offset
}

// sequenced is a batch's first and last sequence numbers, and where it is in the log.
type sequenced struct {
	first, last int32
	span        Span
}

// advance wraps from the largest int32 to 0.
func advance(sequence, by int32) int32 { return (sequence + by) & math.MaxInt32 }

// ahead reports whether a sequence is in the half of the circle that follows another.
func ahead(sequence, of int32) bool { return advance(sequence, -of) <= math.MaxInt32/2 }

func sequencesOf(h batch.Header) sequenced {
	return sequenced{h.BaseSequence, advance(h.BaseSequence, h.LastOffsetDelta), Span{h.Base, h.End()}}
}

// add takes the transactions that are open after the batch.
func (ps *producers) add(h batch.Header, open []Transaction) {
	if h.ProducerID < 0 {
		return
	}
	p := ps.touch(h.ProducerID)
	ps.forget(open)
	if p.timestamp = h.MaxTimestamp; p.epoch < h.ProducerEpoch {
		p.epoch, p.batches = h.ProducerEpoch, p.batches[:0]
	}
	if h.EndsTransaction() {
		p.marked, p.coordinator, p.undecided = h.End(), h.Ending.Coordinator, max(p.undecided, h.Ending.Decision+1)
	}
	if h.BaseSequence < 0 {
		return
	}
	if len(p.batches) == producerDepth {
		p.batches = slices.Delete(p.batches, 0, 1)
	}
	p.batches = append(p.batches, sequencesOf(h))
}

func (ps *producers) find(id int64) *producer {
	if e := ps.byID[id]; e != nil {
		return e.Value.(*producer)
	}
	return nil
}

// Producer is what a log remembers of one.
type Producer struct {
	ID    int64
	Epoch int16
	// LastSequence and Coordinator are -1 if it has no batch in this epoch, and no marker.
	LastSequence  int32
	Coordinator   stream.Epoch
	LastTimestamp int64
}

// Producers lists those that the log remembers, in no order.
func (l *Log) Producers() (all []Producer) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for id := range l.state.producers.byID {
		p := l.state.producers.find(id)
		one := Producer{id, p.epoch, -1, p.coordinator, p.timestamp}
		if n := len(p.batches); n > 0 {
			one.LastSequence = p.batches[n-1].last
		}
		all = append(all, one)
	}
	return all
}

// Remembers reports whether the log's knowledge of a producer rests on this batch. Compaction keeps
// its header, so that a replica that copies the log learns the same.
func (l *Log) Remembers(h batch.Header) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	p := l.state.producers.find(h.ProducerID)
	return p != nil && (p.marked == h.End() || slices.ContainsFunc(p.batches, func(b sequenced) bool { return b.span.Base == h.Base }))
}

// touch finds or adds a producer, and makes it the most recently written.
func (ps *producers) touch(id int64) *producer {
	if e := ps.byID[id]; e != nil {
		ps.order.MoveToBack(e)
		return e.Value.(*producer)
	}
	if ps.byID == nil {
		ps.byID, ps.order = map[int64]*list.Element{}, list.New()
	}
	p := &producer{id: id, coordinator: stream.NoEpoch}
	ps.byID[id] = ps.order.PushBack(p)
	return p
}

// forget drops the least recently written of those past the limit. It spares any with a transaction
// open, whose retry would otherwise be written twice within it.
func (ps *producers) forget(open []Transaction) {
	limit := maxProducers + len(open)
	if len(ps.byID) <= limit {
		return
	}
	spared := make(map[int64]bool, len(open))
	for _, t := range open {
		spared[t.ProducerID] = true
	}
	for at := ps.order.Front(); len(ps.byID) > limit; {
		e := at
		if at = at.Next(); !spared[e.Value.(*producer).id] {
			delete(ps.byID, ps.order.Remove(e).(*producer).id)
		}
	}
}

// CheckSequence applies Kafka's rules for idempotent producers to a batch that is about to be
// appended. If it repeats one of its producer's last five, the answer is where that one is. Its
// first batch after a gap may skip sequences (invariant 8), unless that would tear a transaction. Of a
// batch with no sequence, which only a broker writes, it checks the epoch. A refusal wraps a kerr error.
func (l *Log) CheckSequence(h batch.Header) (original Span, duplicate bool, err error) {
	if h.ProducerID < 0 {
		return Span{}, false, nil
	}
	if h.BaseSequence < 0 && !h.Transactional() {
		return Span{}, false, fmt.Errorf("producer %d sent a batch with no sequence number: %w", h.ProducerID, kerr.InvalidRecord)
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	p, sent := l.state.producers.find(h.ProducerID), sequencesOf(h)
	if p == nil {
		return Span{}, false, nil
	}
	var expected int32
	switch {
	case h.ProducerEpoch < p.epoch:
		return Span{}, false, fmt.Errorf("producer %d sent epoch %d after %d: %w", p.id, h.ProducerEpoch, p.epoch, kerr.InvalidProducerEpoch)
	case h.BaseSequence < 0:
		return Span{}, false, nil
	case h.ProducerEpoch == p.epoch:
		for _, b := range p.batches {
			if b.first == sent.first && b.last == sent.last {
				return b.span, true, nil
			}
			expected = advance(b.last, 1)
		}
	}
	// The batches in between may be stranded in another region. A refusal would end some producers.
	stranded := !h.Transactional() && len(l.state.gaps) > 0 && len(p.batches) > 0 && p.batches[len(p.batches)-1].span.Base < l.state.gaps[len(l.state.gaps)-1].To
	if sent.first != expected && (!stranded || !ahead(sent.first, expected)) {
		return Span{}, false, fmt.Errorf("producer %d sent sequence %d, where %d comes next: %w", p.id, sent.first, expected, kerr.OutOfOrderSequenceNumber)
	}
	return Span{}, false, nil
}

func (ps *producers) encode(e *encoder) {
	e.count(len(ps.byID))
	if ps.order == nil {
		return
	}
	for at := ps.order.Front(); at != nil; at = at.Next() {
		p := at.Value.(*producer)
		e.int64(p.id)
		e.int32(int32(p.epoch))
		e.int64(p.timestamp)
		e.offset(p.marked)
		e.int32(int32(p.coordinator))
		e.offset(p.undecided)
		e.count(len(p.batches))
		for _, b := range p.batches {
			e.int32(b.first)
			e.int32(b.last)
			e.offset(b.span.Base)
			e.offset(b.span.End)
		}
	}
}

func (ps *producers) decode(d *decoder) {
	for range d.count() {
		p := ps.touch(d.int64())
		p.epoch, p.timestamp = int16(d.int32()), d.int64()
		p.marked, p.coordinator, p.undecided = d.offset(), stream.Epoch(d.int32()), d.offset()
		for range d.count() {
			p.batches = append(p.batches, sequenced{d.int32(), d.int32(), Span{d.offset(), d.offset()}})
		}
	}
}
