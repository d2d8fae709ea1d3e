// Package gateway is a stateless Kafka-protocol proxy in front of a group's clusters. To clients it is a
// broker that leads every partition and coordinates every group.
//
// It meets them through internal/door, as a broker does. Produce goes on to combine, and all else to route.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/holdfast/holdfast/failover/gateway/internal/combine"
	"github.com/holdfast/holdfast/failover/gateway/internal/route"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/door"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/vitals"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// drainNotice is how long a gateway serves on once it is not ready, so that the others have stopped
	// naming it when its clients turn to them.
	drainNotice = 500 * time.Millisecond
	// drainGrace is how long the requests that were taken before a shutdown may wait for their brokers.
	drainGrace = 5 * time.Second
	// shutdownLimit bounds the whole of a shutdown.
	shutdownLimit = 10 * time.Second
	// firstViewPatience is how long the first clients wait for the gateway to read etcd, before it turns them away.
	firstViewPatience = 2 * time.Second
)

var (
	errShuttingDown = errors.New("it is shutting down")
	errNoView       = errors.New("it has not read the group's metadata from etcd yet")
	errCutOff       = errors.New("it reaches neither etcd nor a broker")
	// errShutDown ends the other parts once the clients are drained.
	errShutDown = errors.New("shut down")
)

// Config says which gateway of a topology to run.
type Config struct {
	Topology *regions.Topology
	Name     string
	Logger   *slog.Logger
	// Shutdown, once closed, makes the gateway answer the requests that it has taken and then stop, within 10 s.
	// The end of Run's context stops it at once, which to clients is a crash.
	Shutdown <-chan struct{}
}

// gateway lasts for one era of etcd.
type gateway struct {
	Config
	store    *metadata.Store
	door     *door.Server
	router   *route.Router
	combiner *combine.Combiner
	requests *requestMetrics
}

// Run serves until ctx ends or it has shut down, and then returns nil. It waits for etcd as long as it
// must. It fails if a port is taken.
func Run(ctx context.Context, cfg Config) (err error) {
	if cfg.Topology, err = cfg.Topology.AsServer(cfg.Name, cfg.Logger); err != nil {
		return err
	}
	self, err := cfg.Topology.Gateway(cfg.Name)
	if err != nil {
		return err
	}
	requests := newRequestMetrics()
	err = metadata.Follow(cfg.Topology, cfg.Logger, decide.Era{}, func(store *metadata.Store) error {
		g := &gateway{
			Config: cfg, store: store, requests: requests,
			router:   route.New(route.Config{Topology: cfg.Topology, Name: cfg.Name, Store: store, Logger: cfg.Logger}),
			combiner: combine.New(combine.Config{Topology: cfg.Topology, Name: cfg.Name, Store: store, Logger: cfg.Logger}),
		}
		g.door = door.New(door.Config{
			Identity:     cfg.Topology.Identity(),
			View:         func() decide.View { return store.View().View },
			Open:         g.open,
			KeepsRecords: true,
			Complaints:   []error{errNotForwarded, route.ErrUnread},
			Logger:       cfg.Logger,
		})
		return g.runEra(ctx, self)
	})
	if errors.Is(err, errShutDown) {
		return nil
	}
	return err
}

// runEra serves until etcd is recovered.
func (g *gateway) runEra(ctx context.Context, self regions.Gateway) error {
	clients, err := serve.Listen(g.Name+"'s Kafka address", g.Topology.Bind(g.Name, self.Address))
	if err != nil {
		return err
	}
	defer clients.Close()
	admin, err := serve.Listen(g.Name+"'s HTTP address", g.Topology.Bind(g.Name, self.HTTP))
	if err != nil {
		return err
	}
	defer admin.Close()

	return serve.Together(ctx,
		g.store.Run,
		func(ctx context.Context) error { return serve.HTTP(ctx, admin, g.Topology.Identity(), g.routes()) },
		func(ctx context.Context) error { g.router.Run(ctx); return nil },
		func(ctx context.Context) error { g.combiner.Run(ctx); return nil },
		func(ctx context.Context) error { return g.serveClients(ctx, clients) },
		g.awaitShutdown)
}

func (g *gateway) routes() serve.Routes {
	return serve.Routes{
		serve.ReadyPath:   serve.Ready(g.ready),
		serve.MetricsPath: g.Topology.Vitals(g.Name).Metrics(serve.Measured(g.gauges), g.requests.durations, g.router, g.combiner),
		vitals.Pattern:    g.Topology.Vitals(g.Name).Route(),
	}
}

// ready tells a load balancer to send clients here. So it holds while etcd is away, as the gateway's service does.
func (g *gateway) ready(context.Context) error {
	select {
	case <-g.Shutdown:
		return errShuttingDown
	default:
		return g.unfit()
	}
}

// unfit is why clients would do better elsewhere. Without a view the gateway knows no user, and clients
// do not try a password twice.
func (g *gateway) unfit() error {
	switch {
	case g.store.View().Term() == 0:
		return errNoView
	case !g.store.Reachable() && !g.router.Linked():
		return errCutOff
	}
	return nil
}

func (g *gateway) serveClients(ctx context.Context, clients net.Listener) error {
	patient, cancel := context.WithTimeout(ctx, firstViewPatience)
	_, _ = g.store.Founded(patient) // unfit tells.
	cancel()
	unfit := g.judge(nil)
	g.Logger.Info("serving", "address", clients.Addr())
	return serve.Together(ctx,
		func(ctx context.Context) error { return g.door.Serve(ctx, clients) },
		func(ctx context.Context) error {
			for metadata.Pause(ctx, g.store.View(), link.NextBeat()) {
				unfit = g.judge(unfit)
			}
			return nil
		})
}

// judge turns clients away while the gateway is unfit, since they prefer a connection that is open.
func (g *gateway) judge(was error) error {
	unfit := g.unfit()
	if errors.Is(unfit, was) {
		return was
	}
	g.door.SetCutOff(unfit != nil)
	if unfit != nil {
		g.Logger.Warn("turning clients away; see holdfast runbook etcd-quorum-loss", "reason", unfit)
	} else {
		g.Logger.Info("no longer turning clients away")
	}
	return unfit
}

func (g *gateway) awaitShutdown(ctx context.Context) error {
	select {
	case <-g.Shutdown:
	case <-ctx.Done():
		return nil
	}
	g.Logger.Info("shutting down: answering the requests that were taken")
	ctx, cancel := context.WithTimeout(ctx, shutdownLimit)
	defer cancel()
	if len(g.Topology.Gateways()) > 1 {
		select {
		case <-time.After(drainNotice):
		case <-ctx.Done():
		}
	}
	g.door.Drain(ctx, drainGrace)
	g.combiner.Flush(ctx)
	return errShutDown
}
