package group

import "time"

// What one request or one group may hold.
const (
	// maxIDBytes bounds a group id, an instance id, a protocol type and a protocol name. A longer client id or
	// host is cut to it, as those only describe a member.
	maxIDBytes = 255
	// maxMembers counts a group's members and the ids that it has promised to new ones.
	maxMembers   = 1000
	maxProtocols = 16
	// maxMemberBytes bounds the ids and subscriptions of a group's members together, and
	// maxAssignmentBytes their assignments, so that a generation fits one record.
	maxMemberBytes     = 2 << 20
	maxAssignmentBytes = 1 << 20
	// maxOffsetMetadataBytes is Kafka's offset.metadata.max.bytes.
	maxOffsetMetadataBytes = 4096
	// maxCommitBytes bounds the batch that one commit becomes.
	maxCommitBytes = 3 << 20

	// Kafka's group.min.session.timeout.ms and group.max.session.timeout.ms.
	minSessionTimeout = 6 * time.Second
	maxSessionTimeout = 30 * time.Minute
)

// What one partition of the offsets topic may hold. A log that holds more still loads.
const (
	maxGroups  = 20_000
	maxOffsets = 1_000_000
	// maxPending counts the offsets of open transactions.
	maxPending = 1_000_000
	// These are for all its groups together: their members, their assignments, and their offsets' metadata.
	maxAllMemberBytes     = 32 << 20
	maxAllAssignmentBytes = 16 << 20
	maxAllMetadataBytes   = 16 << 20
	// Commits that are appended and not yet acknowledged.
	maxWrites     = 10_000
	maxWriteBytes = 32 << 20
)

const (
	// commitTimeout is Kafka's offsets.commit.timeout.ms.
	commitTimeout = 5 * time.Second
	// retention is Kafka's offsets.retention.minutes, and expireEvery its offsets.retention.check.interval.ms.
	retention   = 7 * 24 * time.Hour
	expireEvery = 10 * time.Minute
	// readingsEvery must be well below the offsets topic's min.compaction.lag.ms, and divide expireEvery.
	readingsEvery = time.Minute
	// loadWait is how long requests wait for a load before clients must retry. It counts from the
	// start of the load, so that the waits of pipelined requests do not add up.
	loadWait = time.Second
	// loadRetry is how long a failed load is remembered.
	loadRetry = 10 * time.Second
	// loadChunkBytes is how much of the log a load holds at a time.
	loadChunkBytes = 1 << 20
)
