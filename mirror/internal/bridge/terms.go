package bridge

import (
	"context"
	"log/slog"
	"sync"

	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Config is what one worker's bridges work with.
type Config struct {
	Topology *regions.Topology
	Self     regions.Mirror
	Store    *metadata.Store
	Meter    *Meter
	Logger   *slog.Logger
}

// Run keeps the bridges open whenever the worker's region is a standby, until ctx ends.
func Run(ctx context.Context, cfg Config) error {
	v, err := cfg.Store.Founded(ctx)
	for err == nil {
		v, err = cfg.workTerm(ctx, v)
	}
	return err
}

// workTerm keeps the bridges of v's term open, and returns the first view of a later term.
func (cfg Config) workTerm(ctx context.Context, v *metadata.View) (*metadata.View, error) {
	var bridges sync.WaitGroup
	defer bridges.Wait()
	term, end := context.WithCancel(ctx)
	defer end()
	if v.Active() != cfg.Self.Region {
		cfg.Logger.Info("mirroring", "from", v.Active(), "to", cfg.Self.Region, "term", v.Term())
		wanted := func() []bridge { return cfg.wanted(v) }
		bridges.Go(func() {
			follow.Each(term, cfg.Topology, wanted, func(ctx context.Context, b bridge) { b.keep(ctx, cfg.Logger) })
		})
	}
	return cfg.Store.Wait(ctx, func(next *metadata.View) bool { return next.Term() != v.Term() })
}

func (cfg Config) wanted(v *metadata.View) (all []bridge) {
	brokers := cfg.Topology.Brokers()
	for _, source := range brokers {
		for _, sink := range brokers {
			if source.Region == v.Active() && sink.Region == cfg.Self.Region {
				all = append(all, bridge{
					as: cfg.Topology.Identity(), worker: cfg.Self.Name, cluster: v.ClusterID(), era: v.Era().String(),
					source: source, sink: sink, meter: cfg.Meter,
				})
			}
		}
	}
	return all
}
