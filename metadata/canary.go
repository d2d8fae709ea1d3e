package metadata

import (
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// CanarySpec describes CanaryTopic, which has a partition for each broker to lead.
func CanarySpec(t *regions.Topology) TopicSpec {
	spec := TopicSpec{Name: stream.CanaryTopic, Configs: map[string]string{
		"retention.ms": "3600000", "segment.ms": "3600000",
		"message.timestamp.type": "LogAppendTime", // A controller's clock must not matter.
	}}
	for _, cluster := range t.Clusters() {
		spec.Partitions = max(spec.Partitions, len(cluster.Brokers))
	}
	return spec
}

// CanaryFits reports whether every broker of the group that is not drained is the preferred leader of one of the topic's partitions.
func (v *View) CanaryFits(t *regions.Topology, canary *decide.Topic) bool {
	for _, b := range t.Brokers() {
		id := stream.BrokerID(b.ID)
		fits := v.Posting(id).Drained || canary.Replicas[b.Region] == nil
		for i := range int32(canary.Partitions()) {
			fits = fits || slices.Index(v.Copy(b.Region, canary, i).Goal(), id) == 0
		}
		if !fits {
			return false
		}
	}
	return true
}
