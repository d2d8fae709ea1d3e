package decide

import (
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// The reasons why a standby cannot take over without loss.
var (
	ErrOutOfSync  = errors.New("it is out of sync, so acknowledged messages could be lost")
	ErrNotServing = errors.New("it lacks a leader or enough in-sync replicas")
	ErrUndrained  = errors.New("it has not yet been sent all that the async topics have acknowledged")
	ErrNoStandby  = errors.New("it is no standby of the group")
	// ErrAsyncStandby is an ErrOutOfSync.
	ErrAsyncStandby error = asyncStandby{}
	ErrLastTerm           = errors.New("the group has used its last term")
)

type asyncStandby struct{}

func (asyncStandby) Error() string {
	return "it is an async standby, so acknowledged messages could be lost"
}
func (asyncStandby) Unwrap() error { return ErrOutOfSync }

// Protects returns nil if the standby has every acknowledged message of the sync topics, is within
// the bound of the async ones, and could serve them now.
func Protects(v View, standby string, alive Alive) error {
	if err := InSync(v, standby, alive); err != nil || !v.AsyncStandby(standby) {
		return err
	}
	return ErrAsyncStandby
}

// InSync is Protects for a standby of either mode: an async one need only be within every topic's bound.
func InSync(v View, standby string, alive Alive) error {
	for r := range v.Under(exceptionsOf(standby)) {
		return fmt.Errorf("%w (%s)", ErrOutOfSync, r.Value.(Exception).Reason)
	}
	return CanServe(v, standby, alive)
}

// CanServe returns nil if every partition of a cluster has a leader and enough replicas.
func CanServe(v View, region string, alive Alive) error {
	r, belongs := v.Reign().Region(region)
	if !belongs {
		return ErrNoStandby
	}
	for c := range v.Copies(region) {
		if !v.Serving(c, alive) || c.Entry != r.Entry {
			return fmt.Errorf("%w for partition %d of %s", ErrNotServing, c.ID.Index, c.Topic.Name)
		}
	}
	return nil
}

// Promotion asks for a standby to be made active.
type Promotion struct {
	Target string
	// Loss is the most that it may strand. Only a person may ask for LossOutOfSync.
	Loss Loss
	At   time.Time
	// Entry is for the history: the action, who and why, and the steps so far. Promote adds the rest.
	Entry Entry
}

// Promote returns the one write that makes a standby active (invariant 5), and records that in the
// history. It is safe whatever the old active is doing: that can acknowledge nothing beyond its bound
// without the target's confirmation or a write to etcd, and this write shuts out both (invariants 6 and 8).
func Promote(v View, p Promotion, alive Alive) (Write, error) {
	old := v.Reign()
	if old.Term >= stream.MaxTerm {
		return Write{}, ErrLastTerm
	}
	check, exceptions := Protects, Guard{Key: exceptionsOf(p.Target), Test: Empty}
	switch p.Loss {
	case LossNone:
		check = InSync // The drain has made up for any mode.
	case LossOutOfSync:
		check, exceptions.Test, exceptions.Revision = CanServe, NoPutSince, v.Revision()
	}
	if err := check(v, p.Target, alive); err != nil {
		return Write{}, err
	}
	if p.Loss == LossNone && (v.Drain().To != p.Target || v.Undrained() > 0) {
		return Write{}, ErrUndrained
	}
	var w Write
	w.guard(v.Same(ReignKey), exceptions, v.Same(DrainKey),
		// A registration may report a wiped disk, and a new topic has no leader yet (invariant 4).
		Guard{Key: BrokersPrefix, Test: NoPutSince, Revision: v.Revision()},
		Guard{Key: TopicsPrefix, Test: NoPutSince, Revision: v.Revision()})
	next := old.succeeded(old.Term+1, p.Target)
	if next.PromotedAt, next.Loss = p.At, p.Loss; p.Loss == LossOutOfSync {
		if next.Forced = next.Term; v.AsyncStandby(p.Target) {
			w.put(BlanketKey(p.Target), Exception{Reason: ReasonAsync})
		}
	}
	w.put(ReignKey, next)
	w.delete(DrainKey)
	for _, region := range v.Regions() {
		if region != p.Target {
			w.put(BlanketKey(region), Exception{Reason: ReasonDemoted})
		}
	}

	e := p.Entry
	e.At, e.From, e.To, e.Stranding = p.At, old.Active, p.Target, new(StrandingOf(v, p.Target, p.Loss))
	e.Steps = then(e.Steps, StepPromoted, p.At)
	w.tell(EventPromoted, "active", p.Target, "former", old.Active, "term", next.Term, "action", e.Action, "why", plain(e.Why),
		"partitions_at_risk", e.Stranding.Partitions)
	return Recorded(v, w, e), nil
}
