package decide

import (
	"cmp"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// startUpGrace is how long a new controller gives a cluster that it has never seen serving. After
// a power cut everything starts at once, and the slower region should not lose its role for that.
const startUpGrace = 15 * time.Second

// Cluster is a region that has brokers.
type Cluster struct {
	Region  string
	Brokers []stream.BrokerID
}

// Controller decides what the elected controller writes next. All that it has done is in etcd, so
// any controller carries on where another stopped.
type Controller struct {
	Name     string
	Clusters []Cluster
	Norm     Norm
	CoolDown time.Duration
	Started  time.Time
	// Block is on_standby_loss: block, and NeverStrand is failover.strand_async: never.
	Block, NeverStrand bool
	// PreferAfter is how long a preferred replica is in the ISR before it leads again, or 0 for never.
	PreferAfter time.Duration
	// Place is for the regions that are added.
	Place Placer

	seenServing map[string]bool
	// lostSince is when it found the active of lostIn lost, or zero. Only the history reads it.
	lostSince time.Time
	lostIn    stream.Term
	// stepSeen is when it first saw the operation as of stepRevision.
	stepSeen     time.Time
	stepRevision stream.Revision
	// displaced has when it first saw each, and nextRebalance is when it looks again.
	displaced     map[displacement]time.Time
	nextRebalance time.Time
}

// Watch notes which clusters serve. Every controller calls it, elected or not.
func (c *Controller) Watch(v View, s Reports) {
	if c.seenServing == nil {
		c.seenServing = make(map[string]bool)
	}
	for _, cluster := range c.Clusters {
		if !c.seenServing[cluster.Region] && len(v.Topics()) > 0 {
			c.seenServing[cluster.Region] = !Lost(v, cluster.Region, c.Norm, s.Surely(v))
		}
	}
}

// Plan returns the next writes, which touch different keys and may land in any order or not at
// all. The error, if any, says why a lost active cluster is not being replaced, or a topic not placed.
func (c *Controller) Plan(v View, s Reports, now time.Time) ([]Write, error) {
	var writes []Write
	for _, cluster := range c.Clusters {
		for _, id := range cluster.Brokers {
			if w, ok := Liveness(v, s, id); ok {
				writes = append(writes, w)
			}
		}
	}
	if len(writes) > 0 {
		return writes, nil
	}

	if w, ok := c.operate(v, s, now); ok {
		return []Write{w}, nil
	}

	active := v.Reign().Active
	activeLost := c.lost(v, s, active, now)
	var stuck error
	if activeLost {
		w, err := c.failOver(v, s, now)
		if err == nil {
			return []Write{w}, nil
		}
		stuck = fmt.Errorf("%s is lost: %w", active, err)
		// This drain would only keep an operator's failover waiting for its deadline.
		if op, _ := v.Operation(); op.Last().Name == StepDraining {
			return []Write{GiveUp(v, op, stuck.Error(), now)}, nil
		}
	} else {
		c.lostSince = time.Time{}
	}

	for _, region := range v.Regions() {
		for partition := range v.Copies(region) {
			if w, ok := Elect(v, partition); ok {
				writes = append(writes, w)
			}
		}
	}
	if len(writes) == 0 {
		var unplaced error
		writes, unplaced = resettle(v, c.Place)
		stuck = cmp.Or(stuck, unplaced)
	}
	if len(writes) > 0 || activeLost {
		// With the active lost, an exception would only bar the standby from taking over.
		return writes, stuck
	}
	for _, region := range v.Standbys() {
		if w, ok := c.drop(v, s, region, now); ok {
			return []Write{w}, nil
		}
		if _, out := v.AnyException(region); out && !Lost(v, region, c.Norm, s.Surely(v)) {
			writes = append(writes, Itemize(v, region)...)
		}
	}
	if len(writes) > 0 {
		return writes, nil
	}
	return c.rebalance(v, now), stuck
}

func (c *Controller) lost(v View, s Reports, region string, now time.Time) bool {
	if !c.seenServing[region] && now.Sub(c.Started) < startUpGrace {
		return false
	}
	return Lost(v, region, c.Norm, s.Possibly(v))
}

// drop returns the blanket for a standby that is lost, if the policy lets acks go on without it.
func (c *Controller) drop(v View, s Reports, region string, now time.Time) (Write, bool) {
	if v.Blanketed(region) || v.Drain().To == region || !c.lost(v, s, region, now) || Lost(v, v.Reign().Active, c.Norm, s.Surely(v)) {
		return Write{}, false
	}
	w := Blanket(v, region)
	if !c.Block || !v.mustProtect(region) {
		return w, true
	}
	other, covered := v.cover(region)
	w.guard(Guard{Key: exceptionsOf(other), Test: Empty})
	return w, covered && CanServe(v, other, s.Surely(v)) == nil
}

// TakeOver makes a controller the elected one, unless another has since been.
func TakeOver(v View, name string) Write {
	var w Write
	w.guard(v.Same(ElectedKey))
	w.put(ElectedKey, Elected{Name: name})
	w.tell(EventElected, "controller", name)
	return w
}
