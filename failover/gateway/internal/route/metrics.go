package route

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/serve"
)

var (
	streamLinks    = serve.Gauge("holdfast_gateway_stream_links", "Brokers to which a link for streams is open.")
	openStreams    = serve.Gauge("holdfast_gateway_streams", "Open streams to brokers, idle ones too.")
	answerBytes    = serve.Gauge("holdfast_gateway_answer_bytes", "Bytes of brokers' large answers that the gateway holds.")
	waitingAnswers = serve.Gauge("holdfast_gateway_waiting_answers", "Brokers' answers that are not read, for lack of room.")
	heldRequests   = serve.Gauge("holdfast_gateway_held_requests", "Requests, other than Produce and Fetch, that wait for a leader or a coordinator.")
	poolNodes      = serve.Gauge("holdfast_gateway_pool_nodes", "Addresses that the gateway lists to clients as brokers.")
	repeats        = prometheus.NewDesc("holdfast_gateway_repeated_requests_total", "Requests, other than Produce, that were sent to a broker again.", nil, nil)
)

// Describe is for Prometheus.
func (r *Router) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(r, out) }

// Collect is for Prometheus.
func (r *Router) Collect(out chan<- prometheus.Metric) {
	peers, streams := r.atlas.Load().peers, 0
	for _, p := range peers {
		streams += p.streams.Len()
	}
	out <- streamLinks.Is(float64(len(peers)))
	out <- openStreams.Is(float64(streams))
	out <- answerBytes.Is(float64(r.records.used.Load() + r.answers.used.Load()))
	out <- waitingAnswers.Is(float64(r.records.waiting.Load() + r.answers.waiting.Load()))
	out <- heldRequests.Is(float64(r.held.Load()))
	out <- poolNodes.Is(float64(len(r.pool.live())))
	out <- prometheus.MustNewConstMetric(repeats, prometheus.CounterValue, float64(r.repeated.Load()))
}
