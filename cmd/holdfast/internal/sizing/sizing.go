// Package sizing is the arithmetic of `holdfast plan`. docs/scaling.md gives its rules, and where its figures come from.
package sizing

import (
	"math"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
)

const (
	// recordOverhead is about what a batch adds to each record's key, value and headers.
	recordOverhead = 10
	// fullDisk leaves room above the 15% free at which the alert fires.
	fullDisk = 0.8
	// segmentBytes is a topic's default. A replica keeps up to one segment more than its retention says.
	segmentBytes = 128 << 20
	hour         = 3600
)

// Load is what the group must carry.
type Load struct {
	// Rate is the average, in messages a second. The busiest time has Peak times that.
	Rate float64 `json:"messages_per_second"`
	Peak float64 `json:"peak"`
	// Size is before compression, which divides it by Compression.
	Size        float64 `json:"message_bytes"`
	Compression float64 `json:"compression"`
	Retention   float64 `json:"retention_seconds"`
	// LocalRetention is zero without tiered storage.
	LocalRetention float64 `json:"local_retention_seconds"`
	Replicas       int     `json:"replicas"`
	Standbys       int     `json:"standbys"`
	// Readers is how many times each message is consumed.
	Readers int `json:"readers"`
	// Partitions is zero to have as few as the load needs.
	Partitions int `json:"partitions"`
}

// Figures say what one of each thing can do. Rates are in bytes a second.
type Figures struct {
	// BrokerWrite and BrokerMessages count what all of a broker's replicas take, before compression.
	BrokerWrite    float64 `json:"broker_write_bytes_per_second"`
	BrokerMessages float64 `json:"broker_messages_per_second"`
	BrokerRead     float64 `json:"broker_read_bytes_per_second"`
	BrokerNetwork  float64 `json:"broker_network_bytes_per_second"`
	BrokerDisk     float64 `json:"broker_disk_bytes"`
	BrokerReplicas float64 `json:"broker_replicas"`
	Worker         float64 `json:"worker_bytes_per_second"`
	Partition      float64 `json:"partition_bytes_per_second"`
	// Utilization is the share of each rate that the peak may take.
	Utilization float64 `json:"utilization"`
}

// Defaults are measured where docs/performance.md has a figure, and else assumed.
var Defaults = Figures{
	BrokerWrite: 292e6, BrokerMessages: 1.81e6, BrokerRead: 800e6 / 3, Worker: 114e6 / 2,
	BrokerNetwork: 10e9 / 8, BrokerDisk: 8e12, BrokerReplicas: 4000, Partition: 10e6, Utilization: 0.6,
}

// Plan is what each region needs. A standby needs as much as the active, since it may take its place.
type Plan struct {
	Load    Load    `json:"load"`
	Figures Figures `json:"figures"`
	// Stored is the average rate into one copy of the logs, in bytes a second.
	Stored float64 `json:"stored_bytes_per_second"`

	// Brokers is the largest of Needs, which BoundBy names, and a spare.
	Brokers int    `json:"brokers"`
	BoundBy string `json:"bound_by"`
	Needs   []Need `json:"needs"`
	// DiskUsed is one broker's.
	DiskUsed    float64 `json:"disk_used_bytes"`
	ObjectStore float64 `json:"object_store_bytes"`
	Partitions  int     `json:"partitions"`
	// Workers includes a spare.
	Workers int `json:"workers"`
	// WAN is the bandwidth to each standby, in bits a second.
	WAN float64 `json:"wan_bits_per_second"`
	// CatchUp is the seconds that the WAN takes to make up for an hour's outage. It is nil if it has no room to.
	CatchUp *float64 `json:"catch_up_seconds"`
	Limits  []Limit  `json:"limits"`
}

// Need is how many brokers one resource calls for.
type Need struct {
	Resource string  `json:"resource"`
	Brokers  float64 `json:"brokers"`
}

// Limit is one of Holdfast's own, which no hardware lifts.
type Limit struct {
	Name string  `json:"name"`
	Used float64 `json:"used"`
	Most float64 `json:"most"`
}

// Passed lists the limits that the plan does not keep to.
func (p Plan) Passed() (passed []Limit) {
	for _, l := range p.Limits {
		if l.Used > l.Most {
			passed = append(passed, l)
		}
	}
	return passed
}

// whole rounds up, but not for a rounding error. What is beyond any limit stays so, and in range.
func whole(x float64) int { return int(math.Ceil(min(x*(1-1e-12), 1e15))) }

// Size needs every figure, and all of the load but its counts and LocalRetention, above zero.
func Size(l Load, f Figures) Plan {
	p := Plan{Load: l, Figures: f, Stored: l.Rate * (l.Size + recordOverhead) / l.Compression}
	replicas, room := float64(l.Replicas), l.Peak/f.Utilization
	kept, sent := l.Retention, float64(l.Readers+l.Standbys)
	if l.LocalRetention > 0 {
		kept, sent, p.ObjectStore = l.LocalRetention, sent+1, p.Stored*l.Retention
	}
	p.Partitions = max(l.Partitions, whole(p.Stored*l.Peak/f.Partition))
	held := replicas * (p.Stored*kept + min(float64(p.Partitions)*segmentBytes, p.Stored*l.Retention))

	// Writes and reads want the same cores, so their shares add up. What followers are sent is in the figures for writes.
	writing := replicas * l.Rate * max(l.Size/f.BrokerWrite, 1/f.BrokerMessages)
	p.Needs = []Need{
		{"throughput", room * (writing + sent*p.Stored/f.BrokerRead)},
		{"network", room * p.Stored * max(replicas, replicas-1+sent) / f.BrokerNetwork},
		{"disk", held / (fullDisk * f.BrokerDisk)},
		{"partitions", replicas * float64(p.Partitions) / f.BrokerReplicas},
	}
	p.Brokers, p.BoundBy = l.Replicas, "replicas"
	for _, n := range p.Needs {
		if brokers := whole(n.Brokers) + 1; brokers > p.Brokers {
			p.Brokers, p.BoundBy = brokers, n.Resource
		}
	}
	p.DiskUsed = held / float64(p.Brokers)
	p.Partitions = max(p.Partitions, p.Brokers) // Each should lead one.

	if l.Standbys > 0 {
		p.Workers, p.WAN = whole(room*p.Stored/f.Worker)+1, 8*room*p.Stored
		if room > 1 {
			p.CatchUp = new(hour / (room - 1))
		}
	}
	// Each worker links an active broker to every broker of its own cluster.
	links := float64(p.Brokers)*(1+float64(l.Standbys)*float64(p.Workers)) - 1
	p.Limits = []Limit{
		{"links at one broker", links, trust.MaxMembers},
		{"partitions", float64(p.Partitions), stream.MaxGroupPartitions},
	}
	return p
}
