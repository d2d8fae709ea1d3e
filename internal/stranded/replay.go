package stranded

import (
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// Replay counts what a replay would do, or did, with the records of the selected ranges.
type Replay struct {
	Topic     string `json:"topic"`
	Compacted bool   `json:"compacted"`
	// Cleaned is set if it is for any of the ranges.
	Cleaned bool `json:"cleaned"`
	// Twice counts, in a pair, the records to write that each region may still have in a tail.
	Twice map[string]int64 `json:"twice,omitempty"`
	Tally
	Ranges []RangeTally `json:"ranges"`
}

// Tally sorts stranded records by what a replay does with them.
type Tally struct {
	// Write is those that it puts back, and Back those that a replay already has.
	Write int64 `json:"write"`
	Back  int64 `json:"already_back"`
	// Resent is those that their producer sent again, and HeldBack those whose key has a newer value.
	Resent   int64 `json:"resent"`
	HeldBack int64 `json:"held_back"`
	// Uncommitted is those whose transaction was aborted, or is undecided.
	Uncommitted int64 `json:"uncommitted"`
}

// Plus adds two up.
func (t Tally) Plus(o Tally) Tally {
	return Tally{t.Write + o.Write, t.Back + o.Back, t.Resent + o.Resent, t.HeldBack + o.HeldBack, t.Uncommitted + o.Uncommitted}
}

// RangeTally is the tally of one range.
type RangeTally struct {
	Partition int32 `json:"partition"`
	stream.Run
	Tally
	// Cleaned says that retention or compaction has removed records since the gap. Those may have been
	// resent or replayed ones, or the tombstones of stranded keys.
	Cleaned bool `json:"cleaned"`
}

// The actions that salvage adds to the history.
const (
	ActionReplay  = "salvage-replay"
	ActionDiscard = "salvage-discard"
)

// Begun is the outcome of an action whose end gets an entry of its own, if it comes.
const Begun decide.Outcome = "begun"

// Operator is who asks for something and why, for the history.
type Operator struct{ Who, Why string }

// Entry is for the history.
func (by Operator) Entry(action string, outcome decide.Outcome, detail string) decide.Entry {
	return decide.Entry{At: time.Now(), Action: action, Who: by.Who, Why: by.Why, Outcome: outcome, Detail: detail}
}
