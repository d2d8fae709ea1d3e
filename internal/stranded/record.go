// Package stranded is what the salvage of a group and that of a pair share: a stranded record and its
// copy, the reports, and the rule by which a replay holds a key back. It does no I/O.
//
// A copy's headers name its original for good. So whoever reads a partition can tell which records it
// has copies of, and none is copied twice.
package stranded

import (
	"fmt"
	"strconv"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// originHeaders follow a copy's own headers, always all of them and in this order.
var originHeaders = [...]string{
	"holdfast.origin.topic", "holdfast.origin.partition", "holdfast.origin.offset", "holdfast.origin.epoch",
	"holdfast.origin.term", "holdfast.origin.region", "holdfast.origin.producer",
}

// idHeader comes just before those in a pair, whose clusters each count their own offsets and epochs.
const idHeader = "holdfast.origin.topic_id"

const noSender = "none"

// Record is a stranded record, as it was written.
type Record struct {
	batch.Record
	Topic  string
	Index  int32
	Epoch  stream.Epoch
	Region string
	// Outcome is empty in a record that was read from its copy.
	Outcome Outcome

	// Sender's ID is negative unless the record can be told when it is sent again.
	Sender   Producer
	Sequence int32
	// TopicID and FoundIn are set only in a pair, where the id and the offset name a record for good.
	TopicID stream.TopicID
	FoundIn stream.Term
}

// Term is the one that wrote the record or, in a pair, the one in which its tail was found.
func (r Record) Term() stream.Term {
	if r.TopicID != (stream.TopicID{}) {
		return r.FoundIn
	}
	return r.Epoch.Term()
}

// Producer is who sent a record.
type Producer struct {
	ID    int64
	Epoch int16
}

// Uncommitted reports whether the record is of a transaction that is not known to have committed.
func (r Record) Uncommitted() bool { return r.Outcome == Aborted || r.Outcome == Undecided }

// AsCopy is the record with its origin in headers.
func (r Record) AsCopy() batch.Record {
	sender := noSender
	if r.Sender.ID >= 0 {
		sender = fmt.Sprintf("%d/%d/%d", r.Sender.ID, r.Sender.Epoch, r.Sequence)
	}
	var pairs []string
	if r.TopicID != (stream.TopicID{}) {
		pairs = []string{idHeader, r.TopicID.String()}
	}
	for i, value := range [len(originHeaders)]any{r.Topic, r.Index, r.Offset, r.Epoch, r.Term(), r.Region, sender} {
		pairs = append(pairs, originHeaders[i], fmt.Sprint(value))
	}
	r.Headers = r.Headers.With(pairs...)
	return r.Record
}

// OriginOf undoes AsCopy, and reports false for a record that is no copy.
func OriginOf(c batch.Record) (r Record, ok bool) {
	if c.Headers.Len() < len(originHeaders) {
		return Record{}, false
	}
	own, origin := c.Headers.Split(c.Headers.Len() - len(originHeaders))
	values := make([]string, 0, len(originHeaders))
	for key, value := range origin.All() {
		if key != originHeaders[len(values)] {
			return Record{}, false
		}
		values = append(values, string(value))
	}
	ok = true
	number := func(text string, bits int) int64 {
		n, err := strconv.ParseInt(text, 10, bits)
		ok = ok && err == nil
		return n
	}
	r = Record{
		Record: c, Topic: values[0], Index: int32(number(values[1], 32)), Epoch: stream.Epoch(number(values[3], 32)),
		Region: values[5], Sender: Producer{ID: -1},
	}
	r.Offset, r.Headers = stream.Offset(number(values[2], 64)), own
	rest, last := own.Split(max(own.Len()-1, 0))
	for key, value := range last.All() {
		if key == idHeader {
			r.Headers, r.FoundIn = rest, stream.Term(number(values[4], 32))
			ok = ok && r.TopicID.UnmarshalText(value) == nil
		}
	}
	if values[6] != noSender {
		_, err := fmt.Sscanf(values[6], "%d/%d/%d", &r.Sender.ID, &r.Sender.Epoch, &r.Sequence)
		ok = ok && err == nil
	}
	return r, ok
}

// Outcome is what is known of a record's transaction. It is empty for a record that is in none.
type Outcome string

// The outcomes. Only a marker tells of a commit. A coordinator acknowledges one before it writes the
// markers, so an undecided record may have been committed too.
const (
	Committed Outcome = "committed"
	Aborted   Outcome = "aborted"
	Undecided Outcome = "undecided"
)
