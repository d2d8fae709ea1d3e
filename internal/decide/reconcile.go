package decide

import (
	"errors"

	"github.com/holdfast/holdfast/internal/stream"
)

// Cut is what a replica does to its log before it takes a leader's stream.
type Cut struct {
	To stream.Offset
	// SetAside is set if the tail is of an earlier term. It may then hold acknowledged records
	// that exist nowhere else, and is moved aside first (invariant 11).
	SetAside bool
}

// ErrActiveBehind means that the active leader lacks records that it had committed.
var ErrActiveBehind = errors.New("the active leader's log lacks records that this standby took from it")

// Follow reconciles a follower's log with its leader's, by epoch.
func Follow(own, leader stream.History, term stream.Term) Cut {
	to := own.Shared(leader)
	return Cut{To: to, SetAside: to < own.End && own.At(to).Term() < term}
}

// Mirror reconciles the log of a standby's leader with the active leader's. A standby holds only
// what the active had committed, so it gives up a tail only if that is left from an earlier term
// and it has not been in sync since (invariant 4).
func Mirror(own, active stream.History, term stream.Term, outOfSync bool) (Cut, error) {
	cut := Follow(own, active, term)
	if cut.To < own.End && (!outOfSync || own.Last().Term() >= term) {
		return Cut{}, ErrActiveBehind
	}
	return cut, nil
}
