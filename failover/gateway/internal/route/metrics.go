package route

import "github.com/prometheus/client_golang/prometheus"

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("holdfast_gateway_"+name, help, labels, nil)
}

var (
	linksDesc    = describe("stream_links", "Open links for streams, by the broker's region.", "to")
	streamsDesc  = describe("streams", "Open streams to brokers, idle ones too.")
	answersDesc  = describe("answer_bytes", "Bytes of brokers' large answers that the gateway holds.")
	blockedDesc  = describe("answers_waiting", "Answers that are not read, for lack of room.")
	heldDesc     = describe("held_requests", "Requests, other than Produce and Fetch, that wait for a leader or a coordinator.")
	repeatedDesc = describe("repeated_requests_total", "Requests, other than Produce, that were sent to a broker again.")
	poolDesc     = describe("pool_nodes", "Addresses that the gateway lists to clients as brokers.")
)

// Describe is for Prometheus.
func (r *Router) Describe(to chan<- *prometheus.Desc) { prometheus.DescribeByCollect(r, to) }

// Collect is for Prometheus.
func (r *Router) Collect(to chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value int64, labels ...string) {
		to <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...)
	}
	a, streams := r.atlas.Load(), 0
	for _, region := range r.cfg.Topology.ClusterNames() {
		gauge(linksDesc, int64(a.links(region)), region)
	}
	for _, p := range a.peers {
		streams += p.streams.Len()
	}
	gauge(streamsDesc, int64(streams))
	gauge(answersDesc, r.records.used.Load()+r.answers.used.Load())
	gauge(blockedDesc, r.records.waiting.Load()+r.answers.waiting.Load())
	gauge(heldDesc, r.held.Load())
	gauge(poolDesc, int64(len(r.pool.live())))
	to <- prometheus.MustNewConstMetric(repeatedDesc, prometheus.CounterValue, float64(r.repeated.Load()))
}
