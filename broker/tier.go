package broker

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/objects"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

var (
	tierBytes   = serve.Gauge("holdfast_broker_tier_bytes", "Bytes in the object store, of the partitions that this broker leads in its cluster.")
	tierBacklog = serve.Gauge("holdfast_broker_tier_backlog_bytes", "Bytes of those partitions' sealed segments that wait to be uploaded.")
	tierMissing = serve.Gauge("holdfast_broker_tier_missing_partitions", "Those partitions that have offloaded records which the object store lacks.")
	tierCache   = serve.Gauge("holdfast_broker_tier_cache_bytes", "Memory that holds what was read from the object store.")
)

// openTier returns nil if the region has no object store.
func (b *broker) openTier(cluster string) (*tier.Tier, error) {
	config := b.Topology.ObjectStore(b.self.Region)
	if config == nil {
		return nil, nil
	}
	store, err := objects.Open(objects.Config(*config))
	if err != nil {
		return nil, err
	}
	return tier.New(tier.Config{
		Store: store, Cluster: cluster, CacheBytes: int64(b.Topology.Policy.Storage.TierCacheMB) << 20, Metrics: b.metrics.Tier, Logger: b.Logger,
	}), nil
}

// sweepsObjects picks the cluster's first live broker. Two that both think so only repeat each other's work.
func (b *broker) sweepsObjects(v *metadata.View) bool {
	for _, other := range b.Topology.Brokers() {
		if other.Region == b.self.Region && v.Live(stream.BrokerID(other.ID)) {
			return other.ID == b.self.ID
		}
	}
	return false
}

func (s *session) tierGauges(out chan<- prometheus.Metric) {
	var bytes, backlog, cached int64
	var missing int
	if s.tier != nil {
		bytes, backlog, missing = s.replicas.TierStanding()
		cached = s.tier.CachedBytes()
	}
	out <- tierBytes.Is(float64(bytes))
	out <- tierBacklog.Is(float64(backlog))
	out <- tierMissing.Is(float64(missing))
	out <- tierCache.Is(float64(cached))
}
