package regions

import (
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

const (
	defaultPartitions           = 1
	defaultReplicationFactor    = 3
	defaultStandbyTimeout       = 10 * time.Second
	minStandbyTimeout           = time.Second
	minCatchUpRate              = Rate(10_000)
	defaultPreferredLeaderAfter = 5 * time.Minute
	minPreferredLeaderAfter     = time.Second
	defaultRebuildAfter         = 30 * time.Minute
	minRebuildAfter             = time.Second
	defaultCoolDown             = time.Minute
	defaultScrubEvery           = 24 * time.Hour
	minScrubEvery               = time.Second
	defaultCleanEvery           = 15 * time.Second
	minCleanEvery               = 10 * time.Millisecond
	defaultKeepFreePercent      = 10
	defaultJournalMB            = 128
	minJournalMB                = 2
	maxJournalMB                = 4096
	defaultResendWait           = 5 * time.Minute
	defaultCanaryEvery          = 2 * time.Second
	minCanaryEvery              = 100 * time.Millisecond
	maxCanaryEvery              = time.Hour
)

func (v *validator) policy(t *Topology) {
	v.topics(t)
	v.timing(&t.Policy)
	v.linger(&t.Policy.Gateway)
	v.choice(&t.Policy.OnStandbyLoss, "on_standby_loss", Continue, Block)
	v.choice(&t.Policy.Failover.StrandAsync, "failover.strand_async", Allow, Never)
}

func (v *validator) topics(t *Topology) {
	p := &t.Policy.Topics
	v.count(&p.Partitions, defaultPartitions)
	if p.Partitions > stream.MaxTopicPartitions {
		v.report(&p.Partitions, "partitions %d is more than a topic may have; use at most %d", p.Partitions, stream.MaxTopicPartitions)
	}

	replicas := defaultReplicationFactor
	for _, r := range t.Clusters() {
		replicas = min(replicas, len(r.Brokers))
		if p.ReplicationFactor > len(r.Brokers) {
			v.report(&p.ReplicationFactor, "replication_factor %d needs as many brokers in each cluster, and region %q has %d; lower it, or add brokers",
				p.ReplicationFactor, r.Name, len(r.Brokers))
		}
	}
	v.count(&p.ReplicationFactor, replicas)
	v.count(&p.MinInSyncReplicas, p.ReplicationFactor/2+1)
	if p.ReplicationFactor > 0 && p.MinInSyncReplicas > p.ReplicationFactor {
		v.report(&p.MinInSyncReplicas, "min_insync_replicas %d is above the replication factor, so every write would be refused; use at most %d",
			p.MinInSyncReplicas, p.ReplicationFactor)
	}
}

func (v *validator) count(at *int, fallback int) {
	if o := v.origins[at]; !o.given {
		*at = fallback
	} else if *at < 1 {
		v.report(at, "%s %d is too low; use 1 or more, or leave it out to get %d", o.key, *at, fallback)
	}
}

func (v *validator) timing(p *Policy) {
	if at := &p.Standby.Timeout; !v.origins[at].given {
		*at = defaultStandbyTimeout
	} else if *at < minStandbyTimeout {
		v.report(at, "standby.timeout %v would drop a healthy standby at every pause; use %v or more", *at, minStandbyTimeout)
	}
	if at := &p.Standby.CatchUpRate; v.origins[at].given && *at < minCatchUpRate {
		v.report(at, "standby.catch_up_rate %v would leave a standby out of sync for good; use %v or more, or leave it out for no limit", *at, minCatchUpRate)
	}
	if at := &p.Topics.PreferredLeaderAfter; !v.origins[at].given {
		*at = defaultPreferredLeaderAfter
	} else if *at < minPreferredLeaderAfter {
		v.report(at, "topics.preferred_leader_after %v would hand partitions to brokers that keep failing; use %v or more", *at, minPreferredLeaderAfter)
	}
	if at := &p.Topics.RebuildAfter; !v.origins[at].given {
		*at = defaultRebuildAfter
	} else if *at < minRebuildAfter {
		v.report(at, "topics.rebuild_after %v would copy a broker at every restart; use %v or more", *at, minRebuildAfter)
	}
	if at := &p.Failover.CoolDown; !v.origins[at].given {
		*at = defaultCoolDown
	} else if *at <= 0 {
		v.report(at, "failover.cool_down %v is too short; use a duration above zero, such as 1s", *at)
	}
	if at := &p.Storage.ScrubEvery; !v.origins[at].given {
		*at = defaultScrubEvery
	} else if *at < minScrubEvery {
		v.report(at, "storage.scrub_every %v would keep the disks busy with rereading; use %v or more", *at, minScrubEvery)
	}
	if at := &p.Storage.CleanEvery; !v.origins[at].given {
		*at = defaultCleanEvery
	} else if *at < minCleanEvery {
		v.report(at, "storage.clean_every %v would keep the brokers busy with checking; use %v or more", *at, minCleanEvery)
	}
	if at := &p.Storage.KeepFreePercent; !v.origins[at].given {
		*at = defaultKeepFreePercent
	} else if *at < 1 || *at > 100 {
		v.report(at, "storage.keep_free_percent %d is out of range; use 1 to 100", *at)
	}
	if at := &p.Storage.JournalMB; !v.origins[at].given {
		*at = defaultJournalMB
	} else if *at < minJournalMB || *at > maxJournalMB {
		v.report(at, "storage.journal_mb %d is out of range; use %d to %d", *at, minJournalMB, maxJournalMB)
	}
	if at := &p.Canary.Every; !v.origins[at].given {
		*at = defaultCanaryEvery
	} else if *at < minCanaryEvery || *at > maxCanaryEvery {
		v.report(at, "canary.every %v is out of range; use 100ms to 1h, or set canary.disabled to true", *at)
	}
	if at := &p.Salvage.ResendWait; !v.origins[at].given {
		*at = defaultResendWait
	} else if *at <= 0 {
		v.report(at, "salvage.resend_wait %v is too short; use a duration above zero, such as 1s", *at)
	}
}
