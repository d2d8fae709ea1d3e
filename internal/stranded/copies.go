package stranded

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// BatchBytes is about how much one batch of copies holds.
	BatchBytes = 512 << 10
	// OriginBytes is the most that a record's origin headers take.
	OriginBytes = 1 << 10
	// recordOverhead is the most that its lengths, offset and timestamp do.
	recordOverhead = 40
	// OwnProducers is the one high bit of the producer ids under which a group's salvage writes. Those
	// that brokers issue begin with a term, one bit higher.
	OwnProducers = 1 << 49

	// TopicSuffix ends the name of a topic that takes copies.
	TopicSuffix = ".salvaged"
)

// IsOwn reports whether a producer id is one of OwnProducers.
func IsOwn(producerID int64) bool { return producerID/OwnProducers == 1 }

// CopyRuns says where a partition has the copies of one log's records. It is sorted by From.
type CopyRuns []decide.CopyRun

// upTo counts the runs that begin at or before an offset.
func (runs CopyRuns) upTo(origin stream.Offset) int {
	return sort.Search(len(runs), func(i int) bool { return runs[i].From > origin })
}

// Find says where a record's copy is.
func (runs CopyRuns) Find(origin stream.Offset) (at stream.Offset, found bool) {
	i := runs.upTo(origin)
	if i == 0 || origin >= runs[i-1].From+runs[i-1].Length {
		return 0, false
	}
	return runs[i-1].At + origin - runs[i-1].From, true
}

// With adds the copy of a record that has none. It may change runs.
func (runs CopyRuns) With(origin, at stream.Offset) CopyRuns {
	i := runs.upTo(origin)
	if i > 0 && runs[i-1].From+runs[i-1].Length == origin && runs[i-1].At+runs[i-1].Length == at {
		runs[i-1].Length++
		return runs
	}
	return slices.Insert(runs, i, decide.CopyRun{From: origin, At: at, Length: 1})
}

// Within sums up the copies of the records from one offset up to another.
func (runs CopyRuns) Within(first, end stream.Offset) decide.Copies {
	var c decide.Copies
	for _, r := range runs {
		from, to := max(r.From, first), min(r.From+r.Length, end)
		if from >= to {
			continue
		}
		r = decide.CopyRun{From: from, At: r.At + from - r.From, Length: to - from}
		if c.Records == 0 || r.At < c.From {
			c.From = r.At
		}
		c.Records, c.To = c.Records+int64(r.Length), max(c.To, r.At+r.Length)
		if c.Abridged = len(c.Runs) == decide.MaxCopyRuns; !c.Abridged {
			c.Runs = append(c.Runs, r)
		}
	}
	return c
}

// SizeOf is the most that a record takes in a batch.
func SizeOf(r batch.Record) int { return len(r.Key) + len(r.Value) + r.Headers.Size() + recordOverhead }

// ErrTooLarge says that a topic would refuse even one copy alone.
var ErrTooLarge = errors.New("too large")

// Pack makes a batch of the copies of the first n records: as many as a topic with that limit takes at once.
func Pack(queue []Record, topic string, limit int) (b []byte, n int, err error) {
	size := batch.HeaderSize
	var copies []batch.Record
	for _, r := range queue {
		c := r.AsCopy()
		if size += SizeOf(c); size > limit && len(copies) > 0 {
			break
		}
		copies = append(copies, c)
	}
	// A record may have fitted only because its producer compressed it.
	if b = batch.Build(copies...); len(b) > limit {
		if b, err = batch.Compress(b, batch.Zstd); err != nil {
			return nil, 0, err
		}
	}
	if len(b) > limit {
		return nil, 0, fmt.Errorf("the record at offset %d is %w for %s with its origin headers: set that topic's max.message.bytes to %d or more",
			queue[0].Offset, ErrTooLarge, topic, len(b))
	}
	return b, len(copies), nil
}
