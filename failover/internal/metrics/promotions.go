package metrics

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
)

var (
	promotionsMetric = prometheus.NewDesc("holdfast_promotions_total", "Promotions since this controller started.", []string{"action"}, nil)
	promotedAtMetric = serve.Gauge("holdfast_last_promotion_timestamp_seconds", "When the last promotion landed.")
	durationMetric   = serve.Gauge("holdfast_last_promotion_duration_seconds", "How long the last promotion took, from the request or the verdict to the first write.")
)

func (m *Collector) collectPromotions(s scrape) {
	var promotions []decide.Entry
	for _, e := range m.history() {
		if e.Stranding != nil {
			promotions = append(promotions, e)
		}
	}
	for action, count := range m.promotions.add(promotions) {
		s <- prometheus.MustNewConstMetric(promotionsMetric, prometheus.CounterValue, float64(count), action)
	}
	if len(promotions) > 0 {
		last := promotions[len(promotions)-1]
		s.set(promotedAtMetric, float64(last.At.UnixMilli())/1000)
		if took, known := m.duration(last); known {
			s.set(durationMetric, took.Seconds())
		}
	}
}

// history may be stale, which only makes a promotion count later.
func (m *Collector) history() (entries []decide.Entry) {
	if !m.topology.Paired() {
		return m.store.View().History()
	}
	if last := m.watch.Latest(); last != nil {
		for _, e := range last.History {
			entries = append(entries, e.Entry)
		}
	}
	return entries
}

// duration ends with the write that proved an operation. An automatic promotion has none but the canary's.
func (m *Collector) duration(e decide.Entry) (_ time.Duration, known bool) {
	end, known := m.canary.Opened(e.Term)
	for _, step := range e.Steps {
		if step.Name == decide.StepProved {
			end, known = step.At, true
		}
	}
	if !known || len(e.Steps) == 0 {
		return 0, false
	}
	return max(end.Sub(e.Steps[0].At), 0), true // The clocks may be two hosts'.
}

// promotionCounts begins at 0 with the process, as Prometheus expects. A count of the history would
// fall when that is trimmed.
type promotionCounts struct {
	since time.Time

	mu      sync.Mutex
	counted stream.Term
	counts  map[string]int
}

// add counts those of the promotions that are new, and returns the counts by action.
func (p *promotionCounts) add(promotions []decide.Entry) map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counts == nil {
		p.counts = map[string]int{decide.ActionAutomatic: 0, decide.ActionSwitchover: 0, decide.ActionFailover: 0}
	}
	for _, e := range promotions {
		if e.Term > p.counted && e.At.After(p.since) {
			p.counted = e.Term
			p.counts[e.Action]++
		}
	}
	return maps.Clone(p.counts)
}
