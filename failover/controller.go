package failover

import (
	"context"
	"log/slog"
	"sync"

	"github.com/holdfast/holdfast/failover/internal/announce"
	"github.com/holdfast/holdfast/failover/internal/board"
	"github.com/holdfast/holdfast/failover/internal/canary"
	"github.com/holdfast/holdfast/failover/internal/detect"
	"github.com/holdfast/holdfast/failover/internal/latest"
	"github.com/holdfast/holdfast/failover/internal/metrics"
	"github.com/holdfast/holdfast/failover/internal/oncall"
	"github.com/holdfast/holdfast/failover/internal/page"
	"github.com/holdfast/holdfast/failover/internal/pair"
	"github.com/holdfast/holdfast/failover/internal/pairwatch"
	"github.com/holdfast/holdfast/failover/internal/promote"
	"github.com/holdfast/holdfast/failover/internal/reach"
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

	g := &reach.Group{Topology: cfg.Topology, Store: store, Running: true}
	// These stay nil unless the group is a pair.
	var paired *pair.Client
	var watch *pairwatch.Watch
	if cfg.Topology.Paired() {
		if paired, err = pair.New(cfg.Topology, g); err != nil {
			return err
		}
		defer paired.Disconnect()
		watch = &pairwatch.Watch{Topology: cfg.Topology, Name: cfg.Name, Store: store, Pair: paired, Logger: cfg.Logger}
	}
	answers := latest.New(ctx, g, paired)
	shown := board.New(ctx, g, cfg.Name, answers, watch)
	memory := recall.New(cfg.Topology, self.Region, store)
	prober := canary.New(cfg.Topology, store, cfg.Logger)
	collector := metrics.New(g, cfg.Name, answers, prober, watch)
	return serve.Together(ctx, store.Run, shown.Run, memory.Run, prober.Run,
		func(ctx context.Context) error {
			routes := oncall.Routes(g, cfg.Name, memory, paired, answers).With(page.Routes(cfg.Topology, shown)).With(collector.Routes())
			return serve.HTTP(ctx, admin, cfg.Topology.Identity(), routes)
		},
		func(ctx context.Context) error {
			if err := promote.Found(ctx, cfg.Topology, store, cfg.Logger); err != nil {
				return err
			}
			detector := detect.New(cfg.Topology, cfg.Name, store)
			collector.Observe(detector)
			var detecting sync.WaitGroup
			defer detecting.Wait()
			detecting.Go(func() { detector.Run(ctx, links, cfg.Logger) })
			// Only a pair's announcer calls Latest.
			detecting.Go(func() { announce.Run(ctx, cfg.Topology, cfg.Name, store, watch.Latest, cfg.Logger) })
			if watch != nil {
				detecting.Go(func() { watch.Run(ctx, detector) })
			}
			controller := promote.Controller{Topology: cfg.Topology, Name: cfg.Name, Store: store, Detector: detector, Logger: cfg.Logger}
			controller.Run(ctx)
			return nil
		})
}

// PageAddresses lists where the controllers serve the on-call page.
func PageAddresses(t *regions.Topology) []string {
	var addresses []string
	for _, c := range t.Controllers() {
		addresses = append(addresses, page.Address(t, c))
	}
	return addresses
}
