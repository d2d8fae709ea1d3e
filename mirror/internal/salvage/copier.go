package salvage

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
)

// producerFor is the one producer id under which everyone writes the same copies.
func producerFor(purpose string, p stream.Partition) int64 {
	sum := sha256.Sum256([]byte(purpose + " " + p.String()))
	return stranded.OwnProducers | int64(binary.BigEndian.Uint64(sum[:])%stranded.OwnProducers)
}

// copier writes each stranded record to a partition once, however many others are doing the same and
// whenever any of them dies.
//
// It reads the partition to its end, and learns from the origin headers which records are there. Its
// next batch holds only others, and has the sequence that follows the last one that it read. All
// writers share one producer id, so the broker takes that batch only if no other has been appended
// since: the sequence is a compare-and-swap. The answer to a write is never believed, only the log.
type copier struct {
	log *partition
	// origin is the topic whose records these are.
	origin   string
	producer int64
	// onBatch and onCopy, if they are set, are told of what is read. A copy comes with its origin.
	onBatch func(batch.Header, []byte) error
	onCopy  func(stranded.Record)

	next     stream.Offset
	sequence int32
	copies   map[stream.Epoch]stranded.CopyRuns

	queue  []stranded.Record
	queued int
	// wanted is asked again before each write.
	wanted func(stranded.Record) bool
	// tooLarge is about the first record that did not fit. The others are written all the same.
	tooLarge error
}

// catchUp reads what the partition has gained. If the copier's last batch may have been deleted, the
// leader says which sequence follows it; any batch that is read after that answer overrules it.
func (l *copier) catchUp(ctx context.Context) error {
	for {
		if err := l.readOn(ctx); err != nil || !l.log.skipped {
			return err
		}
		sequence, err := l.log.nextSequence(ctx, l.producer)
		if err != nil {
			return err
		}
		l.sequence, l.log.skipped = sequence, false
	}
}

func (l *copier) readOn(ctx context.Context) error {
	return l.log.scan(ctx, &l.next, func(h batch.Header, b []byte) error {
		if h.ProducerID == l.producer {
			l.sequence, l.log.skipped = advance(h.BaseSequence, h.LastOffsetDelta+1), false
		}
		if stranded.IsOwn(h.ProducerID) {
			if err := batch.Records(b, l.enter); err != nil {
				return err
			}
		}
		if l.onBatch != nil {
			return l.onBatch(h, b)
		}
		return nil
	})
}

func (l *copier) enter(c batch.Record) error {
	r, ok := stranded.OriginOf(c)
	if !ok || r.Topic != l.origin || l.has(r) {
		return nil
	}
	if l.copies == nil {
		l.copies = make(map[stream.Epoch]stranded.CopyRuns)
	}
	l.copies[r.Epoch] = l.copies[r.Epoch].With(r.Offset, c.Offset)
	if l.onCopy != nil {
		l.onCopy(r)
	}
	return nil
}

func (l *copier) has(r stranded.Record) bool {
	_, found := l.copies[r.Epoch].Find(r.Offset)
	return found
}

// add queues a record, and writes the queue if it is full. The copier has caught up at least once.
func (l *copier) add(ctx context.Context, r stranded.Record) error {
	l.queue = append(l.queue, r)
	if l.queued += stranded.SizeOf(r.Record) + stranded.OriginBytes/4; l.queued < stranded.BatchBytes {
		return nil
	}
	return l.flush(ctx)
}

// flush returns once every queued record is in the partition, is not wanted, or is too large.
func (l *copier) flush(ctx context.Context) error {
	l.queued = 0
	for left, since := 0, time.Now(); ; {
		if l.queue = slices.DeleteFunc(l.queue, func(r stranded.Record) bool { return l.has(r) || !l.wanted(r) }); len(l.queue) == 0 {
			return nil
		}
		if len(l.queue) != left {
			left, since = len(l.queue), time.Now()
		}
		b, err := l.nextBatch()
		if errors.Is(err, stranded.ErrTooLarge) {
			if l.queue = l.queue[1:]; l.tooLarge == nil {
				l.tooLarge = err
			}
			continue
		} else if err != nil {
			return err
		}
		before := l.next
		failure := l.log.produce(ctx, b)
		if failure != nil {
			l.log.close()
		}
		if err := l.catchUp(ctx); err != nil {
			return err
		}
		if failure == nil && l.next > before && time.Since(since) < patience {
			continue
		} else if failure == nil {
			failure = errors.New("a batch was acknowledged, but cannot be read back")
		}
		if err := l.log.recoverFrom(ctx, failure, since); err != nil {
			return err
		}
	}
}

// nextBatch holds as many of the queued records as the topic takes at once.
func (l *copier) nextBatch() (b []byte, err error) {
	topic := l.log.Store.View().TopicByID(l.log.topic.ID)
	if topic == nil {
		return nil, l.log.gone()
	}
	if b, _, err = stranded.Pack(l.queue, topic.Name, stream.MaxMessageBytes(topic.Configs)); err != nil {
		return nil, err
	}
	batch.SetProducer(b, l.producer, 0, l.sequence)
	return b, nil
}

// mapOf says where the copies of a run are.
func (l *copier) mapOf(run stream.Run) decide.Copies {
	return l.copies[run.Epoch].Within(run.From, run.To)
}
