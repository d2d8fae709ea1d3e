package stream

import (
	"strconv"
	"unicode/utf16"
)

const (
	// MaxTopicPartitions is the most that one topic may have.
	MaxTopicPartitions = 10_000
	// MaxGroupPartitions is the most that all topics may have together.
	MaxGroupPartitions = 50_000
	// MaxTopicName is Kafka's limit on the length of a name.
	MaxTopicName = 249
)

// The topic configs that more than the brokers read.
const (
	ProtectionConfig      = "holdfast.protection"
	MaxStrandedConfig     = "holdfast.max.stranded"
	MaxLagConfig          = "holdfast.max.lag.ms"
	PriorityConfig        = "holdfast.priority"
	MinInSyncConfig       = "min.insync.replicas"
	MaxMessageBytesConfig = "max.message.bytes"
)

// defaultMaxMessageBytes lets a value of 1 MiB pass, with a key and headers.
const defaultMaxMessageBytes = 1<<20 + 64<<10

// MaxMessageBytes is the size of the largest batch, as sent, that a topic with these configs takes.
func MaxMessageBytes(configs map[string]string) int {
	if n, err := strconv.Atoi(configs[MaxMessageBytesConfig]); err == nil {
		return n
	}
	return defaultMaxMessageBytes
}

// The internal topics. Only servers write to them, and they are mirrored like any other.
const (
	// OffsetsTopic holds consumer groups' offsets and state.
	OffsetsTopic = "__consumer_offsets"
	// TransactionsTopic holds the state of transactional ids.
	TransactionsTopic = "__transaction_state"
	// CanaryTopic holds the records of the controllers' probes. They are nobody's data, so they count toward
	// no lag or loss, and are never salvaged. Their offsets are no more reused than any others.
	CanaryTopic = "__holdfast_canary"
)

// CanaryClient is the client id of the canary, without which brokers take no record for CanaryTopic.
const CanaryClient = "holdfast-canary"

// IsInternal reports whether a topic is one of the internal ones.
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
