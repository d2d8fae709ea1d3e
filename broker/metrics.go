package broker

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/vfs"
)

var (
	diskSize    = serve.Gauge("holdfast_broker_disk_size_bytes", "Size of the file system that holds the data folder.")
	diskFree    = serve.Gauge("holdfast_broker_disk_free_bytes", "Space left to the broker on that file system.")
	diskFull    = serve.Gauge("holdfast_broker_disk_full", "1 while the disk refuses writes for lack of space.")
	logBytes    = serve.Gauge("holdfast_broker_log_bytes", "Bytes in the segments of this broker's replicas.")
	backlog     = serve.Gauge("holdfast_broker_backlog_bytes", "Bytes of the mirrored partitions that this broker leads which the standby has not confirmed.")
	connections = serve.Gauge("holdfast_broker_connections", "Open connections of Kafka clients.")
)

func (b *broker) metricsRoute() serve.Route {
	return b.Topology.Vitals(b.Name).Metrics(serve.Measured(b.gauges), b.metrics)
}

// gauges are measured at each scrape, so they cost nothing between two. What is unknown is left out.
func (b *broker) gauges(out chan<- prometheus.Metric) {
	if size, free, err := vfs.Space(b.self.DataDir); err == nil {
		out <- diskSize.Is(float64(size))
		out <- diskFree.Is(float64(free))
	}
	logs := b.opened.Load()
	out <- diskFull.If(b.awaitingSpace.Load() > 0 || logs != nil && logs.Full())
	if logs != nil {
		out <- logBytes.Is(float64(logs.Bytes()))
	}
	if s := b.serving.Load(); s != nil {
		out <- backlog.Is(float64(s.replicas.Backlog()))
		out <- connections.Is(float64(s.server.Connections()))
		s.tierGauges(out)
	}
}
