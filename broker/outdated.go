package broker

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// emptyOutdated deletes the logs of a broker whose region has been removed since they were written. They
// may have values whose tombstones the group has dropped. What salvage may want is set aside first.
func (b *broker) emptyOutdated(ctx context.Context) error {
	self := stream.BrokerID(b.self.ID)
	v := b.metadata.View()
	if !v.Outdated(b.self.Region, self) {
		return nil
	}
	partitions := b.logs.Partitions()
	b.Logger.Warn("this region was removed from the group, so its logs are deleted", "partitions", len(partitions))
	for _, p := range partitions {
		if err := b.withSpace(ctx, func() error { return b.emptyLog(v, p) }); err != nil {
			return err
		}
	}
	for ; v.Outdated(b.self.Region, self); v = b.metadata.View() {
		_ = b.metadata.Apply(ctx, decide.Emptied(v.View, self)) // The view says whether it landed.
		if !metadata.Pause(ctx, v, metadata.RetryAfter) {
			return ctx.Err()
		}
	}
	return nil
}

func (b *broker) emptyLog(v *metadata.View, p stream.Partition) error {
	if t := v.TopicOf(p); t != nil && t.Name != stream.CanaryTopic {
		self, c, log := stream.BrokerID(b.self.ID), v.Copy(b.self.Region, t, p.Index), b.logs.Log(p)
		if from, stranded := decide.Parting(v.View, c, self, log.History()); stranded {
			if err := log.SetAside(from, decide.DescribeTail(v.View, c, self, log.History().Last(), time.Now())); err != nil {
				return err
			}
			b.Logger.Info("set a tail aside", "topic", t.Name, "partition", p.Index, "from", from, "may_hold_ack", true)
		}
	}
	return b.logs.Delete(p)
}
