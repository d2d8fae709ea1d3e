package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
)

// maxDoubts is how many batches in a row may go unanswered.
const maxDoubts = 3

// place is a partition of one of a pair's clusters, for as long as its topic has one id.
type place struct {
	in *ledger.Ledger
	kafka.Partition
	id stream.TopicID
}

func (p place) String() string { return fmt.Sprintf("%s of %s", p.Partition, p.in.Name) }

var errGone = errors.New("it has been deleted")

// locate finds the partition that has a name now. It fails with errGone if there is none.
func locate(ctx context.Context, in *ledger.Ledger, p kafka.Partition) (place, error) {
	at, err := in.Locate(ctx, p)
	found := place{in, p, at.ID}
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		err = errGone
	}
	if err != nil {
		return found, fmt.Errorf("%s: %w", found, err)
	}
	return found, nil
}

// check fails with errGone if the topic has been deleted. Reads go by name, so it follows them too.
func (p place) check(ctx context.Context) error {
	now, err := locate(ctx, p.in, p.Partition)
	if err == nil && now.id != p.id {
		return fmt.Errorf("%s: %w", p, errGone)
	}
	return err
}

func (p place) offset(ctx context.Context, edge kafka.Edge) (stream.Offset, error) {
	at, err := p.in.Offset(ctx, edge, p.Partition)
	if err != nil {
		return 0, fmt.Errorf("list the offsets of %s: %w", p, err)
	}
	return at, nil
}

// passage is how far a reading has come, and what it missed on the way.
type passage struct {
	next stream.Offset
	// trimmed counts offsets below the log's start, compacted those that no record was left at, and
	// aborted the records of such transactions.
	trimmed, compacted, aborted int64
}

// readStable calls each for the committed records from at.next up to an offset.
// It fails with kafka.ErrOpenTransaction where it comes to one.
func (p place) readStable(ctx context.Context, at *passage, to stream.Offset, each func(kafka.Batch, batch.Record) error) error {
	start, err := p.offset(ctx, kafka.Start)
	if err != nil {
		return err
	}
	if start = min(start, to); start > at.next {
		at.trimmed, at.next = at.trimmed+int64(start-at.next), start
	}
	if err := p.in.Scan(ctx, kafka.Stable, p.Partition, at.next, to, at.over(to, each)); err != nil {
		return err
	}
	if at.next < to {
		at.compacted, at.next = at.compacted+int64(to-at.next), to
	}
	return nil
}

// over takes one batch after another.
func (at *passage) over(to stream.Offset, each func(kafka.Batch, batch.Record) error) func(kafka.Batch) error {
	return func(b kafka.Batch) error {
		end, present := min(b.End(), to), int64(0)
		if b.Records > 0 {
			if err := batch.Records(b.Bytes, func(r batch.Record) error {
				if r.Offset < at.next || r.Offset >= end {
					return nil
				}
				if present++; b.Shown() {
					return each(b, r)
				} else if !b.EndsTransaction() {
					at.aborted++
				}
				return nil
			}); err != nil {
				return err
			}
		}
		at.compacted, at.next = at.compacted+int64(end-at.next)-present, end
		return nil
	}
}

// readAll reads on to the log's end. Past an open transaction it cannot tell what is aborted, and
// takes every record.
func (p place) readAll(ctx context.Context, at *passage, each func(batch.Record) error) error {
	end, err := p.offset(ctx, kafka.End)
	if err != nil {
		return err
	}
	record := func(_ kafka.Batch, r batch.Record) error { return each(r) }
	if err = p.readStable(ctx, at, end, record); errors.Is(err, kafka.ErrOpenTransaction) {
		err = p.in.Scan(ctx, kafka.End, p.Partition, at.next, end, at.over(end, record))
	}
	return cmp.Or(err, p.check(ctx))
}

// appender writes each stranded record to a partition of a pair's cluster once, whoever else has tried.
//
// Before its first batch it takes a transactional id, and puts a marker in the partition. That fences
// every earlier appender, so the origin headers below the marker tell all that those will ever write.
// It appends outside transactions, so that a crash leaves no aborted copies for readers to see.
type appender struct {
	place
	purpose string
	// limit is the topic's max.message.bytes.
	limit int
	// allowed and wanted are asked again before each write, and onRecord is told of what is read. The
	// last two may be nil.
	allowed  func(context.Context) error
	wanted   func(stranded.Record) bool
	onRecord func(batch.Record)

	read   passage
	copies map[stream.TopicID]stranded.CopyRuns

	writer   *kafka.Writer
	sequence kafka.Sequence
	queue    []stranded.Record
	queued   int
	doubts   int
	// span holds the copies of all that was added, and unwanted counts the records that got none.
	span     offsetmap.Span
	unwanted int64
	// tooLarge is about the first record that did not fit. The others are written all the same.
	tooLarge error
}

func (a *appender) catchUp(ctx context.Context) error {
	if a.copies == nil {
		a.copies = map[stream.TopicID]stranded.CopyRuns{}
	}
	return a.readAll(ctx, &a.read, func(c batch.Record) error {
		if r, ok := stranded.OriginOf(c); ok && r.Index == a.Index && !a.has(r) {
			a.copies[r.TopicID] = a.copies[r.TopicID].With(r.Offset, c.Offset)
		}
		if a.onRecord != nil {
			a.onRecord(c)
		}
		return nil
	})
}

