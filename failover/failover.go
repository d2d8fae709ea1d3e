// Package failover keeps a cluster group in service: its controllers elect partitions' leaders,
// detect the loss of a cluster, and promote the standby. Its Client reports the group's state.
//
// One controller runs at each site, and one of them is elected. None holds a lease or any state:
// every step is a conditional write in etcd, so another may take over at any moment.
package failover

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/holdfast/holdfast/failover/internal/announce"
	"github.com/holdfast/holdfast/failover/internal/canary"
	"github.com/holdfast/holdfast/failover/internal/detect"
	"github.com/holdfast/holdfast/failover/internal/promote"
	"github.com/holdfast/holdfast/failover/internal/recall"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Config says which controller of a topology to run.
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
	return metadata.Follow(cfg.Topology, cfg.Logger, decide.Era{}, func(store *metadata.Store) error { return runEra(ctx, cfg, store) })
}

// runEra works until etcd is recovered.
func runEra(ctx context.Context, cfg Config, store *metadata.Store) error {
	self, err := cfg.Topology.Controller(cfg.Name)
	if err != nil {
		return err
	}
	links, err := serve.Listen(cfg.Name+"'s link address", cfg.Topology.Bind(cfg.Name, self.Link))
	if err != nil {
		return err
	}
	defer links.Close()
	admin, err := serve.Listen(cfg.Name+"'s HTTP address", cfg.Topology.Bind(cfg.Name, self.HTTP))
	if err != nil {
		return err
	}
	defer admin.Close()

	watch := pairWatch{Config: cfg, store: store}
	if cfg.Topology.Paired() {
		if watch.pair, err = newPair(cfg.Topology, &Client{topology: cfg.Topology, store: store}); err != nil {
			return err
		}
		defer watch.pair.disconnect()
	}
	latest := newLatest(ctx, &Client{topology: cfg.Topology, store: store, running: true}, watch.pair)
	board := newBoard(ctx, &watch, latest)
	memory := recall.New(cfg.Topology, self.Region, store)
	measured := &metrics{
		topology: cfg.Topology, name: cfg.Name, store: store, latest: latest, canary: canary.New(cfg.Topology, store, cfg.Logger),
		pair: watch.latest.Load, promotions: promotionCounts{since: time.Now()},
	}
	return serve.Together(ctx,
		store.Run,
		board.run,
		memory.Run,
		measured.canary.Run,
		func(ctx context.Context) error {
			all := routes(ctx, cfg.Topology, cfg.Name, store, memory, watch.pair, latest).With(board.routes()).With(measured.routes())
			return serve.HTTP(ctx, admin, cfg.Topology.Identity(), all)
		},
		func(ctx context.Context) error {
			if err := promote.Found(ctx, cfg.Topology, store, cfg.Logger); err != nil {
				return err
			}
			detector := detect.New(cfg.Topology, cfg.Name, store)
			measured.detector.Store(detector)
			var detecting sync.WaitGroup
			defer detecting.Wait()
			detecting.Go(func() { detector.Run(ctx, links, cfg.Logger) })
			detecting.Go(func() { announce.Run(ctx, cfg.Topology, cfg.Name, store, watch.latest.Load, cfg.Logger) })
			if watch.pair != nil {
				detecting.Go(func() { watch.run(ctx, detector) })
			}
			controller := promote.Controller{Topology: cfg.Topology, Name: cfg.Name, Store: store, Detector: detector, Logger: cfg.Logger}
			controller.Run(ctx)
			return nil
		})
}
