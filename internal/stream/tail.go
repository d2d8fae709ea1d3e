package stream

import "time"

// Run is consecutive offsets that one epoch wrote. An epoch and an offset name a record for good.
type Run struct {
	Epoch Epoch  `json:"epoch"`
	From  Offset `json:"from"`
	To    Offset `json:"to"`
}

// Offsets counts them.
func (r Run) Offsets() int64 { return int64(r.To - r.From) }

// Holds reports whether a record is in the run.
func (r Run) Holds(e Epoch, o Offset) bool { return e == r.Epoch && r.From <= o && o < r.To }

// Overlaps reports whether two runs share a record.
func (r Run) Overlaps(other Run) bool {
	return r.Epoch == other.Epoch && r.From < other.To && other.From < r.To
}

// Tail describes what one replica set aside before it cut its log (invariant 11).
type Tail struct {
	// Name is unique among the broker's tails of the partition.
	Name    string  `json:"name"`
	Topic   string  `json:"topic"`
	TopicID TopicID `json:"topic_id"`
	Index   int32   `json:"partition"`

	// From is the offset of the cut. Runs leaves out the markers of gaps, and what had been trimmed.
	From  Offset    `json:"from"`
	Runs  []TailRun `json:"runs"`
	Bytes int64     `json:"bytes"`

	Region string    `json:"region"`
	CutIn  Term      `json:"cut_in"`
	CutAt  time.Time `json:"cut_at"`
	// MayHoldAck is false only if no record can have been acknowledged and then stranded.
	MayHoldAck bool `json:"may_hold_ack"`
	// Unmirrored is set for the whole log of a topic whose protection was none.
	Unmirrored bool `json:"unmirrored,omitempty"`
	// Orphaned is set for the whole log of a partition that a recovery of etcd did not know of.
	Orphaned bool `json:"orphaned,omitempty"`
	// Intact is set if the replica was in its cluster's ISR with all its data, and Reset is the term in
	// which that ISR was last begun anew.
	Intact bool `json:"intact"`
	Reset  Term `json:"reset,omitempty"`
}

// TailRun is a run, and the byte of its tail at which it begins.
type TailRun struct {
	Run
	Position int64 `json:"position"`
	// Vacant counts offsets that hold no record: transactions' markers, and what was compacted away.
	Vacant int64 `json:"vacant,omitempty"`
	// Offloaded is set if the run is in the region's object store instead. Its Vacant is then unknown.
	Offloaded bool `json:"offloaded,omitempty"`
}

// Partition is the one that the tail was cut from.
func (t Tail) Partition() Partition { return Partition{Topic: t.TopicID, Index: t.Index} }

// Records counts them.
func (t Tail) Records() (n int64) {
	for _, r := range t.Runs {
		n += r.Offsets() - r.Vacant
	}
	return n
}