func (a *appender) has(r stranded.Record) bool {
	_, found := a.copies[r.TopicID].Find(r.Offset)
	return found
}

func (a *appender) widen(from, to stream.Offset) {
	if a.span.Len() == 0 {
		a.span.From = from
	}
	a.span = offsetmap.Span{From: min(a.span.From, from), To: max(a.span.To, to)}
}

// add queues a record, and writes the queue if it is full. The appender has caught up at least once.
func (a *appender) add(ctx context.Context, r stranded.Record) error {
	a.queue = append(a.queue, r)
	if a.queued += stranded.SizeOf(r.Record) + stranded.OriginBytes/4; a.queued < stranded.BatchBytes {
		return nil
	}
	return a.flush(ctx)
}

// flush returns once every queued record is in the partition, is not wanted, or is too large. After
// an error the appender must not be used.
func (a *appender) flush(ctx context.Context) error {
	for a.queued = 0; ; {
		// A salvaged topic's own tail may have a record twice.
		type name struct {
			id     stream.TopicID
			offset stream.Offset
		}
		queued := map[name]bool{}
		a.queue = slices.DeleteFunc(a.queue, func(r stranded.Record) bool {
			at, found := a.copies[r.TopicID].Find(r.Offset)
			if found {
				a.widen(at, at+1)
			}
			twice := queued[name{r.TopicID, r.Offset}]
			queued[name{r.TopicID, r.Offset}] = true
			if !found && a.wanted != nil && !a.wanted(r) {
				a.unwanted++
				return true
			}
			return found || twice
		})
		if len(a.queue) == 0 {
			return nil
		}
		b, n, err := stranded.Pack(a.queue, a.Topic, a.limit)
		if errors.Is(err, stranded.ErrTooLarge) {
			a.queue, a.tooLarge = a.queue[1:], cmp.Or(a.tooLarge, err)
			continue
		}
		if err == nil {
			err = a.step(ctx, b, n)
		}
		if err == nil {
			err = persist(ctx, a.catchUp)
		}
		if err != nil {
			return err
		}
	}
}

// persist outlasts an election. A deleted topic is not waited for.
func persist(ctx context.Context, attempt func(context.Context) error) error {
	for began := time.Now(); ; {
		err := attempt(ctx)
		if err == nil || errors.Is(err, errGone) || !kafka.Passing(err) || time.Since(began) > patience || !kafka.Pause(ctx, kafka.RetryAfter) {
			return err
		}
	}
}

// step appends the batch of the first n queued records, or else first claims the partition.
func (a *appender) step(ctx context.Context, b []byte, n int) error {
	// A worker that was frozen in between finds its time up, and sends nothing.
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := a.allowed(ctx); err != nil {
		return err
	}
	if a.writer == nil {
		return a.claim(ctx)
	}
	var address kafka.Address
	if err := kafka.Persist(ctx, func() (err error) {
		address, err = a.in.Locate(ctx, a.Partition)
		return err
	}); err != nil {
		return fmt.Errorf("write to %s: %w", a.place, err)
	}
	address.ID = a.id
	switch at := a.writer.Append(ctx, kafka.Append{Address: address, Sequence: a.sequence, Batch: b})[0]; {
	case at.Err == nil:
		a.widen(at.Offset, at.Offset+stream.Offset(n))
		a.queue, a.sequence, a.doubts = a.queue[n:], a.sequence.Plus(int64(n)), 0
	case kafka.Fenced(at.Err):
		return fmt.Errorf("another %s has taken over %s: %w", a.purpose, a.place, at.Err)
	case !kafka.Passing(at.Err) || a.doubts == maxDoubts:
		return fmt.Errorf("write to %s: %w", a.place, at.Err)
	default:
		// Kafka forgets a producer whose records are old, and would take the same batch twice. So this
		// appender fences itself, and looks.
		a.writer, a.sequence, a.doubts = nil, 0, a.doubts+1
	}
	return nil
}

// claim returns once this appender's marker can be read.
func (a *appender) claim(ctx context.Context) error {
	w, err := a.in.NewWriter(ctx, a.in.Topic()+"-"+a.purpose)
	if err != nil {
		return err
	}
	refused, err := w.Mark(ctx, a.Partition)
	if err = cmp.Or(err, refused[a.Partition]); err != nil {
		return fmt.Errorf("write to %s: %w", a.place, err)
	}
	for next := a.read.next; ; {
		end, err := a.offset(ctx, kafka.End)
		if err == nil {
			err = a.in.Scan(ctx, kafka.End, a.Partition, next, end, func(b kafka.Batch) error {
				if b.EndsTransaction() && w.Wrote(b.Header) {
					a.writer = w
				}
				return nil
			})
		}
		if err != nil || a.writer != nil {
			return err
		}
		if next = end; !kafka.Pause(ctx, 10*time.Millisecond) {
			return fmt.Errorf("a transaction's marker has not reached %s: %w", a.place, ctx.Err())
		}
	}
}
