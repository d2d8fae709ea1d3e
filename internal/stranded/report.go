package stranded

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// Selection picks what a command works on. Its zero value is everything.
type Selection struct {
	Topic string
	// Partition is nil for all.
	Partition *int32
	// Term, unless it is 0, is that of the promotion that stranded a range, or of the cut that made a tail.
	Term stream.Term
}

// Has reports whether a range or a tail is selected.
func (sel Selection) Has(topic string, index int32, term stream.Term) bool {
	return (sel.Topic == "" || sel.Topic == topic) && (sel.Partition == nil || *sel.Partition == index) && (sel.Term == 0 || sel.Term == term)
}

func (sel Selection) String() string {
	text := fmt.Sprintf("topic %q", sel.Topic)
	if sel.Partition != nil {
		text = fmt.Sprintf("partition %d of %s", *sel.Partition, text)
	}
	if sel.Term != 0 {
		text += fmt.Sprintf(" in term %d", sel.Term)
	}
	return text
}

// Report is what is known to be stranded, and what the brokers have set aside.
type Report struct {
	Ranges []Range `json:"ranges"`
	Tails  []Tail  `json:"tails"`
	// Unknown says why there may be more.
	Unknown []string `json:"unknown"`
}

// Range is a stranded range.
type Range struct {
	Topic string `json:"topic"`
	decide.Stranded
	Count int64 `json:"records"`
	// Complete is false if no replica of the last ISR has given its tail, so that more may be stranded.
	Complete bool `json:"complete"`
	// Pair is nil in a group of two Holdfast clusters.
	Pair *PairRange `json:"pair,omitempty"`
}

// Tail is what one broker has set aside of one partition.
type Tail struct {
	Broker string `json:"broker"`
	stream.Tail
	Count int64       `json:"records"`
	Fate  decide.Fate `json:"fate"`
	// Expires is zero unless that is its fate.
	Expires      time.Time `json:"expires,omitzero"`
	TopicDeleted bool      `json:"topic_deleted,omitempty"`
}

// Discardable reports whether a person may give a range up. One that has been copied needs no help.
func (r Range) Discardable() bool {
	if r.Pair != nil {
		return r.State == decide.SalvageFound || r.Pair.Trouble != ""
	}
	return Discardable(r.Stranded)
}

// Discardable is that of a group's range.
func Discardable(s decide.Stranded) bool {
	return s.State == decide.SalvageHeld || s.State == decide.SalvageFound || s.Note != ""
}

// AtStake counts the records that giving the range up would lose. In a pair, it counts offsets.
func (r Range) AtStake() int64 {
	if r.Pair != nil && r.Copies != nil {
		return r.Pair.Lost
	}
	return r.Stranded.AtStake()
}

// RangeError says which range an error is of.
func RangeError(s decide.Stranded, err error) error {
	return fmt.Errorf("partition %d, offsets %d to %d: %w", s.Index, s.From, s.To-1, err)
}

// PairRange is what only a pair's range has.
type PairRange struct {
	// Lost and Compacted count the offsets that retention and compaction removed before they were salvaged.
	Lost      int64 `json:"lost"`
	Compacted int64 `json:"compacted"`
	// SalvagedIn is the region in which the copies were made. Unmirrored means that the other does not get them.
	SalvagedIn string `json:"salvaged_in,omitempty"`
	Unmirrored bool   `json:"unmirrored,omitempty"`
	// LastingKeys counts those whose last value in the range's region is the range's, and StaleKeys those
	// of them that are. Keys names the first, in the report of one topic.
	LastingKeys int   `json:"lasting_keys"`
	StaleKeys   int   `json:"stale_keys"`
	Keys        []Key `json:"keys,omitempty"`
	// Trouble is what a person has to see to.
	Trouble string `json:"trouble,omitempty"`
}

// Key is one of a compacted topic whose last value, in the cluster that has a tail, is in that tail.
type Key struct {
	// Key is cut off if it is Longer.
	Key    []byte        `json:"key"`
	Longer bool          `json:"longer,omitempty"`
	Offset stream.Offset `json:"offset"`
	// Stale means that the other cluster has a value that may be newer, and which the tail's follows.
	Stale bool `json:"stale"`
}
