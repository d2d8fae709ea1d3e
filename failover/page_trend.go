package failover

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/failover/internal/trend"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
)

// plottedPerSample spaces the measurements of a large group's lag, so that their cost does not grow with it.
const plottedPerSample = 2000

// run fills the plots until ctx ends.
func (b *board) run(ctx context.Context) error {
	if b.watch != nil {
		return b.trend.Run(ctx) // The pair's watch measures the lag anyway.
	}
	return serve.Together(ctx, b.trend.Run, b.watchLag)
}

func (b *board) standing() trend.Standing {
	s := trend.Standing{Active: b.store.View().Active()}
	if b.store.Reachable() { // Or topics may have come to be at risk unseen.
		s.Lag = b.lag.Load()
	}
	return s
}

// watchLag measures what a failover would strand. While no topic is at risk that is nothing, by
// invariant 1, and it asks no broker.
func (b *board) watchLag(ctx context.Context) error {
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
			b.lag.Store(expose(v.View, standby, &findings{leaders: map[string]accounts{v.Active(): leaders}}).Records)
		}
	}
	return nil
}

// surveyLife is how long a pair's survey stands for the present.
const surveyLife = 5 * trend.Every

// pairMeter takes a pair's throughput from the growth of its mirrored partitions, since Apache Kafka gives no other.
type pairMeter struct {
	watch *pairWatch
	last  *pairSurvey
	rate  *float64
}

func (m *pairMeter) standing() trend.Standing {
	now := m.watch.surveyed.Load()
	if now == nil || time.Since(now.status.At) > surveyLife {
		return trend.Standing{}
	}
	if now != m.last {
		m.rate, m.last = now.growth(m.last), now
	}
	s := trend.Standing{Active: now.status.Active, Records: m.rate}
	if lose := now.status.WouldLose; lose != nil {
		s.Lag = lose.Records
	}
	return s
}

// growth is in offsets a second. It is nil unless both surveys have the end of the same partitions.
func (s *pairSurvey) growth(before *pairSurvey) *float64 {
	if before == nil || before.status.Term != s.status.Term {
		return nil
	}
	was, had := before.ends()
	is, has := s.ends()
	if had == 0 || has != had || is < was {
		return nil
	}
	return new(float64(is-was) / s.status.At.Sub(before.status.At).Seconds())
}

// ends counts no partition if any is unmeasured.
func (s *pairSurvey) ends() (sum int64, partitions int) {
	for _, f := range s.flows {
		for _, p := range f.Partitions {
			if p.Unasked != nil || f.Source.Down != nil {
				return 0, 0
			}
			sum, partitions = sum+int64(p.End), partitions+1
		}
	}
	return sum, partitions
}
