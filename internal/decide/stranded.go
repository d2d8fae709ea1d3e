package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// These keep a [Stranded] record small.
const (
	// MaxCopyRuns is how many runs of copies it lists.
	MaxCopyRuns = 64
	maxReaders  = 20
)

// SalvageState is how far the salvage of a stranded range has come.
type SalvageState string

// The states. A range goes from found to copied to protected, or is held; a person may discard it.
// One with undecided records is held once its copies are safe, and protected once those are discarded.
const (
	// SalvageFound is a range that exists only in tails.
	SalvageFound SalvageState = "found"
	// SalvageCopied is one whose copies are in the active cluster. Its tails are still kept.
	SalvageCopied SalvageState = "copied"
	// SalvageProtected is one whose copies the standby has too.
	SalvageProtected SalvageState = "protected"
	// SalvageHeld is one that is not republished unasked, and stays in its tails.
	SalvageHeld SalvageState = "held"
	// SalvageDiscarded is one that a person has given up.
	SalvageDiscarded SalvageState = "discarded"
)

// Stranded is a range of records that a promotion left out of a partition, and what became of them.
// The ranges of a partition never overlap, and last as long as its topic.
type Stranded struct {
	TopicID stream.TopicID `json:"topic_id"`
	Index   int32          `json:"partition"`
	stream.Run
	// Vacant counts offsets that hold no record. It may be too low until the range has been copied.
	Vacant int64 `json:"vacant,omitempty"`
	// Term is the one whose promotion stranded the range, and GapTo where the partition then resumed.
	Term  stream.Term   `json:"term"`
	GapTo stream.Offset `json:"gap_to"`
	// Region is where the tail was found. Whole says that a tail of its last ISR has been taken, so
	// the ranges of this term are complete. One of them says it for all: see [View.Complete].
	Region  string    `json:"region"`
	Whole   bool      `json:"whole,omitempty"`
	FoundAt time.Time `json:"found_at"`

	State SalvageState `json:"state"`
	// Note says what the range waits for.
	Note string `json:"note,omitempty"`
	// Salvaged is the topic that takes the copies, in the partition of the same index.
	Salvaged   string         `json:"salvaged,omitempty"`
	SalvagedID stream.TopicID `json:"salvaged_id,omitzero"`
	// Copies is nil until they have been made.
	Copies *Copies `json:"copies,omitempty"`
	// Readers is nil until every coordinator has been asked.
	Readers  *Readers  `json:"readers,omitempty"`
	Replayed *Replayed `json:"replayed,omitempty"`
}

// Copies says where a range's records went.
type Copies struct {
	// Term is the one in which they were last seen to be complete.
	Term stream.Term `json:"term"`
	// Records counts the copies, which lie between From and To in the salvaged partition.
	Records int64         `json:"records"`
	From    stream.Offset `json:"from"`
	To      stream.Offset `json:"to"`
	// Runs is their offset map. If Abridged is set, it has only the first MaxCopyRuns.
	Runs     []CopyRun `json:"runs,omitempty"`
	Abridged bool      `json:"abridged,omitempty"`
	// Resent counts the records that were left out because their producer sent them again. Those are
	// in the original partition, below ResentTo.
	Resent   int64         `json:"resent"`
	ResentTo stream.Offset `json:"resent_to,omitempty"`
	// Aborted counts those that were left out because their transaction was, and Undecided those whose
	// transaction has no marker in the tails.
	Aborted   int64 `json:"aborted"`
	Undecided int64 `json:"undecided"`
}

// CopyRun says that so many stranded records from one offset were copied to those from another.
type CopyRun struct {
	From   stream.Offset `json:"from"`
	At     stream.Offset `json:"at"`
	Length stream.Offset `json:"length"`
}

// Readers are the groups that had read some of a range.
type Readers struct {
	// Groups is sorted by name. At least More others did not fit.
	Groups []Reader `json:"groups"`
	More   int      `json:"more,omitempty"`
	// Final is set once nothing more will be looked for.
	Final bool `json:"final,omitempty"`
}

// Reader is a group, and its highest commit among the stranded offsets.
type Reader struct {
	Group  string        `json:"group"`
	Offset stream.Offset `json:"offset"`
}

// With returns the readers of both, within the limit.
func (r Readers) With(other Readers) Readers {
	groups := slices.Concat(r.Groups, other.Groups)
	slices.SortFunc(groups, func(a, b Reader) int { return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(b.Offset, a.Offset)) })
	groups = slices.CompactFunc(groups, func(a, b Reader) bool { return a.Group == b.Group })
	r.Groups = append([]Reader{}, groups[:min(len(groups), maxReaders)]...)
	r.More = max(r.More, other.More, len(groups)-len(r.Groups))
	return r
}

