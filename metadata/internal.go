package metadata

import (
	"unicode/utf16"

	"github.com/holdfast/holdfast/internal/decide"
)

// The internal topics. Only servers write to them, and they are mirrored like any other.
const (
	// OffsetsTopic holds consumer groups' offsets and state.
	OffsetsTopic = "__consumer_offsets"
	// TransactionsTopic holds the state of transactional ids.
	TransactionsTopic = "__transaction_state"
	// CanaryTopic holds the records of the controllers' probes.
	CanaryTopic = decide.CanaryTopic
)

// IsInternal reports whether a topic is one of those.
func IsInternal(topic string) bool {
	return topic == OffsetsTopic || topic == TransactionsTopic || topic == CanaryTopic
}

// PartitionFor is the partition of an internal topic that holds a group or a transactional id, as Kafka
// computes it from Java's String.hashCode. partitions must be positive.
func PartitionFor(key string, partitions int) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	// The lowest int32 has no absolute value, and Kafka takes it for 0.
	return max(hash, -hash, 0) % int32(partitions)
}

// MissingInternal describes a topic of the brokers that the controller has yet to create, if there is one.
func (v *View) MissingInternal() (TopicSpec, bool) {
	for _, name := range []string{TransactionsTopic, OffsetsTopic} {
		if v.Topic(name) == nil {
			// A new coordinator reads the whole log, and the last segment is never compacted.
			configs := map[string]string{"cleanup.policy": "compact", "segment.bytes": "4194304"}
			if name == OffsetsTopic {
				// Ten minutes, in which a coordinator copies the commits that salvage may ask about.
				configs["min.compaction.lag.ms"] = "600000"
			}
			return TopicSpec{Name: name, Partitions: 12, Configs: configs}, true
		}
	}
	return TopicSpec{}, false
}
