package api

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	cleanupPolicyConfig = "cleanup.policy"

	highestMaxMessageBytes = 16 << 20
	// lowestSegmentBytes is far below Kafka's, so that retention can be tried with a few records.
	lowestSegmentBytes = 1 << 10

	noIndexFiles = "No effect: Holdfast sizes its indexes itself."
	noLevels     = "No effect: brokers do not compress."
	alwaysSynced = "Always met: every record is synced before its ack."
)

var unsetCleaning = new(decide.Topic).Cleaning()

// topicConfigs is Holdfast's own settings and all of Kafka 4's, by name. Each is honoured, or takes
// only the value that is true of Holdfast, or tunes what no client can see and says "No effect".
var topicConfigs = []topicConfig{
	{
		name: cleanupPolicyConfig, domain: listsOf("compact", "delete"), unset: "delete", synonym: "log.cleanup.policy",
		doc: "delete applies retention.ms and retention.bytes, and compact keeps the latest record of each key.",
	},
	{name: "compression.gzip.level", domain: ints(-1, 9), unset: -1, synonym: "compression.gzip.level", doc: noLevels},
	{name: "compression.lz4.level", domain: ints(1, 17), unset: 9, synonym: "compression.lz4.level", doc: noLevels},
	{
		name: "compression.type", unset: "producer", synonym: "compression.type", doc: "Batches are stored as their producer compressed them.",
		domain: only(kmsg.ConfigTypeString, "producer", "brokers do not compress, so set compression.type in the producer"),
	},
	{name: "compression.zstd.level", domain: ints(-131072, 22), unset: 3, synonym: "compression.zstd.level", doc: noLevels},
	{
		name: "delete.retention.ms", domain: longsFrom(0), unset: unsetCleaning.DeleteRetentionMs, synonym: "log.cleaner.delete.retention.ms",
		doc: "How long compaction keeps a tombstone.",
	},
	{
		name: "file.delete.delay.ms", domain: longsFrom(0), unset: 0, synonym: "log.segment.delete.delay.ms",
		doc: "No effect: a deleted file lasts as long as the reads of it.",
	},
	{name: "flush.messages", domain: longsFrom(1), unset: 1, synonym: "log.flush.interval.messages", doc: alwaysSynced},
	{name: "flush.ms", domain: longsFrom(0), unset: 0, synonym: "log.flush.interval.ms", doc: alwaysSynced},
	{name: "follower.replication.throttled.replicas", domain: throttledReplicas, unset: "", harmless: true, doc: everyMove},
	{name: fencedConfig, domain: booleans, unset: false, doc: "Refuses the topic's producers, but for the workers that mirror a pair."},
	{
		name: stream.MaxLagConfig, domain: mirroring(kmsg.ConfigTypeLong), unset: -1,
		doc: "How old an unshipped record of an async topic may grow before producers wait, or -1 for no limit.",
	},
	{
		name: stream.MaxStrandedConfig, domain: mirroring(kmsg.ConfigTypeLong), read: func(t *decide.Topic) any { return t.MaxStranded },
		doc: "How many records of a partition may be acknowledged ahead of the standby.",
	},
	{
		name: stream.PriorityConfig, domain: mirroring(kmsg.ConfigTypeInt), read: func(t *decide.Topic) any { return t.Priority },
		doc: "0, 1 or 2. The lowest ships first on a starved link.",
	},
	{
		name: stream.ProtectionConfig, domain: mirroring(kmsg.ConfigTypeString), read: func(t *decide.Topic) any { return t.Protection },
		doc: "sync acks wait for the standby, async acks run ahead of it within a bound, and none is not mirrored.",
	},
	{name: "index.interval.bytes", domain: ints(0, math.MaxInt32), unset: 4096, synonym: "log.index.interval.bytes", doc: noIndexFiles},
	{name: "leader.replication.throttled.replicas", domain: throttledReplicas, unset: "", harmless: true, doc: everyMove},
	{
		name: "local.retention.bytes", domain: longsFrom(-2), unset: unsetCleaning.LocalRetentionBytes,
		synonym: "log.local.retention.bytes", doc: "The size beyond which a replica deletes segments that the object store has, -1 for no limit, or -2 for retention.bytes.",
	},
	{
		name: "local.retention.ms", domain: longsFrom(-2), unset: unsetCleaning.LocalRetentionMs,
		synonym: "log.local.retention.ms", doc: "The age at which a replica deletes a segment that the object store has, -1 for no limit, or -2 for retention.ms.",
	},
	{
		name: "max.compaction.lag.ms", domain: longsFrom(1), unset: unsetCleaning.MaxCompactionLagMs, synonym: "log.cleaner.max.compaction.lag.ms",
		harmless: true, doc: "The age at which a record is due for compaction, whatever min.cleanable.dirty.ratio says.",
	},
	{
		name: stream.MaxMessageBytesConfig, domain: ints(batch.HeaderSize, highestMaxMessageBytes), unset: stream.MaxMessageBytes(nil),
		synonym: "message.max.bytes", doc: "The size of the largest batch, as sent.",
	},
	{
		name: timestampAfterConfig, domain: longsFrom(0), unset: defaultTimestampAfter, synonym: "log.message.timestamp.after.max.ms",
		doc: "How far a CreateTime timestamp may be ahead of the leader's clock.",
	},
	{
		name: timestampBeforeConfig, domain: longsFrom(0), unset: defaultTimestampBefore, synonym: "log.message.timestamp.before.max.ms",
		doc: "How far a CreateTime timestamp may be behind the leader's clock.",
	},
	{
		name: timestampTypeConfig, domain: words("CreateTime", logAppendTime), unset: "CreateTime", synonym: "log.message.timestamp.type",
		doc: "Whether a record's timestamp is the producer's or the leader's.",
	},
	{
		name: "min.cleanable.dirty.ratio", domain: ratios, unset: unsetCleaning.MinDirtyRatio, synonym: "log.cleaner.min.cleanable.ratio",
		harmless: true, doc: "The share of a log that must be new before it is compacted again.",
	},
	{
		name: "min.compaction.lag.ms", domain: longsFrom(0), unset: unsetCleaning.MinCompactionLagMs, synonym: "log.cleaner.min.compaction.lag.ms",
		harmless: true, doc: "The age below which a record is not compacted.",
	},
	{
		name: stream.MinInSyncConfig, domain: ints(1, math.MaxInt16), read: func(t *decide.Topic) any { return t.MinInSync },
		doc: "How many replicas of each cluster must have synced a record, whatever the producer's acks.",
	},
	{name: "preallocate", domain: booleans, unset: false, synonym: "log.preallocate", doc: "No effect: segments grow as they are written."},
	{name: "remote.log.copy.disable", domain: booleans, unset: false, doc: "Stops uploads. What the object store has stays readable until it expires."},
	{name: "remote.log.delete.on.disable", domain: booleans, unset: false, doc: "No effect: a tiered topic stays tiered."},
	{name: "remote.storage.enable", domain: booleans, unset: false, doc: "Copies sealed segments to each region's object store. It cannot be turned off again."},
	{
		name: "retention.bytes", domain: longsFrom(math.MinInt64), unset: unsetCleaning.RetentionBytes, synonym: "log.retention.bytes",
		doc: "The size beyond which a partition's oldest segments are deleted, or -1 for no limit.",
	},
	{
		name: "retention.ms", domain: longsFrom(-1), unset: unsetCleaning.RetentionMs, synonym: "log.retention.ms",
		doc: "The age at which a segment is deleted, or -1 for no limit.",
	},
	{
		name: "segment.bytes", domain: ints(lowestSegmentBytes, math.MaxInt32), unset: unsetCleaning.SegmentBytes, synonym: "log.segment.bytes",
		harmless: true, doc: "The size at which a segment is closed, and so can be cleaned.",
	},
	{name: "segment.index.bytes", domain: ints(4, math.MaxInt32), unset: 10 << 20, synonym: "log.index.size.max.bytes", doc: noIndexFiles},
	{name: "segment.jitter.ms", domain: longsFrom(0), unset: 0, synonym: "log.roll.jitter.ms", doc: "No effect: the cleaner closes old segments one at a time."},
	{
		name: "segment.ms", domain: longsFrom(1), unset: unsetCleaning.SegmentMs, synonym: "log.roll.ms",
		harmless: true, doc: "The age at which a segment is closed, and so can be cleaned.",
	},
	{
		name: "unclean.leader.election.enable", unset: false, synonym: "unclean.leader.election.enable", doc: "Only a replica that has every ack may lead.",
		domain: only(kmsg.ConfigTypeBoolean, "false", "such an election loses acknowledged records; see holdfast runbook forced-failover"),
	},
}

// retiredConfigs gives the remedy for each setting that Kafka 4 no longer has.
var retiredConfigs = map[string]string{
	"message.downconversion.enable":       "leave it out, for batches are never converted",
	"message.format.version":              "leave it out, for every batch has format 2",
	"message.timestamp.difference.max.ms": "set " + timestampBeforeConfig + " and " + timestampAfterConfig,
}
