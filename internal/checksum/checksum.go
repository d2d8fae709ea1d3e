// Package checksum is the brokers' route that sums a stretch of a partition's log, so that two regions
// can be compared without their records crossing between them.
package checksum

import "github.com/holdfast/holdfast/internal/stream"

const (
	// Path takes a [Question] and gives an [Answer]. Its version is also that of the sum.
	Path = "/internal/v1/checksum"
	// MaxBytes ends a sum, with the batch that reaches it.
	MaxBytes = 8 << 20
	// MaxCalls is how many calls a broker takes at once. One more gets status 429.
	MaxCalls = 2
)

// Question is for a partition's leader, in the active cluster or a standby.
type Question struct {
	Topic stream.TopicID `json:"topic"`
	Index int32          `json:"index"`
	// Term and Fence name the leadership. Any other refuses.
	Term  stream.Term  `json:"term"`
	Fence stream.Fence `json:"fence"`
	// The sum is of whole batches: the one that holds From, and those after it that begin below To,
	// which must be committed. If the two are equal, the answer describes the log instead.
	From stream.Offset `json:"from"`
	To   stream.Offset `json:"to"`
	// Records narrows the sum to the first of those batches, and to its records below To.
	Records bool `json:"records,omitempty"`
}

// Answer is the same from two logs that hold the same batches, however their segments lie.
type Answer struct {
	// Sum is a SHA-256, in hex, of all the bytes up to End: offsets, epochs, producers and records.
	Sum   string        `json:"sum,omitempty"`
	End   stream.Offset `json:"end"`
	Bytes int64         `json:"bytes"`
	// Corrupt says that the batch at End fails the broker's own checks. There is then no Sum.
	Corrupt bool `json:"corrupt,omitempty"`

	Log *Log `json:"log,omitempty"`
}

// Log describes a leader's log.
type Log struct {
	Start     stream.Offset  `json:"start"`
	Committed stream.Offset  `json:"committed"`
	History   stream.History `json:"history"`
	Gaps      stream.Gaps    `json:"gaps,omitempty"`
}
