package promote

import (
	"context"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// tendCanary gives the canary the topic that the policy and the brokers call for. One that no longer
// fits the brokers is deleted, and the next call makes another.
func (c *Controller) tendCanary(ctx context.Context, v *metadata.View) error {
	switch topic, wanted := v.Topic(stream.CanaryTopic), c.Topology.HasCanary(); {
	case topic == nil && wanted:
		spec := canarySpec(c.Topology)
		spec.View = v
		return c.createInternal(ctx, v, spec)
	case topic != nil && (!wanted || !canaryFits(v, c.Topology, topic)):
		return c.Store.Apply(ctx, decide.DeleteTopic(v.View, topic))
	}
	return nil
}

// calm reports whether a change of topics would get in the way of nothing: it holds back a promotion
// until the new partitions have leaders.
func (c *Controller) calm(v *metadata.View) bool {
	_, operating := v.Operation()
	for _, b := range c.Topology.Brokers() {
		if id := stream.BrokerID(b.ID); v.Belongs(b.Region) && !v.Live(id) && !v.Posting(id).Drained {
			return false
		}
	}
	return !operating
}
