// Package canary uses the group as a client does, and counts how often that works. Every controller
// runs one, so that an outage is counted by the sites that survive it.
package canary

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// limit is how long a probe may take.
	limit = 2 * time.Second
	// startUpGrace is how long after its start a canary that has never passed counts no failure. The
	// whole group may be starting.
	startUpGrace = 30 * time.Second
)

// Canary is one controller's, and collects its own metrics. Those of a group that has none stay at 0.
type Canary struct {
	topology *regions.Topology
	store    *metadata.Store
	logger   *slog.Logger

	probes  *prometheus.CounterVec
	latency prometheus.Histogram
	opened  atomic.Pointer[opening]
}

// opening is when a term first took writes on every partition.
type opening struct {
	term stream.Term
	at   time.Time
}

// New returns a canary that has counted nothing.
func New(t *regions.Topology, store *metadata.Store, logger *slog.Logger) *Canary {
	c := &Canary{
		topology: t, store: store, logger: logger,
		probes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "holdfast_canary_probes_total", Help: "Intervals of canary.every, by whether a write and a read through every leader took under 2 s.",
		}, []string{"result"}),
		latency: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "holdfast_canary_seconds", Help: "How long the probes that passed took, from the write to the read of the slowest partition.",
			Buckets: []float64{.0025, .005, .01, .025, .05, .075, .1, .15, .25, .5, 1, limit.Seconds()},
		}),
	}
	// A counter that began at 1 would hide its first failure from rate().
	c.probes.WithLabelValues("ok")
	c.probes.WithLabelValues("failed")
	return c
}

// Describe is part of prometheus.Collector.
func (c *Canary) Describe(to chan<- *prometheus.Desc) { c.probes.Describe(to); c.latency.Describe(to) }

// Collect is part of prometheus.Collector.
func (c *Canary) Collect(to chan<- prometheus.Metric) { c.probes.Collect(to); c.latency.Collect(to) }

// Opened says when a term first took writes, if this canary saw it begin.
func (c *Canary) Opened(term stream.Term) (time.Time, bool) {
	if o := c.opened.Load(); o != nil && o.term == term {
		return o.at, true
	}
	return time.Time{}, false
}

// Run probes until ctx ends. It needs no etcd.
func (c *Canary) Run(ctx context.Context) error {
	if !c.topology.HasCanary() {
		return nil
	}
	return serve.Together(ctx, c.count, c.timePromotions)
}

// count gives every interval a result. A probe that outlasts its own stands for those that it took up.
func (c *Canary) count(ctx context.Context) error {
	p, err := newProber(c.topology)
	if err != nil {
		return err
	}
	defer func() { p.client.Close() }()
	every, countsFrom := c.topology.Policy.Canary.Every, time.Now().Add(startUpGrace)
	var failingSince time.Time
	// The sites start together, and see more if they do not probe together.
	for next := time.Now().Add(rand.N(every)); kafka.Pause(ctx, time.Until(next)); {
		if p.outdated != c.topology.Changed() {
			fresh, err := newProber(c.topology)
			if err != nil {
				return err
			}
			p.client.Close()
			p = fresh
		}
		v, began := c.store.View(), time.Now()
		if v.Term() > 0 && v.Topic(stream.CanaryTopic) == nil {
			next = began.Add(every) // The elected controller has yet to make it.
			continue
		}
		err := p.probe(ctx, v.Term())
		took := time.Since(began)
		intervals := 1 + min(took, limit)/every // Any more was a pause of this process.
		if took >= limit {
			intervals = (limit + every - 1) / every
		}
		next = began.Add(intervals * every)

		switch {
		case ctx.Err() != nil:
		case err == nil:
			c.probes.WithLabelValues("ok").Add(float64(intervals))
			c.latency.Observe(took.Seconds())
			if !failingSince.IsZero() {
				c.logger.Info("the canary passes again", "failed_for", time.Since(failingSince).Round(time.Millisecond))
			}
			countsFrom, failingSince = began, time.Time{}
		case began.After(countsFrom):
			c.probes.WithLabelValues("failed").Add(float64(intervals))
			if failingSince.IsZero() {
				failingSince = began
				c.logger.Warn("the canary fails", "error", err, "see", "holdfast status")
			}
		}
	}
	return nil
}

// timePromotions probes without a pause from each promotion until it passes. Those probes are not
// counted, or the bad times would weigh more than the good.
func (c *Canary) timePromotions(ctx context.Context) error {
	v, err := c.store.Founded(ctx)
	for err == nil {
		last := v.Term()
		v, err = c.store.Wait(ctx, func(v *metadata.View) bool { return v.Term() > last })
		// A site that was frozen or cut off hears late, and would only time its own absence.
		if err == nil && time.Since(v.Reign().PromotedAt) < limit {
			err = c.awaitWrites(ctx, v)
		}
	}
	return err
}

func (c *Canary) awaitWrites(ctx context.Context, promoted *metadata.View) error {
	p, err := newProber(c.topology)
	if err != nil {
		return err
	}
	defer p.client.Close()
	term := promoted.Term()
	for v := promoted; ctx.Err() == nil && v.Term() == term && v.Topic(stream.CanaryTopic) != nil; v = c.store.View() {
		if p.probe(ctx, term) == nil {
			c.opened.Store(&opening{term, time.Now()})
			c.logger.Info("the new active takes writes", "active", v.Active(), "term", term,
				"after", time.Since(v.Reign().PromotedAt).Round(time.Millisecond))
			break
		}
	}
	return nil
}
