package decide

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// How the elected controller replaces a lost active cluster by itself: whether it may, and with which standby.

// The reasons why the controller leaves a promotion to a person.
var (
	ErrPaused      = errors.New("automatic failover is paused")
	ErrNeverStrand = errors.New("failover.strand_async is never")
)

// failOver returns the promotion that replaces a lost active, or else why there is none.
func (c *Controller) failOver(v View, s Reports, now time.Time) (Write, error) {
	reign := v.Reign()
	if c.lostSince.IsZero() || c.lostIn != reign.Term {
		c.lostSince, c.lostIn = now, reign.Term
	}
	if err := LeftToAPerson(v, c.NeverStrand); err != nil {
		return Write{}, err
	}
	var dead bool
	for _, cluster := range c.Clusters {
		if cluster.Region == reign.Active {
			dead = !slices.ContainsFunc(cluster.Brokers, s.Possibly(v)) || wiped(v, cluster.Region, c.Norm)
		}
	}
	if until := reign.PromotedAt.Add(c.CoolDown); !dead && now.Before(until) {
		return Write{}, fmt.Errorf("some of its brokers are up, and the cool-down lasts until %s", until.UTC().Format(time.RFC3339))
	}
	target := BestStandby(v, s.Surely(v))
	if target == "" {
		return Write{}, errors.New("there is no standby")
	}
	entry := Entry{Action: ActionAutomatic, Who: c.Name, Why: reign.Active + " could not commit writes", Steps: then(nil, StepLost, c.lostSince)}
	w, err := Promote(v, Promotion{Target: target, Loss: LossAsync, At: now, Entry: entry}, s.Surely(v))
	w.guard(Guard{Key: PauseKey})
	return w, cannotTakeOver(target, err)
}

// LeftToAPerson says why a lost active would not be replaced automatically, whatever the state of
// its standby. A lost active cannot say what it had shipped, so any async topic may strand records.
func LeftToAPerson(v View, neverStrand bool) error {
	if p, paused := v.Pause(); paused {
		return fmt.Errorf("%w, by %s (%s); run `holdfast resume` or `holdfast failover`", ErrPaused, p.Who, p.Why)
	}
	for _, t := range v.Topics() {
		if neverStrand && t.Protection == Async {
			return fmt.Errorf("%w, and topic %s is async; see holdfast runbook forced-failover", ErrNeverStrand, t.Name)
		}
	}
	return nil
}

// wiped reports whether a cluster has lost data for good, so that waiting would not bring it back.
func wiped(v View, region string, norm Norm) bool { return Lost(v, region, norm, everyone) }

// BestStandby names the standby to promote, or none if the group has none. One that protects comes
// first, then one that can serve, then that with the fewest partitions out of sync, then that with the
// fewest replicas missing, and then the one that joined first.
func BestStandby(v View, alive Alive) string {
	standbys := v.Standbys()
	if len(standbys) < 2 {
		return cmp.Or(standbys...)
	}
	faults := make(map[string][]int)
	for _, standby := range standbys {
		var outOfSync, missing int
		for c := range v.Copies(standby) {
			outOfSync += count(c.Topic.Guarded() && v.OutOfSync(standby, c.ID))
			missing += max(c.Factor()-len(v.Intact(c, alive)), 0)
		}
		faults[standby] = []int{count(Protects(v, standby, alive) != nil), count(CanServe(v, standby, alive) != nil), outOfSync, missing}
	}
	return slices.MinFunc(standbys, func(a, b string) int { return slices.Compare(faults[a], faults[b]) })
}

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
