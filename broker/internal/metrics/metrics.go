// Package metrics counts what a broker does. One [Broker] lasts as long as the process, through every
// session and era. What a healthy request passes through allocates nothing, looks up no label and reads no
// clock: it adds to the integers of a [Tally], and a scrape adds those up.
package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/measure"
)

// tallies is enough that two busy connections seldom write to the same memory.
const tallies = 16

const prefix = "holdfast_broker_"

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, labels, nil)
}

var (
	requestsTotal   = describe("requests_total", "Kafka requests served.", "api")
	requestSeconds  = describe("request_seconds", "Time from a request's arrival until its answer was ready to send.", "api")
	ackSeconds      = describe("ack_seconds", "Time from a batch's arrival to its ack.")
	commitSeconds   = describe("local_commit_seconds", "Time from a batch's append until the whole ISR had synced it.")
	standbySeconds  = describe("standby_wait_seconds", "Time from a batch's local commit until the standby let it be acknowledged.")
	fsyncSeconds    = describe("fsync_seconds", "Time that a sync of the log's files took.")
	producedRecords = describe("produced_records_total", "Records acknowledged to producers.")
	producedBytes   = describe("produced_bytes_total", "Bytes of the batches acknowledged to producers.")
	fetchedBytes    = describe("fetched_bytes_total", "Bytes of the batches sent to consumers.")
	retriedBatches  = describe("retried_batches_total", "Batches that an idempotent producer sent again, and the log already had.")
	rereadRecords   = describe("reread_records_total", "Records sent to a client that had been sent them before.")
	movedBytes      = describe("moved_bytes_total", "Bytes sent to replicas that a move adds, until they are in the ISR.")
	isrChanges      = describe("isr_changes_total", "Replicas that left or joined the ISR of a partition that this broker leads.", "change")
)

// Off stops the counting that is on a request's path. It is there to measure what that costs.
var Off atomic.Bool

// Broker is one broker's counters, and a prometheus.Collector.
type Broker struct {
	Tier *Tier

	errors *prometheus.CounterVec
	sent   sent

	tallies [tallies]Tally
	dealt   atomic.Uint32

	fsync                               histogram
	retried, shrinks, expansions, moved atomic.Uint64
}

// New starts from zero.
func New() *Broker {
	m := &Broker{Tier: newTier(), sent: newSent(), errors: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "errors_total", Help: "Errors given to clients, one for each partition, topic or group that an answer refuses.",
	}, []string{"api", "error"})}
	for i := range m.tallies {
		m.tallies[i].broker = m
	}
	// A rate misses the step by which a series appears, so those that alerts watch start at zero.
	for _, err := range []*kerr.Error{kerr.KafkaStorageError, kerr.NotEnoughReplicas, kerr.NotLeaderForPartition, kerr.RequestTimedOut} {
		m.errors.WithLabelValues(kmsg.Produce.Name(), err.Message)
	}
	return m
}

// Tally deals one out, for a connection or a leader to keep.
func (m *Broker) Tally() *Tally { return &m.tallies[m.dealt.Add(1)%tallies] }

// Synced takes the time of one sync.
func (m *Broker) Synced(took time.Duration) { m.fsync.observe(took, 1) }

// Retried counts a duplicate batch.
func (m *Broker) Retried() { m.retried.Add(1) }

// Moved counts bytes sent for a move.
func (m *Broker) Moved(bytes int) { m.moved.Add(uint64(bytes)) }

// ISRChanged counts the replicas that have left and joined one ISR.
func (m *Broker) ISRChanged(left, joined int) {
	m.shrinks.Add(uint64(left))
	m.expansions.Add(uint64(joined))
}

// Refused counts an error. [Tally.Answered] does so for those that an answer carries.
func (m *Broker) Refused(key, code int16) {
	m.errors.WithLabelValues(kmsg.NameForKey(key), kerr.TypedErrorForCode(code).Message).Inc()
}

type totals struct {
	records, bytes, fetched, reread uint64
	ack, localCommit, standbyWait   total
}

func (m *Broker) totals() (all totals) {
	for i := range m.tallies {
		t := &m.tallies[i]
		all.records += t.records.Load()
		all.bytes += t.bytes.Load()
		all.fetched += t.fetched.Load()
		all.reread += t.reread.Load()
		all.ack.add(&t.ack)
		all.localCommit.add(&t.localCommit)
		all.standbyWait.add(&t.standbyWait)
	}
	return all
}

// Describe promises nothing, since an API's series appear with its first request.
func (*Broker) Describe(chan<- *prometheus.Desc) {}

// Collect adds up the tallies.
func (m *Broker) Collect(out chan<- prometheus.Metric) {
	counter := func(desc *prometheus.Desc, n uint64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
	}
	all := m.totals()
	counter(producedRecords, all.records)
	counter(producedBytes, all.bytes)
	counter(fetchedBytes, all.fetched)
	counter(rereadRecords, all.reread)
	counter(retriedBatches, m.retried.Load())
	counter(movedBytes, m.moved.Load())
	counter(isrChanges, m.shrinks.Load(), "shrink")
	counter(isrChanges, m.expansions.Load(), "expand")
	out <- all.ack.metric(ackSeconds)
	out <- all.localCommit.metric(commitSeconds)
	out <- all.standbyWait.metric(standbySeconds)
	var fsync total
	fsync.add(&m.fsync)
	out <- fsync.metric(fsyncSeconds)

	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		var answered total
		var unanswered uint64
		for i := range m.tallies {
			answered.add(&m.tallies[i].apis[key].answered)
			unanswered += m.tallies[i].apis[key].unanswered.Load()
		}
		if n := answered.count + unanswered; n > 0 || key == kmsg.Produce || key == kmsg.Fetch {
			counter(requestsTotal, n, key.Name())
			out <- answered.metric(requestSeconds, key.Name())
		}
	}
	m.errors.Collect(out)
	m.Tier.collect(out)
}

// Traffic is the few figures that the page plots.
func (m *Broker) Traffic() measure.Traffic {
	all := m.totals()
	t := measure.Traffic{Records: all.records, Bytes: all.bytes, Fetched: all.fetched}
	for i, bound := range bounds {
		t.Acks = append(t.Acks, measure.Bucket{Seconds: bound.Seconds(), Count: all.ack.upTo[i]})
	}
	t.Acks[len(t.Acks)-1].Count = all.ack.count // JSON has no infinity.
	return t
}
