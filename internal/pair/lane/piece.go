package lane

import (
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

// A request carries one batch a partition, so small batches are joined, up to joinedBytes before
// compression. Compressed ones are joined only where one fetch brings a crowd of tiny ones: more than
// could be sent singly in crowdTime, so that the lane would never catch up with several producers.
const (
	joinedBytes = 256 << 10
	tinyBytes   = 4 << 10
	crowdTime   = 500 * time.Millisecond
	// However slow or quick the target, a crowd is within these.
	minCrowd, maxCrowd = 16, 256
	// maxSpans bounds the holes in a piece, and about so many in a plan.
	maxSpans = 4096
)

// piece is a batch for the target.
type piece struct {
	bytes []byte
	// offsets has the source's offset of each record.
	offsets offsetmap.Spans
	count   int64
	// epoch is the source's at the last record, or NoEpoch.
	epoch stream.Epoch
}

// haul is what one fetch brought of a partition.
type haul struct {
	pieces []piece
	// next is the place to fetch from, and epoch is that of the batch before it.
	next  stream.Offset
	epoch stream.Epoch
}

// crowdAt is the number of tiny batches that are still sent singly, if an append takes so long.
func crowdAt(roundTrip time.Duration) int {
	return int(min(max(crowdTime/max(roundTrip, 1), minCrowd), maxCrowd))
}

// cut turns the committed records of a fetch into pieces. After an error it has those that came before.
func cut(w kafka.Want, f kafka.Fetched, crowd int) (haul, error) {
	var batches []kafka.Batch
	tiny := 0
	unreadable := f.Each(func(b kafka.Batch) error {
		if b.End() > w.From {
			batches = append(batches, b)
		}
		if b.Shown() && b.Size < tinyBytes {
			tiny++
		}
		return nil
	})
	j := joiner{haul: haul{next: w.From, epoch: w.After}, crowded: tiny > crowd}
	for _, b := range batches {
		// A producer's batch has no holes, and no time but its own.
		whole := b.Base >= w.From && !b.Thinned() && !b.HasAppendTime()
		small := (b.Codec() == batch.None && b.Size < joinedBytes/2) || (j.crowded && b.Size < tinyBytes)
		var err error
		switch {
		case !b.Shown():
		case whole && !small:
			err = j.pass(b)
		default:
			var records []batch.Record
			if records, unreadable = recordsOf(b.Bytes, w.From, unreadable); records != nil {
				err = j.join(records, b.Codec(), b.Epoch)
			} else if unreadable != nil {
				return j.finish(w, unreadable)
			}
		}
		if err != nil {
			return haul{next: w.From, epoch: w.After}, err
		}
		j.next, j.epoch = b.End(), b.Epoch
	}
	return j.finish(w, unreadable)
}

// recordsOf has a batch's records from an offset on. It passes an earlier error through.
func recordsOf(b []byte, from stream.Offset, earlier error) (records []batch.Record, err error) {
	if err := batch.Records(b, func(r batch.Record) error {
		if r.Offset >= from {
			records = append(records, r)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return records, earlier
}

// joiner gathers records into pieces.
type joiner struct {
	haul
	// crowded joins records of different codecs too, under the first that compresses.
	crowded bool
	open    piece
	records []batch.Record
	codec   batch.Codec
	size    int
}

func (j *joiner) pass(b kafka.Batch) error {
	err := j.flush()
	batch.Detach(b.Bytes)
	j.pieces = append(j.pieces, piece{b.Bytes, offsetmap.Spans{{From: b.Base, To: b.End()}}, int64(b.Records), b.Epoch})
	return err
}

func (j *joiner) join(records []batch.Record, codec batch.Codec, epoch stream.Epoch) error {
	for _, r := range records {
		// A record's offset, time and lengths take a few bytes too.
		size := len(r.Key) + len(r.Value) + r.Headers.Size() + 8
		if (codec != j.codec && !j.crowded) || j.size+size > joinedBytes || len(j.open.offsets) == maxSpans {
			if err := j.flush(); err != nil {
				return err
			}
		}
		if len(j.records) == 0 || j.codec == batch.None {
			j.codec = codec
		}
		j.records, j.size = append(j.records, r), j.size+size
		j.open.offsets, j.open.epoch = j.open.offsets.With(offsetmap.Span{From: r.Offset, To: r.Offset + 1}), epoch
	}
	return nil
}

func (j *joiner) flush() (err error) {
	if len(j.records) == 0 {
		return nil
	}
	j.open.count = int64(len(j.records))
	j.open.bytes, err = build(j.records, j.codec)
	j.pieces = append(j.pieces, j.open)
	j.open, j.records, j.size = piece{}, j.records[:0], 0
	return err
}

func (j *joiner) finish(w kafka.Want, unreadable error) (haul, error) {
	if err := j.flush(); err != nil {
		return haul{next: w.From, epoch: w.After}, err
	}
	return j.haul, unreadable
}

func build(records []batch.Record, codec batch.Codec) ([]byte, error) {
	if codec == batch.None {
		return batch.Build(records...), nil
	}
	return batch.Compress(batch.Build(records...), codec)
}

// halves splits a piece of two records or more.
func (p piece) halves() ([]piece, error) {
	// The CRC is stale until the piece is signed.
	batch.SetProducer(p.bytes, -1, -1, -1)
	h, err := batch.ParseHeader(p.bytes)
	records, err := recordsOf(p.bytes, 0, err)
	if err != nil {
		return nil, err
	}
	n := p.count / 2
	first, second := piece{count: n, epoch: stream.NoEpoch}, piece{count: p.count - n, epoch: p.epoch}
	first.offsets, second.offsets = p.offsets.Split(n)
	if first.bytes, err = build(records[:n], h.Codec()); err != nil {
		return nil, err
	}
	second.bytes, err = build(records[n:], h.Codec())
	return []piece{first, second}, err
}
