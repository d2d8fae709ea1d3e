package promote

import (
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// MissingInternal describes a topic of the brokers that the controller has yet to create, if there is one.
func MissingInternal(v *metadata.View) (metadata.TopicSpec, bool) {
	for _, name := range []string{stream.TransactionsTopic, stream.OffsetsTopic} {
		if v.Topic(name) == nil {
			// A new coordinator reads the whole log, and the last segment is never compacted.
			configs := map[string]string{"cleanup.policy": "compact", "segment.bytes": "4194304"}
			if name == stream.OffsetsTopic {
				// Ten minutes, in which a coordinator copies the commits that salvage may ask about.
				configs["min.compaction.lag.ms"] = "600000"
			}
			return metadata.TopicSpec{Name: name, Partitions: 12, Configs: configs}, true
		}
	}
	return metadata.TopicSpec{}, false
}

// canarySpec describes the canary's topic, which has a partition for each broker to lead.
func canarySpec(t *regions.Topology) metadata.TopicSpec {
	spec := metadata.TopicSpec{Name: stream.CanaryTopic, Configs: map[string]string{
		"retention.ms": "3600000", "segment.ms": "3600000",
		"message.timestamp.type": "LogAppendTime", // A controller's clock must not matter.
	}}
	for _, cluster := range t.Clusters() {
		spec.Partitions = max(spec.Partitions, len(cluster.Brokers))
	}
	return spec
}

// canaryFits reports whether every broker of the group that is not drained is the preferred leader of one of the topic's partitions.
func canaryFits(v *metadata.View, t *regions.Topology, canary *decide.Topic) bool {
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
