package decide

import (
	"cmp"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// Seat names one leadership of a copy. When a replica's view shows another, it ends its streams and
// any leadership of its own before it does anything else. That is the fence: nothing of the former
// leader or term enters the log afterwards, and a new leader begins at its end (invariant 6).
type Seat struct {
	Term  stream.Term
	Fence stream.Fence
}

// Seat is the copy's present leadership.
func (v View) Seat(c Copy) Seat { return Seat{Term: v.Reign().Term, Fence: c.Fence} }

// Offer is a leader's proposal to stream its log to a replica.
type Offer struct {
	Source stream.BrokerID
	Seat   Seat
	// Stream rises with each offer of one process.
	Stream  int64
	History stream.History
}

// Cut is what a replica does to its log before it takes a stream.
type Cut struct {
	To stream.Offset
	// SetAside is set if the tail is of an earlier term. It may then hold acknowledged records
	// that exist nowhere else, and is moved aside first (invariant 11).
	SetAside bool
}

// The refusals of an offer.
var (
	// ErrStale is routine: the two ends' views differ, or a later offer came first.
	ErrStale        = errors.New("not the stream that this replica follows now")
	ErrActiveBehind = errors.New("the active leader's log lacks records that this standby took from it")
)

// Reconcile decides whether a replica takes an offer, and where its log diverges from the source's.
// last is the offer that it took before under the same seat, or zero.
func Reconcile(v View, c Copy, self Member, own stream.History, last, offer Offer) (Cut, error) {
	reign := v.Reign()
	// An offer that was overtaken describes a shorter log than the one since taken from its source.
	overtaken := cmp.Or(cmp.Compare(offer.Seat.Fence, last.Seat.Fence), cmp.Compare(offer.Stream, last.Stream)) <= 0
	if overtaken || offer.Seat.Term != reign.Term || !v.Belongs(c.Region) {
		return Cut{}, ErrStale
	}
	cut := Cut{To: own.Shared(offer.History)}
	diverges := cut.To < own.End
	cut.SetAside = diverges && own.At(cut.To).Term() < reign.Term

	if c.Leader != self {
		if offer.Source != c.Leader.Broker || offer.Seat.Fence != c.Fence {
			return Cut{}, ErrStale
		}
		return cut, nil
	}
	// A standby's leader takes any active leader of this term, even a deposed one, for each sends
	// only what was committed. So it gives up a tail only if that is left from an earlier term, and
	// it has not been in sync since (invariant 4).
	if c.Region == reign.Active || !slices.Contains(v.Copy(reign.Active, c.Topic, c.ID.Index).Replicas, offer.Source) {
		return Cut{}, ErrStale
	}
	if diverges && (!v.OutOfSync(c.Region, c.ID) || own.Last().Term() >= reign.Term) {
		return Cut{}, ErrActiveBehind
	}
	return cut, nil
}
