package decide

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// How a standby is added, changed and removed.
//
// While a region is out, leaders neither bound what they acknowledge by it nor keep tombstones for it.
// So nothing that it held counts when it returns. Each of its copies begins a new incarnation, of which
// no bound is known before the active leader has reserved, and each of its brokers empties its logs.

const (
	// MaxRegions is how many clusters may belong to a group at once.
	MaxRegions = 3
	// maxRegionNames bounds the list, which keeps those that were removed.
	maxRegionNames = 16

	// ActionStandby is the action of all three changes in the history.
	ActionStandby = "standby"
)

var (
	// ErrUnchanged says that the group already is as it was asked to be.
	ErrUnchanged = errors.New("nothing is to be changed")
	// ErrNotYet is a refusal that may pass by itself.
	ErrNotYet = errors.New("the region cannot be added yet")
	// ErrLastCopy refuses a removal, which deletes the standby's logs, while the active cluster may have lost its own.
	ErrLastCopy = errors.New("the standby may have the last copy")
)

// AddStandby returns the write that takes a cluster into the group, under a blanket.
func AddStandby(v View, cluster Cluster, async bool) (Write, error) {
	reign := v.Reign()
	region, belongs := reign.Region(cluster.Region)
	switch {
	case belongs && region.Async == async:
		return Write{}, ErrUnchanged
	case belongs:
		return Write{}, fmt.Errorf("%s belongs to the group already, with another mode; use `holdfast standby set`", region.Name)
	case len(v.Regions()) >= MaxRegions:
		return Write{}, fmt.Errorf("a group has at most %d standbys; remove one first", MaxRegions-1)
	case !region.Removed && len(reign.Regions) >= maxRegionNames:
		return Write{}, fmt.Errorf("a group remembers at most %d regions; give the new one the name of one that was removed", maxRegionNames)
	}
	for _, id := range cluster.Brokers {
		if !v.Live(id) {
			return Write{}, fmt.Errorf("%w: broker %d of %s is not running; start it, or take it out of the configuration", ErrNotYet, id, region.Name)
		} else if v.Outdated(region.Name, id) {
			return Write{}, fmt.Errorf("%w: broker %d is still emptying the logs that it had before %s was removed", ErrNotYet, id, region.Name)
		}
	}
	for _, t := range v.Topics() {
		if t.Replicas[region.Name] != nil {
			return Write{}, fmt.Errorf("%w: the controller is still taking %s out of topic %s", ErrNotYet, region.Name, t.Name)
		} else if t.ReplicationFactor() > len(cluster.Brokers) {
			return Write{}, fmt.Errorf("topic %s has %d replicas, and %s has %d brokers; add brokers to it first", t.Name, t.ReplicationFactor(), region.Name, len(cluster.Brokers))
		}
	}
	region.Async, region.Removed, region.Entry = async, false, region.Entry+1
	w, err := changeRegion(v, region)
	w.put(BlanketKey(region.Name), Exception{Reason: ReasonAdded})
	w.tell("standby added", "standby", region.Name, "async", async)
	return w, err
}

// RemoveStandby returns the write that takes a standby out of the group. block is the policy.
func RemoveStandby(v View, name string, block bool) (Write, error) {
	region, belongs := v.Reign().Region(name)
	switch {
	case !belongs:
		return Write{}, ErrUnchanged
	case name == v.Reign().Active:
		return Write{}, fmt.Errorf("%s is active; make another region active first, with `holdfast switchover`", name)
	}
	if block && (len(v.Standbys()) == 1 || v.lastProtector(name)) {
		return Write{}, errBlocks(name)
	}
	region.Removed, region.LeftAt = true, get[Sessions](v, SessionsKey).Last
	w, err := changeRegion(v, region)
	w.guard(v.Same(SessionsKey), Guard{Key: BrokersPrefix, Test: NoPutSince, Revision: v.Revision()})
	w.put(BlanketKey(name), Exception{Reason: ReasonRemoved})
	w.tell("standby removed", "standby", name)
	return w, cmp.Or(err, lastCopy(v, name))
}

// lastCopy returns ErrLastCopy if a standby has some partition that the active cluster cannot show it has.
func lastCopy(v View, standby string) error {
	for c := range v.Copies(v.Reign().Active) {
		if c.Topic.Guarded() && c.Revision != 0 && len(v.Intact(c, v.Live)) == 0 && len(v.Intact(v.Copy(standby, c.Topic, c.ID.Index), everyone)) > 0 {
			return fmt.Errorf("%w of partition %d of %s, for %s has no running replica that is intact; first start its brokers, fail over, or delete the topic",
				ErrLastCopy, c.ID.Index, c.Topic.Name, c.Region)
		}
	}
	return nil
}

