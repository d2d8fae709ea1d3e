package metrics

import "github.com/prometheus/client_golang/prometheus"

// StoreCall is a kind of request to the object store.
type StoreCall string

// The kinds.
const (
	StorePut    StoreCall = "put"
	StoreGet    StoreCall = "get"
	StoreList   StoreCall = "list"
	StoreDelete StoreCall = "delete"
)

// Tier counts a broker's use of the object store.
type Tier struct {
	Uploaded, Downloaded prometheus.Counter
	failures             *prometheus.CounterVec
}

func newTier() *Tier {
	opts := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: prefix + "tier_" + name, Help: help}
	}
	t := &Tier{
		Uploaded:   prometheus.NewCounter(opts("uploaded_bytes_total", "Bytes of the objects that the object store has confirmed.")),
		Downloaded: prometheus.NewCounter(opts("downloaded_bytes_total", "Bytes read from the object store.")),
		failures:   prometheus.NewCounterVec(opts("failures_total", "Calls to the object store that failed, or that gave damaged bytes."), []string{"call"}),
	}
	for _, call := range []StoreCall{StorePut, StoreGet, StoreList, StoreDelete} {
		t.failures.WithLabelValues(string(call))
	}
	return t
}

// Failed counts a call.
func (t *Tier) Failed(call StoreCall) { t.failures.WithLabelValues(string(call)).Inc() }

func (t *Tier) collect(out chan<- prometheus.Metric) {
	t.Uploaded.Collect(out)
	t.Downloaded.Collect(out)
	t.failures.Collect(out)
}
