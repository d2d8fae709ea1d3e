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
	ErrLastTerm   = errors.New("the group has used its last term")
)

// Found begins term 1, unless some controller already has.
func Found(clusterID, active string) Write {
	var w Write
	w.guard(Guard{Key: ReignKey})
	w.put(ReignKey, Reign{ClusterID: clusterID, Term: 1, Active: active})
	w.tell("cluster group founded", "active", active)
	return w
}

// Protects returns nil if the standby has every acknowledged message and could serve them now.
func Protects(v View, standby string, alive Alive) error {
	for r := range v.Under(exceptionsOf(standby)) {
		return fmt.Errorf("%w (%s)", ErrOutOfSync, r.Value.(Exception).Reason)
	}
	for c := range v.Copies(standby) {
		if !v.Serving(c, alive) {
			return fmt.Errorf("%w for partition %d of %s", ErrNotServing, c.ID.Index, c.Topic.Name)
		}
	}
	return nil
}

// Promote returns the one write that makes a standby active (invariant 5). It is safe whatever the
// old active is doing: that can acknowledge nothing more without the target's confirmation or an
// exception, and this write shuts out both (invariant 6).
func Promote(v View, target string, clusters []string, alive Alive, now time.Time) (Write, error) {
	old := v.Reign()
	if old.Term >= stream.MaxTerm {
		return Write{}, ErrLastTerm
	}
	if err := Protects(v, target, alive); err != nil {
		return Write{}, err
	}
	var w Write
	w.guard(v.Same(ReignKey),
		Guard{Key: exceptionsOf(target), Test: Empty},
		// A registration may report a wiped disk, and a new topic has no leader yet (invariant 4).
		Guard{Key: BrokersPrefix, Test: NoPutSince, Revision: v.Revision()},
		Guard{Key: TopicsPrefix, Test: NoPutSince, Revision: v.Revision()})
	w.put(ReignKey, Reign{ClusterID: old.ClusterID, Term: old.Term + 1, Active: target, PromotedAt: now})
	for _, region := range clusters {
		if region != target {
			w.put(BlanketKey(region), Exception{Reason: ReasonDemoted})
		}
	}
	w.tell(EventPromoted, "active", target, "lost", old.Active, "term", old.Term+1)
	return w, nil
}
