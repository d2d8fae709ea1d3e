package mirror

import (
	"context"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/vitals"
)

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
	direction := CopyConfig{Source: origin, Target: other, Scope: s, Name: cfg.Name, Logger: cfg.Logger, Standing: true, FromOrigin: true, Meter: new(CopyMeter)}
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
		func(ctx context.Context) error { return Copy(ctx, direction) })
}
