package regions

import "time"

// Policy holds the settings that the whole group shares.
type Policy struct {
	// OnStandbyLoss is Continue, the default: a standby that is lost is dropped, and acks go on
	// unprotected. With Block they stop until it is back, which includes the time after a promotion.
	OnStandbyLoss string `yaml:"on_standby_loss,omitempty"`

	Topics   TopicPolicy    `yaml:"topics,omitempty"`
	Standby  StandbyPolicy  `yaml:"standby,omitempty"`
	Failover FailoverPolicy `yaml:"failover,omitempty"`
	Storage  StoragePolicy  `yaml:"storage,omitempty"`
	Salvage  SalvagePolicy  `yaml:"salvage,omitempty"`
	Canary   CanaryPolicy   `yaml:"canary,omitempty"`
	Gateway  GatewayPolicy  `yaml:"gateway,omitempty"`
}

// The values of Policy.OnStandbyLoss, of FailoverPolicy.StrandAsync, and of FailoverPolicy.FromKafka.
const (
	Continue = "continue"
	Block    = "block"

	Allow = "allow"
	Never = "never"

	Manual    = "manual"
	Automatic = "automatic"
)

// TopicPolicy is what a new topic gets unless its creator says otherwise.
type TopicPolicy struct {
	// Partitions defaults to 1. Kafka calls it num.partitions.
	Partitions int `yaml:"partitions,omitempty"`
	// ReplicationFactor is the number of replicas in each cluster. It defaults to 3, or to the size
	// of the smallest cluster. Kafka calls it default.replication.factor.
	ReplicationFactor int `yaml:"replication_factor,omitempty"`
	// MinInSyncReplicas is how many replicas of a cluster must have synced a record before it counts
	// as committed there. With fewer, writes are refused. It defaults to a majority of
	// ReplicationFactor. Kafka calls it min.insync.replicas.
	MinInSyncReplicas int `yaml:"min_insync_replicas,omitempty"`
	// AutoCreate lets a client create a topic by asking for it, so that a mistyped name becomes a
	// topic. It is off by default. Kafka calls it auto.create.topics.enable.
	AutoCreate bool `yaml:"auto_create,omitempty"`
	// PreferredLeaderAfter is how long a partition's first replica is back in the ISR before it leads
	// again. It defaults to 5m. Kafka's nearest is leader.imbalance.check.interval.seconds.
	PreferredLeaderAfter time.Duration `yaml:"preferred_leader_after,omitempty"`
	// RebuildAfter is how long a broker is down before its replicas move to others, if any can take them.
	// It defaults to 30m. Kafka leaves that to a person.
	RebuildAfter time.Duration `yaml:"rebuild_after,omitempty"`
}

// StandbyPolicy says how long acks wait for a standby, and how fast it catches up.
type StandbyPolicy struct {
	// Timeout is how long a standby may fail to answer before it is dropped, and acks go on
	// unprotected. It defaults to 10s, which outlasts an election or a worker's handover.
	Timeout time.Duration `yaml:"timeout,omitempty"`
	// CatchUpRate bounds what the whole active cluster ships of partitions that are out of sync. It is
	// unset by default. A standby never catches up at a rate below that of the writes.
	CatchUpRate Rate `yaml:"catch_up_rate,omitempty"`
}

// FailoverPolicy governs automatic promotion.
type FailoverPolicy struct {
	// CoolDown is how long after a promotion the next one is held back, unless no broker of the
	// active cluster is left. It defaults to 1m.
	CoolDown time.Duration `yaml:"cool_down,omitempty"`
	// StrandAsync is Allow, the default, or Never: a promotion that may strand records of async
	// topics then waits for a person.
	StrandAsync string `yaml:"strand_async,omitempty"`
	// FromKafka is only for a pair, and is empty elsewhere. With Manual, the default, a failover waits
	// for a person, since mirroring is asynchronous. Automatic lets the controllers decide.
	FromKafka string `yaml:"from_kafka,omitempty"`
}

// StoragePolicy governs the brokers' disks.
type StoragePolicy struct {
	// ScrubEvery is how often a broker rereads its logs to find bytes that have rotted. It defaults
	// to 24h.
	ScrubEvery time.Duration `yaml:"scrub_every,omitempty"`
	// CleanEvery is the pause between a broker's rounds of retention, and between those of compaction.
	// It defaults to 15s. Kafka has log.retention.check.interval.ms and log.cleaner.backoff.ms.
	CleanEvery time.Duration `yaml:"clean_every,omitempty"`
	// KeepFreePercent is the share of a leader's disk below which retention stops waiting for a standby
	// that is out of sync. That standby never gets what expires meanwhile. It defaults to 10.
	KeepFreePercent int `yaml:"keep_free_percent,omitempty"`
	// JournalMB is the size of each broker's journal, in MiB. Every partition that has had a small append
	// is synced once for each half of it, and a start rereads it. It defaults to 128.
	JournalMB int `yaml:"journal_mb,omitempty"`
	// TierCacheMB is the most memory that a broker gives to what it has read from the object store, in MiB. It defaults to 128.
	TierCacheMB int `yaml:"tier_cache_mb,omitempty"`
}

// SalvagePolicy governs the republishing of stranded records.
type SalvagePolicy struct {
	// ResendWait is how long after a promotion salvage waits for an idempotent producer that has not
	// written since, and may yet send its stranded records again. It defaults to 5m, which is
	// librdkafka's message.timeout.ms and more than Java's delivery.timeout.ms.
	ResendWait time.Duration `yaml:"resend_wait,omitempty"`
}

// CanaryPolicy governs the probes by which each controller measures availability.
type CanaryPolicy struct {
	// Every is the time from one of a controller's probes to the next. It defaults to 2s.
	Every time.Duration `yaml:"every,omitempty"`
	// Disabled stops the probes, and deletes their topic.
	Disabled bool `yaml:"disabled,omitempty"`
}

// HasCanary is false for a pair, whose clusters are not one to clients.
func (t *Topology) HasCanary() bool { return !t.Policy.Canary.Disabled && !t.Paired() }
