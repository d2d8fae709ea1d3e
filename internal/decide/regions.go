package decide

import (
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// Region is a cluster that belongs to the group, or once did. The list is in the [Reign], so every
// write that compares the term compares it too, and nothing rests on files that may differ.
type Region struct {
	Name string `json:"name"`
	// Async makes it, while it is a standby, hold every topic only within that topic's bound.
	Async bool `json:"async,omitempty"`
	// Removed keeps it listed, for its reservations still count (invariant 8).
	Removed bool `json:"removed,omitempty"`
	// Entry counts the times that it was added, and is 0 for a founder.
	Entry int `json:"entry,omitempty"`
	// LeftAt is the last session that had been handed out when it was last removed.
	LeftAt stream.Session `json:"left_at,omitempty"`
	// Reigned is the last term before the present one in which it was active.
	Reigned stream.Term `json:"reigned,omitempty"`
}

// Region reports whether a region belongs to the group now.
func (r Reign) Region(name string) (region Region, belongs bool) {
	for _, region := range r.Regions {
		if region.Name == name {
			return region, !region.Removed
		}
	}
	return Region{Name: name}, false
}

// with returns the reign with a region added or replaced.
func (r Reign) with(region Region) Reign {
	r.Regions = slices.Clone(r.Regions)
	if i := slices.IndexFunc(r.Regions, func(o Region) bool { return o.Name == region.Name }); i >= 0 {
		r.Regions[i] = region
	} else {
		r.Regions = append(r.Regions, region)
	}
	return r
}

// succeeded returns the reign that follows, but for its time and its loss.
func (r Reign) succeeded(term stream.Term, active string) Reign {
	if former, belongs := r.Region(r.Active); belongs {
		former.Reigned = r.Term
		r = r.with(former)
	}
	return Reign{ClusterID: r.ClusterID, Term: term, Active: active, Former: r.Active, Forced: r.Forced, Regions: r.Regions}
}

func (r Reign) isStandby(region Region) bool { return !region.Removed && region.Name != r.Active }

// Regions names the clusters that belong to the group, the active one too, in the order of their joining.
func (v View) Regions() (names []string) {
	for _, region := range v.Reign().Regions {
		if !region.Removed {
			names = append(names, region.Name)
		}
	}
	return names
}

// Standbys is Regions without the active one.
func (v View) Standbys() []string {
	active := v.Reign().Active
	return slices.DeleteFunc(v.Regions(), func(name string) bool { return name == active })
}

// Belongs reports whether a region is one of Regions.
func (v View) Belongs(region string) bool {
	_, belongs := v.Reign().Region(region)
	return belongs
}

// AsyncStandby reports whether a region is a standby that no ack waits for, but at a topic's bound.
func (v View) AsyncStandby(name string) bool {
	reign := v.Reign()
	region, _ := reign.Region(name)
	return region.Async && reign.isStandby(region)
}

// syncStandbys names the standbys that can protect the group.
func (v View) syncStandbys() []string { return slices.DeleteFunc(v.Standbys(), v.AsyncStandby) }

// Protected reports whether some one standby [Protects] the group.
func Protected(v View, alive Alive) bool {
	return slices.ContainsFunc(v.Standbys(), func(standby string) bool { return Protects(v, standby, alive) == nil })
}

// mustProtect reports whether the block policy is about a standby: it is sync, or no standby is.
func (v View) mustProtect(standby string) bool {
	return !v.AsyncStandby(standby) || len(v.syncStandbys()) == 0
}

// cover names a sync standby, other than the given one, that has no exception. Under the block policy
// acks may leave a standby out only while there is one.
func (v View) cover(except string) (string, bool) {
	for _, other := range v.syncStandbys() {
		if _, excepted := v.AnyException(other); other != except && !excepted {
			return other, true
		}
	}
	return "", false
}

// Indispensable reports whether the block policy has acks wait for a standby even while it is out of sync.
func (v View) Indispensable(standby string) bool {
	_, covered := v.cover(standby)
	return v.mustProtect(standby) && !covered
}

// Unbridged reports whether a broker that has lost etcd must fear a promotion that it cannot hear of: it hears
// no other region, or it is active and misses a standby that the controller could promote (invariant 8).
func Unbridged(v View, self string, hears func(region string) bool) bool {
	others := slices.DeleteFunc(v.Regions(), func(region string) bool { return region == self })
	promotable := func(standby string) bool {
		_, excepted := v.AnyException(standby)
		return !excepted && !hears(standby)
	}
	return len(others) > 0 && (!slices.ContainsFunc(others, hears) || (self == v.Reign().Active && slices.ContainsFunc(v.syncStandbys(), promotable)))
}

// Found begins term 1, in which the first region is active, unless some controller already has.
func Found(clusterID string, regions ...Region) Write {
	var w Write
	active := regions[0].Name
	w.guard(Guard{Key: ReignKey})
	w.put(ReignKey, Reign{ClusterID: clusterID, Term: 1, Active: active, Regions: regions})
	w.tell("cluster group founded", "active", active)
	return w
}
