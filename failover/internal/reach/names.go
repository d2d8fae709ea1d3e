package reach

import (
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// PartitionName names a partition as clients do.
type PartitionName struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// Cluster is a region's brokers as package decide takes them.
func Cluster(region regions.Region) decide.Cluster {
	cluster := decide.Cluster{Region: region.Name}
	for _, b := range region.Brokers {
		cluster.Brokers = append(cluster.Brokers, stream.BrokerID(b.ID))
	}
	return cluster
}

// Clusters has the [Cluster] of every region that has brokers.
func Clusters(t *regions.Topology) (clusters []decide.Cluster) {
	for _, region := range t.Clusters() {
		clusters = append(clusters, Cluster(region))
	}
	return clusters
}
