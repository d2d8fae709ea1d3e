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
	// Keys, if it is set, makes it a sum of the committed records of those keys, from From up to To,
	// which must be stable. List asks for their entries too.
	Keys *Share `json:"keys,omitempty"`
	List bool   `json:"list,omitempty"`
}

// Answer is the same from two logs that hold the same batches, however their segments lie.
type Answer struct {
	// Sum is a SHA-256, in hex, of all the bytes up to End: offsets, epochs, producers and records.
	Sum   string        `json:"sum,omitempty"`
	End   stream.Offset `json:"end"`
	Bytes int64         `json:"bytes"`
	// Corrupt says that the batch at End fails the broker's own checks. There is then no Sum.
	Corrupt bool `json:"corrupt,omitempty"`
	// Trimmed says that the log now starts above From. There is then no Sum either.
	Trimmed bool `json:"trimmed,omitempty"`
	// Thinned says that compaction has taken records out of some batch, and Transactional that some batch
	// is part of a transaction, as none but markers are after compaction.
	Thinned       bool `json:"thinned,omitempty"`
	Transactional bool `json:"transactional,omitempty"`

	Entries Entries `json:"entries,omitempty"`
	Log     *Log    `json:"log,omitempty"`
}

// Matches reports whether two answers by batch are of the same bytes.
func (a Answer) Matches(other Answer) bool { return a.Sum == other.Sum && a.End == other.End }

// Log describes a leader's log.
type Log struct {
	Start stream.Offset `json:"start"`
	// Stable is where the oldest open transaction begins, or else Committed.
	Stable    stream.Offset  `json:"stable"`
	Committed stream.Offset  `json:"committed"`
	History   stream.History `json:"history"`
	Gaps      stream.Gaps    `json:"gaps,omitempty"`
	// Tiered says that a sum may have to wait for the object store.
	Tiered bool `json:"tiered,omitempty"`
}
