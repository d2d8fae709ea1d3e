package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/internal/stream"
)

func TestEachWaitIsSplitAtTheLocalCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, registry := New(Config{Metrics: metrics.New()}), prometheus.NewRegistry()
		registry.MustRegister(m.cfg.Metrics)
		waits := timing{tally: m.cfg.Metrics.Tally()}
		waits.add(1, 0)
		waits.add(2, 0)
		for _, marks := range [][2]stream.Offset{{0, 0}, {1, 0}, {2, 0}, {2, 1}, {2, 1}, {2, 1}, {2, 2}} {
			time.Sleep(time.Second)
			waits.advance(marks[0], marks[1], m)
		}
		want := map[string]float64{"holdfast_broker_local_commit_seconds": 2 + 3, "holdfast_broker_standby_wait_seconds": 2 + 4}
		families, err := registry.Gather()
		for _, f := range families {
			if h := f.GetMetric()[0].GetHistogram(); h.GetSampleCount() == 2 && h.GetSampleSum() == want[f.GetName()] {
				delete(want, f.GetName())
			}
		}
		if err != nil || len(want) > 0 {
			t.Errorf("these sums are wrong: %v (%v)", want, err)
		}

		for end := range stream.Offset(2 * maxTimed) {
			waits.add(3+end, m.now())
		}
		if len(waits.batches) != maxTimed {
			t.Errorf("%d batches are timed", len(waits.batches))
		}
		if waits.advance(3*maxTimed, 3*maxTimed, m); waits.batches != nil {
			t.Errorf("an idle partition keeps room for %d", cap(waits.batches))
		}
	})
}
