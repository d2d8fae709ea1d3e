package board

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/failover/internal/pairwatch"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/failover/internal/trend"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
)

// plottedPerSample spaces the measurements of a large group's lag, so that their cost does not grow with it.
const plottedPerSample = 2000

// Run fills the plots until ctx ends.
func (b *Board) Run(ctx context.Context) error {
	if b.watch != nil {
		return b.trend.Run(ctx) // The pair's watch measures the lag anyway.
	}
	return serve.Together(ctx, b.trend.Run, b.watchLag)
}

func (b *Board) standing() trend.Standing {
	s := trend.Standing{Active: b.store.View().Active()}
	if b.store.Reachable() { // Or topics may have come to be at risk unseen.
		s.Lag = b.lag.Load()
	}
	return s
}

// watchLag measures what a failover would strand. While no topic is at risk that is nothing, by
// invariant 1, and it asks no broker.
func (b *Board) watchLag(ctx context.Context) error {
	for pause := time.Duration(0); kafka.Pause(ctx, pause); {
		v, partitions := b.store.View(), 0
		for _, t := range v.AtRisk() {
			partitions += t.Partitions()
		}
		pause = trend.Every * time.Duration(1+partitions/plottedPerSample)
		standby := decide.BestStandby(v.View, v.Live)
		switch {
		case v.Term() == 0 || standby == "":
			b.lag.Store(nil)
		case partitions == 0:
			b.lag.Store(new(int64(0)))
			_, _ = b.store.Wait(ctx, func(next *metadata.View) bool { return next != v }) // The loop checks ctx.
			pause = trend.Every / 4
		default:
			asking, cancel := context.WithTimeout(ctx, pause)
			leaders := measure.Briefly(asking, b.topology.Identity(), b.topology.BrokersHTTP(v.Active()), measure.AtRisk)
			cancel()
			b.lag.Store(status.Expose(v.View, standby, leaders).Records)
		}
	}
	return nil
}

// surveyLife is how long a pair's survey stands for the present.
const surveyLife = 5 * trend.Every

// pairMeter takes a pair's throughput from the growth of its mirrored partitions, since Apache Kafka gives no other.
type pairMeter struct {
	watch *pairwatch.Watch
	last  *pairwatch.Survey
	rate  *float64
}

func (m *pairMeter) standing() trend.Standing {
	now := m.watch.Surveyed()
	if now == nil || time.Since(now.Status.At) > surveyLife {
		return trend.Standing{}
	}
	if now != m.last {
		m.rate, m.last = growth(m.last, now), now
	}
	s := trend.Standing{Active: now.Status.Active, Records: m.rate}
	if lose := now.Status.WouldLose; lose != nil {
		s.Lag = lose.Records
	}
	return s
}

// growth is in offsets a second. It is nil unless both surveys have the end of the same partitions.
func growth(before, s *pairwatch.Survey) *float64 {
	if before == nil || before.Status.Term != s.Status.Term {
		return nil
	}
	was, had := ends(before)
	is, has := ends(s)
	if had == 0 || has != had || is < was {
		return nil
	}
	return new(float64(is-was) / s.Status.At.Sub(before.Status.At).Seconds())
}

// ends counts no partition if any is unmeasured.
func ends(s *pairwatch.Survey) (sum int64, partitions int) {
	for _, f := range s.Flows {
		for _, p := range f.Partitions {
			if p.Unasked != nil || f.Source.Down != nil {
				return 0, 0
			}
			sum, partitions = sum+int64(p.End), partitions+1
		}
	}
	return sum, partitions
}
