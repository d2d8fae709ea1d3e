// Package metrics counts what a broker does. One [Broker] lasts as long as the process, through every
// session and era. What a healthy request passes through allocates nothing, and looks up no label.
package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/holdfast/holdfast/internal/measure"
)

const prefix = "holdfast_broker_"

// buckets reach from a sync of a fast disk to beyond the longest wait for a standby.
var buckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .075, .1, .15, .25, .5, 1, 2.5, 5, 10, 30}

// Off stops the counting that is on a request's path. It is there to measure what that costs.
var Off atomic.Bool

// Broker is one broker's counters.
type Broker struct {
	requests *requests
	sent     sent

	ack, localCommit, standbyWait, fsync prometheus.Histogram
	shrinks, expansions                  prometheus.Counter

	producedRecords, producedBytes, fetchedBytes, retried, reread atomic.Uint64

	collectors []prometheus.Collector
}

// New starts from zero.
func New() *Broker {
	m := &Broker{requests: newRequests(), sent: newSent()}
	histogram := func(name, help string) prometheus.Histogram {
		h := prometheus.NewHistogram(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets})
		m.collectors = append(m.collectors, h)
		return h
	}
	m.ack = histogram("ack_seconds", "Time from a batch's arrival to its ack.")
	m.localCommit = histogram("local_commit_seconds", "Time from a batch's append until the whole ISR had synced it.")
	m.standbyWait = histogram("standby_wait_seconds", "Time from a batch's local commit until the standby let it be acknowledged.")
	m.fsync = histogram("fsync_seconds", "Time that a sync of the log's files took.")

	counter := func(name, help string, n *atomic.Uint64) {
		m.collectors = append(m.collectors,
			prometheus.NewCounterFunc(prometheus.CounterOpts{Name: prefix + name, Help: help}, func() float64 { return float64(n.Load()) }))
	}
	counter("produced_records_total", "Records acknowledged to producers.", &m.producedRecords)
	counter("produced_bytes_total", "Bytes of the batches acknowledged to producers.", &m.producedBytes)
	counter("fetched_bytes_total", "Bytes of the batches sent to consumers.", &m.fetchedBytes)
	counter("retried_batches_total", "Batches that an idempotent producer sent again, and the log already had.", &m.retried)
	counter("reread_records_total", "Records sent to a client that had been sent them before.", &m.reread)

	isr := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "isr_changes_total", Help: "Replicas that left or joined the ISR of a partition that this broker leads.",
	}, []string{"change"})
	m.shrinks, m.expansions = isr.WithLabelValues("shrink"), isr.WithLabelValues("expand")
	m.collectors = append(m.collectors, isr, m.requests.count, m.requests.seconds, m.requests.errors)
	return m
}

// Collectors are for a registry.
func (m *Broker) Collectors() []prometheus.Collector { return m.collectors }

// Produced counts a batch that was acknowledged, or appended for a producer that wants no ack.
func (m *Broker) Produced(records, bytes int) {
	if !Off.Load() {
		m.producedRecords.Add(uint64(records))
		m.producedBytes.Add(uint64(bytes))
	}
}

// Acked times an ack that is given now.
func (m *Broker) Acked(arrived time.Time) {
	if !Off.Load() {
		m.ack.Observe(time.Since(arrived).Seconds())
	}
}

// Shown takes the two waits of a batch that has become visible.
func (m *Broker) Shown(localCommit, standbyWait time.Duration) {
	m.localCommit.Observe(localCommit.Seconds())
	m.standbyWait.Observe(standbyWait.Seconds())
}

// Synced takes the time of one sync.
func (m *Broker) Synced(took time.Duration) {
	if !Off.Load() {
		m.fsync.Observe(took.Seconds())
	}
}

// Retried counts a duplicate batch.
func (m *Broker) Retried() { m.retried.Add(1) }

// ISRChanged counts the replicas that have left and joined one ISR.
func (m *Broker) ISRChanged(left, joined int) {
	m.shrinks.Add(float64(left))
	m.expansions.Add(float64(joined))
}

// Traffic is the few figures that the page plots.
func (m *Broker) Traffic() measure.Traffic {
	t := measure.Traffic{Records: m.producedRecords.Load(), Bytes: m.producedBytes.Load(), Fetched: m.fetchedBytes.Load()}
	var acks dto.Metric
	_ = m.ack.Write(&acks) // A histogram's never fails.
	for _, b := range acks.GetHistogram().GetBucket() {
		t.Acks = append(t.Acks, measure.Bucket{Seconds: b.GetUpperBound(), Count: b.GetCumulativeCount()})
	}
	t.Acks[len(t.Acks)-1].Count = acks.GetHistogram().GetSampleCount() // JSON has no infinity.
	return t
}
