// Package verdict is what a comparison of two regions' logs is asked and what it reports, the same for
// a group and for a pair. A partition that could not be compared fails a pass, as one that differs does.
package verdict

import "time"

// Verdict is what a comparison found of one partition.
type Verdict string

// The verdicts.
const (
	// Same means that the standby has all that the active had committed as the pass reached it.
	Same Verdict = "same"
	// Behind means that the standby has a part of that, and nothing else.
	Behind Verdict = "behind"
	// HasTail means that it also has records of an earlier term, which it has yet to set aside.
	HasTail Verdict = "tail"
	// NotMirrored is for a topic whose protection is none.
	NotMirrored Verdict = "not_mirrored"
	// Differs means that the regions hold different things at one offset or for one key, that their
	// starts stay apart, or that a standby which is in sync lacks what it has confirmed.
	Differs Verdict = "differs"
	// Corrupt means that a leader's batch fails that broker's own checks.
	Corrupt Verdict = "corrupt"
	// Unchecked means that the comparison could not be finished.
	Unchecked Verdict = "unchecked"
)

// Fails reports whether the verdict makes a pass fail.
func (v Verdict) Fails() bool { return v == Differs || v == Corrupt || v == Unchecked }

// Comparison is the outcome for one partition.
type Comparison struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Verdict   Verdict `json:"verdict"`
	// Standby is set if the pass has two, each of which then has an outcome for the partition.
	Standby string `json:"standby,omitempty"`
	// Offset is where the regions are last known to agree: for Differs, an offset that differs.
	Offset int64 `json:"offset"`
	// StandbyOffset is the same place in the standby of a pair, whose offsets are its own.
	StandbyOffset *int64 `json:"standby_offset,omitempty"`
	// Active is set if the topic has moved alone, and is active in the pass's standby.
	Active string `json:"active,omitempty"`
	// Detail says more of every verdict but Same and NotMirrored.
	Detail string `json:"detail,omitempty"`
}

// Verification is the outcome of one pass.
type Verification struct {
	// Passed is set if no partition differs, is corrupt, or went unchecked.
	Passed bool   `json:"passed"`
	Active string `json:"active"`
	// Standby has a comma between two.
	Standby string `json:"standby"`
	Term    int    `json:"term"`
	// Full is false if the pass left out what earlier ones had compared.
	Full bool `json:"full"`
	// Bytes is how much of each region's logs was found equal in this pass.
	Bytes      int64        `json:"bytes"`
	Partitions []Comparison `json:"partitions"`
}

// Options shape a pass.
type Options struct {
	// Topics is empty for all of them.
	Topics []string
	// Standby is empty for all of them.
	Standby string
	// OnlyNew leaves out what this verifier has already found equal.
	OnlyNew bool
	// Wait is how long partitions that are behind, or cannot be checked, are looked at again.
	Wait time.Duration
}
