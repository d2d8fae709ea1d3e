// Package mirror is the mirror worker ([Run]), and what a person does with mirrored topics: compare the
// regions ([NewVerifier]), translate a position ([Translate]), and bring stranded records back ([WithSalvage]).
//
// A worker runs beside a standby. In a group it relays the active cluster's committed log and the
// standby's acks (internal/bridge). Where either cluster is Apache Kafka, it copies as a client
// (the module's internal/pair). Workers also salvage what a promotion has stranded (internal/salvage).
// They keep nothing on a disk of their own, so any of them may die or freeze at any moment.
package mirror

import (
	"context"
	"log/slog"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vitals"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror/internal/bridge"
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
	meter := bridge.NewMeter()
	return metadata.Follow(cfg.Topology, cfg.Logger, decide.Era{}, func(store *metadata.Store) error { return runEra(ctx, cfg, meter, store) })
}

// runEra works until etcd is recovered.
func runEra(ctx context.Context, cfg Config, meter *bridge.Meter, store *metadata.Store) error {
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
				serve.MetricsPath:         cfg.Topology.Vitals(cfg.Name).Metrics(serve.Measured(meter.Collect)),
				serve.ReadyPath:           serve.Ready(store.Ready),
				vitals.Pattern:            cfg.Topology.Vitals(cfg.Name).Route(),
				"GET " + salvage.AblePath: serve.For(trust.Member, salvage.Able(store)),
			})
		},
		func(ctx context.Context) error { return salvage.Work(ctx, salvager, self, cfg.Logger) },
		func(ctx context.Context) error {
			return bridge.Run(ctx, bridge.Config{Topology: cfg.Topology, Self: self, Store: store, Meter: meter, Logger: cfg.Logger})
		})
}

// runPaired copies toward the worker's region whenever that is a standby. It needs no etcd.
func runPaired(ctx context.Context, cfg Config) error {
	self, err := cfg.Topology.Mirror(cfg.Name)
	if err != nil {
		return err
	}
	origin, other, s, err := cfg.Topology.Pair()
	if err != nil {
		return err
	}
	direction := copying.Config{Source: origin, Target: other, Scope: s, Name: cfg.Name, Logger: cfg.Logger, Standing: true, FromOrigin: true, Meter: new(copying.Meter)}
	if self.Region == origin.Name {
		direction.Source, direction.Target, direction.FromOrigin = other, origin, false
	}
	admin, err := serve.Listen(cfg.Name+"'s HTTP address", cfg.Topology.Bind(cfg.Name, self.HTTP))
	if err != nil {
		return err
	}
	defer admin.Close()
	return serve.Together(ctx,
		func(ctx context.Context) error {
			return serve.HTTP(ctx, admin, cfg.Topology.Identity(), serve.Routes{
				serve.MetricsPath: cfg.Topology.Vitals(cfg.Name).Metrics(direction.Meter.Collectors()...),
				vitals.Pattern:    cfg.Topology.Vitals(cfg.Name).Route(),
			})
		},
		func(ctx context.Context) error { return copying.Run(ctx, direction) })
}
