package balance

import (
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// Layout is a cluster as the planner takes it: where its replicas will be once the moves under way have ended.
type Layout struct {
	Holders []Holder
	// Copies and Holdings are in the same order.
	Copies   []decide.Copy
	Holdings []Holding
}

// LayoutOf leaves out of the holders the brokers that are to be emptied. It knows no sizes.
func LayoutOf(v decide.View, cluster regions.Region, emptied func(stream.BrokerID) bool) (l Layout) {
	for _, b := range cluster.Brokers {
		if id := stream.BrokerID(b.ID); !emptied(id) {
			l.Holders = append(l.Holders, Holder{ID: b.ID, Zone: b.Zone, Down: !v.Live(id) || v.Broker(id).Leaving})
		}
	}
	for c := range v.Copies(cluster.Name) {
		if c.Topic.Replicas[cluster.Name] == nil {
			continue // The region is out of the group, or the controller has yet to place the topic there.
		}
		// The canary is made anew when a broker lacks a partition of it to lead.
		h := Holding{Pinned: c.Topic.Name == stream.CanaryTopic}
		for _, id := range c.Goal() {
			h.Replicas = append(h.Replicas, int32(id))
		}
		l.Copies, l.Holdings = append(l.Copies, c), append(l.Holdings, h)
	}
	return l
}
