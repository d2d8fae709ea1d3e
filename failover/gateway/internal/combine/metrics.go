package combine

import "github.com/prometheus/client_golang/prometheus"

type metrics struct {
	batches, frames, resent prometheus.Counter
	links, queued           *prometheus.Desc
}

func newMetrics() metrics {
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return metrics{
		batches: counter("holdfast_gateway_batches_total", "Batches sent to brokers."),
		frames:  counter("holdfast_gateway_frames_total", "Frames in which batches were sent to brokers."),
		resent:  counter("holdfast_gateway_resent_batches_total", "Batches that the gateway took back to send again, unknown to their producers."),
		links:   prometheus.NewDesc("holdfast_gateway_produce_links", "Brokers to which a link for batches is open.", nil, nil),
		queued:  prometheus.NewDesc("holdfast_gateway_unanswered_bytes", "Bytes of batches that wait for a leader or for its ack.", nil, nil),
	}
}

// Describe is for Prometheus.
func (c *Combiner) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

// Collect is for Prometheus.
func (c *Combiner) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	links, queued := len(c.pipes), 0
	for _, p := range c.partitions {
		queued += p.queued
	}
	c.mu.Unlock()
	out <- c.batches
	out <- c.frames
	out <- c.resent
	out <- prometheus.MustNewConstMetric(c.links, prometheus.GaugeValue, float64(links))
	out <- prometheus.MustNewConstMetric(c.queued, prometheus.GaugeValue, float64(queued))
}