// SetStandby returns the write that changes a region's mode. For the active one, that is the mode that it
// will have. An async standby lacks what has been acknowledged, so it becomes sync under a blanket (invariant 12).
func SetStandby(v View, name string, async, block bool) (Write, error) {
	region, belongs := v.Reign().Region(name)
	switch {
	case !belongs:
		return Write{}, fmt.Errorf("%s does not belong to the group; use `holdfast standby add`", name)
	case region.Async == async:
		return Write{}, ErrUnchanged
	case block && v.lastProtector(name):
		return Write{}, errBlocks(name)
	}
	region.Async = async
	w, err := changeRegion(v, region)
	if v.AsyncStandby(name) {
		blanket := get[Exception](v, BlanketKey(name)) // Its reason may say that the standby has a tail.
		if blanket.Reason == "" {
			blanket.Reason = ReasonMadeSync
		}
		w.put(BlanketKey(name), blanket)
	}
	w.tell("standby's mode set", "standby", name, "async", async)
	return w, err
}

func (v View) lastProtector(name string) bool { return slices.Equal(v.syncStandbys(), []string{name}) }

func errBlocks(name string) error {
	return fmt.Errorf("on_standby_loss is block, and no standby but %s can protect the group; add a sync one first, or change the policy", name)
}

func changeRegion(v View, region Region) (w Write, err error) {
	if _, operating := v.Operation(); operating || v.Drain().ID != 0 {
		err = ErrMoving
	}
	w.guard(v.Same(ReignKey), Guard{Key: OperationKey}, Guard{Key: DrainKey})
	w.put(ReignKey, v.Reign().with(region))
	return w, err
}

// Remembers reports whether a region belongs to the group, or once did.
func (v View) Remembers(name string) bool {
	region, belongs := v.Reign().Region(name)
	return belongs || region.Removed
}

// Placer places all of a topic's partitions in a region.
type Placer func(region string, t *Topic) ([][]stream.BrokerID, error)

// resettle returns the writes that give each topic replicas in the regions of the group, and in no other.
// One write could not hold them all. Until its write lands, a topic's copy in a new standby has no leader.
func resettle(v View, place Placer) (writes []Write, err error) {
	regions := v.Regions()
	for _, old := range v.Topics() {
		lacks := func(region string) bool { return old.Replicas[region] == nil }
		if len(old.Replicas) == len(regions) && !slices.ContainsFunc(regions, lacks) {
			continue
		}
		t := *old
		t.Replicas = v.within(old.Replicas)
		changed := len(t.Replicas) < len(old.Replicas)
		for _, region := range regions {
			if !lacks(region) {
				continue
			}
			if placed, failure := place(region, old); failure != nil {
				err = fmt.Errorf("cannot place topic %s in %s: %w", t.Name, region, failure)
			} else {
				t.Replicas[region], changed = placed, true
			}
		}
		if changed {
			var w Write
			w.guard(v.Same(ReignKey), v.Same(TopicKey(t.Name)))
			w.put(TopicKey(t.Name), &t)
			writes = append(writes, w)
		}
	}
	return writes, err
}

// within leaves out the replicas in regions that do not belong to the group.
func (v View) within(replicas map[string][][]stream.BrokerID) map[string][][]stream.BrokerID {
	kept := maps.Clone(replicas)
	maps.DeleteFunc(kept, func(region string, _ [][]stream.BrokerID) bool { return !v.Belongs(region) })
	return kept
}

// Outdated reports whether a broker's logs may be from before its region was removed. It must then end its
// session, set aside what [Parting] says, delete the rest, and write [Emptied] before it registers again.
func (v View) Outdated(region string, id stream.BrokerID) bool {
	r, _ := v.Reign().Region(region)
	if r.LeftAt == 0 {
		return false
	}
	b := v.Broker(id)
	return b.Session != 0 && b.Since <= r.LeftAt
}

// Parting says from where an outdated log may hold stranded records (invariant 11). It reports false if it
// holds none.
func Parting(v View, c Copy, self stream.BrokerID, own stream.History) (stream.Offset, bool) {
	if own.End == 0 || !DescribeTail(v, c, self, own.Last(), v.Reign().PromotedAt).MayHoldAck {
		return 0, false
	}
	var from stream.Offset
	// What an earlier term inherited, the present one may have stranded.
	if latest, term := lastInheritance(v, c), v.Reign().Term; c.ProtectionAsOf(term) != None && latest.InheritedIn == term {
		from = own.Shared(latest.Inherited)
	}
	return from, from < own.End
}

// Emptied returns the write by which a broker says that it holds nothing of its sessions so far.
func Emptied(v View, id stream.BrokerID) Write {
	b := v.Broker(id)
	b.Since, b.Damaged = get[Sessions](v, SessionsKey).Last+1, nil
	var w Write
	w.guard(v.Same(SessionsKey), v.Same(BrokerKey(id)))
	w.put(BrokerKey(id), b)
	return w
}
