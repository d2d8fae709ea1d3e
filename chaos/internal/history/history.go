// Package history is what the clients of a drill saw, and the checker that judges it. It knows
// nothing of the servers, and has no clock or I/O of its own.
package history

import "time"

// History is everything that a workload's clients did to one topic. Times count from its start.
type History struct {
	Partitions int
	// Sends is in the order of sending.
	Sends []Send
	// Reads is what the consumer group was given.
	Reads []Record
	// Commits is in the order of sending.
	Commits []Commit
	// Group names the consumer group. Commits of other groups are positions that nobody reads from.
	Group string
	// MayStrand is set if a promotion was allowed to leave records out of the topic.
	MayStrand bool
	// Complaints are the errors that a client should never be given, whatever fails.
	Complaints []Complaint
	// End is when the clients were closed.
	End   time.Duration
	Final Final
}

// Complaint is every time that one client was given one error.
type Complaint struct {
	Client string        `json:"client"`
	Text   string        `json:"text"`
	First  time.Duration `json:"first_ns"`
	Times  int           `json:"times"`
}

// Value identifies a record's content: it is the index of the record's Send. Each is sent once.
type Value int64

// Garbled is the Value of a record whose bytes no producer wrote.
const Garbled Value = -1

// Position is an offset in a partition.
type Position struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

// Record is a value seen at a position.
type Record struct {
	Position
	Value Value `json:"value"`
}

// Call is the course of one write. One that was not acknowledged may have landed or not, at any
// time after it was sent.
type Call struct {
	Sent time.Duration `json:"sent_ns"`
	// Done is zero until the client has an outcome.
	Done  time.Duration `json:"done_ns"`
	Acked bool          `json:"acked"`
	Error string        `json:"error,omitempty"`
}

// Send is one produced record. Only one producer uses a key, so a key's sends have an order.
type Send struct {
	Call
	Producer int32 `json:"producer"`
	Key      int32 `json:"key"`
	// Position is where the acknowledgement put the record. Without one, only its partition is known.
	Position
}

// Slot holds one committed offset.
type Slot struct {
	Group     string `json:"group"`
	Partition int32  `json:"partition"`
}

// Commit is one offset committed to one slot.
type Commit struct {
	Call
	Slot
	Offset int64 `json:"offset"`
	// Stray marks a commit of which the client sent a copy that was never answered. Commits are not
	// idempotent, so that copy may land at any time, even after a retry was acknowledged.
	Stray bool `json:"stray,omitempty"`
}

// NoOffset is what a slot holds before its first commit.
const NoOffset int64 = -1

// Final is what a fresh client read after the others had stopped.
type Final struct {
	// Log holds each partition's records from its start, in the order of their offsets.
	Log []Record
	// Whole marks the partitions that were read to their end.
	Whole map[int32]bool
	// Salvaged holds the records of the salvaged topic, in its order, each at the position that its
	// headers give as its origin.
	Salvaged []Record
	// Offsets holds every slot that could be read, with NoOffset for an empty one.
	Offsets map[Slot]int64
}
