// Package mirror is the mirror worker, which runs beside a standby and carries the active
// cluster's committed log to it, and the standby's acks back.
//
// A worker keeps a bridge between each broker of the active cluster and each broker of its own. It
// holds no state and changes no byte: each active leader spreads its partitions over the workers
// whose bridges are open, and the standby's leader checks the term, the order and every CRC. So a
// worker may die, freeze or wake at any moment, and acks only pause until another takes over.
//
// Workers of both regions also salvage what a promotion has stranded.
package mirror

import (
	"context"
	"log/slog"
	"sync"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vitals"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror/internal/salvage"
	"github.com/holdfast/holdfast/regions"
)

// Config says which worker of a topology to run.
type Config struct {
	Topology *regions.Topology
	Name     string
	Logger   *slog.Logger
}

// Run works until ctx ends, and then returns nil. It waits for etcd as long as it must.
func Run(ctx context.Context, cfg Config) (err error) {
	if cfg.Topology, err = cfg.Topology.AsServer(cfg.Name, cfg.Logger); err != nil {
		return err
	}
	if cfg.Topology.Paired() {
		return runPaired(ctx, cfg)
	}
	meter := newBridgeMeter()
	return metadata.Follow(cfg.Topology, cfg.Logger, decide.Era{}, func(store *metadata.Store) error { return runEra(ctx, cfg, meter, store) })
}

// runEra works until etcd is recovered.
func runEra(ctx context.Context, cfg Config, meter *bridgeMeter, store *metadata.Store) error {
	self, err := cfg.Topology.Mirror(cfg.Name)
	if err != nil {
		return err
	}
	admin, err := serve.Listen(cfg.Name+"'s HTTP address", cfg.Topology.Bind(cfg.Name, self.HTTP))
	if err != nil {
		return err
	}
	defer admin.Close()

	salvager := salvage.Group{Topology: cfg.Topology, Store: store}
	return serve.Together(ctx,
		store.Run,
		func(ctx context.Context) error {
			return serve.HTTP(ctx, admin, cfg.Topology.Identity(), serve.Routes{
				serve.MetricsPath:         cfg.Topology.Vitals(cfg.Name).Metrics(serve.Measured(meter.collect)),
				serve.ReadyPath:           serve.Ready(store.Ready),
				vitals.Pattern:            cfg.Topology.Vitals(cfg.Name).Route(),
				"GET " + salvage.AblePath: serve.For(trust.Member, salvage.Able(store)),
			})
		},
		func(ctx context.Context) error { return salvage.Work(ctx, salvager, self, cfg.Logger) },
		func(ctx context.Context) error {
			v, err := store.Founded(ctx)
			for err == nil {
				v, err = workTerm(ctx, cfg, meter, self.Region, store, v)
			}
			return err
		})
}

// workTerm keeps the bridges of v's term open, and returns the first view of a later term.
func workTerm(ctx context.Context, cfg Config, meter *bridgeMeter, region string, store *metadata.Store, v *metadata.View) (*metadata.View, error) {
	var bridges sync.WaitGroup
	defer bridges.Wait()
	term, end := context.WithCancel(ctx)
	defer end()
	if v.Active() != region {
		cfg.Logger.Info("mirroring", "from", v.Active(), "to", region, "term", v.Term())
		wanted := func() (all []bridge) {
			brokers := cfg.Topology.Brokers()
			for _, source := range brokers {
				for _, sink := range brokers {
					if source.Region == v.Active() && sink.Region == region {
						all = append(all, bridge{as: cfg.Topology.Identity(), worker: cfg.Name, cluster: v.ClusterID(), era: v.Era().String(), source: source, sink: sink, meter: meter})
					}
				}
			}
			return all
		}
		bridges.Go(func() {
			follow.Each(term, cfg.Topology, wanted, func(ctx context.Context, b bridge) { b.keep(ctx, cfg.Logger) })
		})
	}
	return store.Wait(ctx, func(next *metadata.View) bool { return next.Term() != v.Term() })
}
