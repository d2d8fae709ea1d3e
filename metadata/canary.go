package metadata

import (
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// CanaryClient is the client id of the canary, without which brokers take no record for CanaryTopic.
const CanaryClient = "holdfast-canary"

// CanarySpec describes CanaryTopic, which has a partition for each broker to lead.
func CanarySpec(t *regions.Topology) TopicSpec {
	spec := TopicSpec{Name: CanaryTopic, Configs: map[string]string{
		"retention.ms": "3600000", "segment.ms": "3600000",
		"message.timestamp.type": "LogAppendTime", // A controller's clock must not matter.
	}}
	for _, cluster := range t.Clusters() {
		spec.Partitions = max(spec.Partitions, len(cluster.Brokers))
	}
	return spec
}

// CanaryFits reports whether every broker of the group is the preferred leader of one of the topic's partitions.
func CanaryFits(t *regions.Topology, canary *Topic) bool {
	for _, b := range t.Brokers() {
		prefers := func(replicas []stream.BrokerID) bool { return replicas[0] == stream.BrokerID(b.ID) }
		if placed := canary.Replicas[b.Region]; placed != nil && !slices.ContainsFunc(placed, prefers) {
			return false
		}
	}
	return true
}
