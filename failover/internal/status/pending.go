package status

import (
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
)

// PendingSalvage is the stranded records that are not safe again yet. It is no ill health.
type PendingSalvage struct {
	// Ranges and Records count what is known to be stranded, and has no protected copy.
	Ranges  int   `json:"ranges"`
	Records int64 `json:"records"`
	// Held counts those of the ranges that wait for a person.
	Held int `json:"held"`
	// Awaits names the former active if the last promotion may have stranded records there, and it has
	// not caught up since. More may then be found.
	Awaits string `json:"awaits"`
}

// Pending sums up the salvage that a view shows to be unfinished.
func Pending(v decide.View) *PendingSalvage {
	var p PendingSalvage
	for _, s := range v.AllStranded() {
		if !s.Settled() {
			p.Ranges++
			p.Records += int64(s.To - s.From)
			p.Held += tally.One(s.State == decide.SalvageHeld)
		}
	}
	reign := v.Reign()
	if _, out := v.AnyException(reign.Former); !out {
		return &p
	}
	for c := range v.Copies(reign.Active) {
		was := c.ProtectionAsOf(reign.Term)
		if was != decide.None && c.Topic.Guarded() && decide.Strands(v, c, was, reign.Loss) && v.Rejoining(v.Copy(reign.Former, c.Topic, c.ID.Index)) {
			p.Awaits = reign.Former
			break
		}
	}
	return &p
}

// MayHoldStranded reports whether a standby may have stranded records that are yet to be found. With three
// regions that need not be the last active: another promotion may have followed while it was away.
func MayHoldStranded(v decide.View, standby string) bool {
	if standby == v.Reign().Former {
		return Pending(v).Awaits == standby
	}
	lossy := false
	for _, e := range v.History() {
		if e.Stranding != nil && e.From == standby {
			lossy = e.Stranding.Partitions > 0
		}
	}
	for c := range v.Copies(standby) {
		if lossy && c.Topic.Guarded() && v.Rejoining(c) {
			return true
		}
	}
	return false
}