// Replayed is the outcome of the last replay of a range that ran to its end.
type Replayed struct {
	At time.Time `json:"at"`
	// Records counts all that are back in the topic, and HeldBack those whose key had a newer value.
	Records  int64 `json:"records"`
	HeldBack int64 `json:"held_back"`
}

// Partition is the one that the range was stranded from.
func (s Stranded) Partition() stream.Partition {
	return stream.Partition{Topic: s.TopicID, Index: s.Index}
}

// Records counts them.
func (s Stranded) Records() int64 { return s.Offsets() - s.Vacant }

// AtStake counts the records that giving the range up would lose.
func (s Stranded) AtStake() int64 {
	if s.HoldsUndecided() {
		return s.Copies.Undecided
	}
	return s.Records()
}

// HoldsUndecided reports whether the range is held only for its undecided records.
func (s Stranded) HoldsUndecided() bool { return s.State == SalvageHeld && s.Copies != nil }

// Settled reports whether the range needs its tails no longer.
func (s Stranded) Settled() bool { return s.State == SalvageProtected || s.State == SalvageDiscarded }

// Key sorts a partition's ranges in the order in which they were written.
func (s Stranded) Key() Key {
	return strandedOf(s.Partition()) + Key(fmt.Sprintf("%010d-%019d", s.Epoch, s.From))
}

func strandedOf(p stream.Partition) Key { return StrandedPrefix + Key(p.String()) + "/" }

// AllStranded lists every stranded range, those of a partition together and in order. Their topics exist.
func (v View) AllStranded() []Stranded { return v.strandedUnder(StrandedPrefix) }

// Stranded lists one partition's stranded ranges, in order. A range is known only once a broker that
// holds it has returned, so an empty list does not say that nothing was stranded.
func (v View) Stranded(p stream.Partition) []Stranded { return v.strandedUnder(strandedOf(p)) }

func (v View) strandedUnder(prefix Key) []Stranded {
	var all []Stranded
	for r := range v.Under(prefix) {
		all = append(all, r.Value.(Stranded))
	}
	return all
}

// Complete reports whether all that the range's promotion stranded of its partition, in its region,
// is known. If not, it came from a replica outside the last ISR, or from a standby while the deposed cluster is away.
func (v View) Complete(s Stranded) bool {
	recorded := v.Stranded(s.Partition())
	deposed := func(r Stranded) bool {
		return r.Whole && r.Term == s.Term && r.Epoch.Term() == s.Term-1 && s.Epoch.Term() == s.Term-1
	}
	return superseded(s, recorded) || slices.ContainsFunc(recorded, deposed)
}

// Whereabouts says where one stranded record went.
type Whereabouts struct {
	State SalvageState `json:"state"`
	// Resent is set if its producer sent it again, so that it is in its own partition, after the gap.
	Resent bool `json:"resent,omitempty"`
	// LeftOut is set instead if the range has offsets without a copy for other reasons: they held no
	// record, or one whose transaction did not commit.
	LeftOut bool `json:"left_out,omitempty"`
	// Topic is empty unless it was copied. The copy is in the partition of the same index: at Offset if
	// Exact is set. If not, it is at Offset or later, or has no copy, and only the origin headers tell.
	Topic  string        `json:"topic,omitempty"`
	Offset stream.Offset `json:"offset"`
	Exact  bool          `json:"exact"`
}

// Locate says where the record that an earlier term gave an offset went. It reports false if no
// stranded record is known to have had the offset.
func (v View) Locate(p stream.Partition, offset stream.Offset) (Whereabouts, bool) {
	// Where epochs disagree on an offset, only the latest can have been acknowledged.
	for _, s := range slices.Backward(v.Stranded(p)) {
		if s.From <= offset && offset < s.To {
			return s.locate(offset), true
		}
	}
	return Whereabouts{}, false
}

func (s Stranded) locate(offset stream.Offset) Whereabouts {
	if s.Copies == nil {
		return Whereabouts{State: s.State}
	}
	listed := s.From
	for _, r := range s.Copies.Runs {
		if listed = r.From + r.Length; r.From <= offset && offset < listed {
			return Whereabouts{State: s.State, Topic: s.Salvaged, Offset: r.At + offset - r.From, Exact: true}
		}
	}
	if s.Copies.Abridged && offset >= listed {
		return Whereabouts{State: s.State, Topic: s.Salvaged, Offset: s.Copies.From}
	}
	resent := s.Vacant+s.Copies.Aborted+s.Copies.Undecided == 0
	return Whereabouts{State: s.State, Resent: resent, LeftOut: !resent}
}
