// Package broker is a Kafka-protocol broker. It owns its disk, replicates within its cluster, and
// acknowledges a record only once the whole ISR and every in-sync standby have synced it.
package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/broker/internal/api"
	"github.com/holdfast/holdfast/broker/internal/cleaner"
	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/broker/internal/transaction"
	"github.com/holdfast/holdfast/internal/datadir"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Config says which broker of a topology to run.
type Config struct {
	Topology *regions.Topology
	Name     string
	Logger   *slog.Logger
	// Shutdown, once closed, makes the broker hand its partitions over and then stop, within about 10 s.
	// The end of Run's context stops it at once, which to clients is a crash.
	Shutdown <-chan struct{}
}

type broker struct {
	Config
	self                  regions.Broker
	clients, links, admin net.Listener
	dir                   *datadir.Dir
	metadata              *metadata.Store
	keeper                *keeper
	findings              findings
	metrics               *metrics.Broker
	// awaitingSpace counts the steps that wait for a full disk.
	awaitingSpace atomic.Int32
	// logs is opened anew for each session.
	logs *log.Store
	// opened is logs while they are open, for the routes.
	opened atomic.Pointer[log.Store]
	// serving is nil between sessions.
	serving atomic.Pointer[session]
}

// Run serves until ctx ends or it has shut down, and then returns nil. It waits for etcd, and for space
// on a full disk, as long as it must. It fails if a port or the data folder is taken, or if the disk fails
// a sync: what the disk holds is then unknown, and only recovery at the next start can say.
func Run(ctx context.Context, cfg Config) (err error) {
	if cfg.Topology, err = cfg.Topology.AsServer(cfg.Name, cfg.Logger); err != nil {
		return err
	}
	b := &broker{Config: cfg, metrics: metrics.New()}
	if b.self, err = cfg.Topology.Broker(cfg.Name); err != nil {
		return err
	}
	var present atomic.Pointer[broker]
	present.Store(b)
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() {
		select {
		case <-cfg.Shutdown:
			present.Load().shutDown(ctx)
			stop()
		case <-ctx.Done():
		}
	})

	err = b.withSpace(ctx, func() (err error) {
		b.dir, err = datadir.Open(b.self.DataDir, cfg.Topology.Group, cfg.Name)
		return err
	})
	if err != nil && errors.Is(err, ctx.Err()) {
		return nil
	} else if err != nil {
		return err
	}
	defer b.dir.Close()
	if b.keeper, err = openKeeper(b.self); err != nil {
		return err
	}
	return metadata.Follow(cfg.Topology, cfg.Logger, b.keeper.last().Era, func(store *metadata.Store) error {
		afresh := &broker{Config: cfg, self: b.self, dir: b.dir, keeper: b.keeper, metrics: b.metrics, metadata: store, findings: findings{added: make(chan struct{}, 1)}}
		present.Store(afresh)
		return afresh.runEra(ctx)
	})
}

// runEra serves until etcd is recovered. Nothing but the disk and the counters carries over to the next era.
func (b *broker) runEra(ctx context.Context) (err error) {
	if b.clients, err = serve.Listen(b.Name+"'s Kafka address", b.Topology.Bind(b.Name, b.self.Address)); err != nil {
		return err
	}
	defer b.clients.Close()
	if b.links, err = serve.Listen(b.Name+"'s link address", b.Topology.Bind(b.Name, b.self.Link)); err != nil {
		return err
	}
	defer b.links.Close()
	if b.admin, err = serve.Listen(b.Name+"'s HTTP address", b.Topology.Bind(b.Name, b.self.HTTP)); err != nil {
		return err
	}
	defer b.admin.Close()

	return serve.Together(ctx,
		b.metadata.Run,
		b.runSessions,
		func(ctx context.Context) error { return serve.HTTP(ctx, b.admin, b.Topology.Identity(), b.routes()) })
}

// runSessions repairs a corrupt replica by way of a restart within the process. Recovery cuts the
// log to its good prefix, the next session registers as having lost it, and its leader sends the rest.
func (b *broker) runSessions(ctx context.Context) error {
	if err := b.withSpace(ctx, func() error { return b.keeper.meet(b.metadata.View().Era()) }); err != nil {
		return err
	}
	var recheck []log.Segment
	for {
		err := b.runSession(ctx, recheck)
		if !errors.Is(err, errRepair) {
			return err
		}
		if recheck, err = b.giveUpCorrupt(ctx); err != nil {
			return err
		}
	}
}

// runSession opens the logs, serves them, and closes them.
func (b *broker) runSession(ctx context.Context, recheck []log.Segment) error {
	var replicas atomic.Pointer[replica.Manager] // set once the broker has registered
	diskFailed := make(chan error, 1)
	options := log.Options{
		Logger:       b.Logger,
		Recheck:      recheck,
		JournalBytes: int64(b.Topology.Policy.Storage.JournalMB) << 20,
		OpenFiles:    openSegments(),
		BeforeFirst:  b.keeper.cover,
		OnSync:       b.metrics.Synced,
		OnCorrupt:    b.findings.add,
		OnFailure:    func(err error) { diskFailed <- err },
		OnDurable: func(p stream.Partition) {
			if m := replicas.Load(); m != nil {
				m.Synced(p)
			}
		},
	}
	err := b.withSpace(ctx, func() (err error) {
		b.logs, err = log.Open(b.disk(), filepath.Join(b.self.DataDir, "log"), options)
		return err
	})
	if err != nil {
		return fmt.Errorf("open the log in %s: %w", b.self.DataDir, err)
	}
	b.opened.Store(b.logs)
	err = serve.Together(ctx,
		func(ctx context.Context) error { return b.serve(ctx, &replicas) },
		func(ctx context.Context) error {
			select {
			case err := <-diskFailed:
				return fmt.Errorf("the disk under %s failed; check it, then start the broker again: %w", b.self.DataDir, err)
			case <-ctx.Done():
				return nil
			}
		})
	b.opened.Store(nil)
	b.keeper.end()
	// Without space for a last checkpoint, the journal still holds all that was reported durable.
	closing := b.logs.Close()
	switch {
	case closing == nil || log.LacksSpace(closing) || errors.Is(err, log.ErrFailed):
		return err
	case errors.Is(err, errRepair):
		return closing
	}
	return errors.Join(err, closing)
}

func (b *broker) serve(ctx context.Context, registered *atomic.Pointer[replica.Manager]) error {
	hello, err := b.register(ctx)
	if err != nil {
		return err
	}
	offloaded, err := b.openTier(hello.Cluster)
	if err != nil {
		return err
	} else if offloaded != nil {
		defer offloaded.Close()
	}
	replicas := replica.New(replica.Config{
		Topology: b.Topology, Self: b.self, Hello: hello, Metadata: b.metadata, Logs: b.logs, Tier: offloaded, Metrics: b.metrics, Logger: b.Logger,
		SaveMetadata: b.keeper.update,
	})
	registered.Store(replicas)
	transactions := transaction.New(transaction.Config{
		Topology: b.Topology, Self: b.self, Session: hello.Session, Metadata: b.metadata, Replicas: replicas, Logger: b.Logger,
	})
	defer transactions.Close()
	groups := group.New(group.Config{Metadata: b.metadata, Replicas: replicas, Logger: b.Logger})
	defer groups.Close()
	server := api.New(api.Config{
		Topology: b.Topology, Self: b.self,
		Metadata: b.metadata, Replicas: replicas, Groups: groups, Transactions: transactions, Metrics: b.metrics, Logger: b.Logger,
	})
	b.serving.Store(&session{
		self: decide.Member{Broker: hello.Broker, Session: hello.Session}, server: server, replicas: replicas, logs: b.logs, tier: offloaded, transactions: transactions,
	})
	defer b.serving.Store(nil)
	b.Logger.Info("serving", "address", b.self.Address, "session", hello.Session)

	clients, links := listenForSession(b.clients), listenForSession(b.links)
	defer clients.Close()
	defer links.Close()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { replicas.Run(ctx); return nil })
	parts.Go(func() error {
		link.Serve(ctx, links, b.Topology.Identity(), hello, b.Logger, func(conn *link.Conn) {
			switch conn.Peer.Role {
			case link.Probe:
				conn.Beat(ctx, replicas.Responsive, func() stream.Revision { return b.metadata.View().Revision() })
			case link.Batches:
				server.ServeBatches(ctx, conn)
			case link.Streams:
				server.ServeStreams(ctx, conn)
			default:
				replicas.Serve(conn)
			}
		})
		return nil
	})
	parts.Go(func() error { return server.Serve(ctx, clients) })
	parts.Go(func() error { b.watchCutOff(ctx, replicas, server); return nil })
	parts.Go(func() error { return b.watchSession(ctx, hello) })
	parts.Go(func() error { b.logs.Scrub(ctx, b.Topology.Policy.Storage.ScrubEvery); return nil })
	parts.Go(func() error { return b.watchFindings(ctx) })
	parts.Go(func() error { b.sweepTails(ctx); return nil })
	parts.Go(func() error {
		cleaner.Run(ctx, cleaner.Config{
			Name: b.Name, Policy: b.Topology.Policy.Storage, Replicas: replicas.Cleanables, Logs: b.logs, Metadata: b.metadata, Logger: b.Logger,
			Tier: offloaded, Tiered: replicas.Tiered, Sweeps: b.sweepsObjects, SetPressed: replicas.SetPressed,
		})
		return nil
	})
	parts.Go(func() error { b.keepBackup(ctx); return nil })
	return parts.Wait()
}

// register tells etcd what this disk has lost, before the broker leads or follows anything.
func (b *broker) register(ctx context.Context) (link.Hello, error) {
	v, err := b.metadata.Founded(ctx)
	if err != nil {
		return link.Hello{}, err
	}
	if err := b.withSpace(ctx, func() error { return b.dir.BindCluster(v.ClusterID()) }); err != nil {
		return link.Hello{}, err
	}
	if err := b.reconcile(ctx, v); err != nil {
		return link.Hello{}, err
	}
	if err := b.emptyOutdated(ctx); err != nil {
		return link.Hello{}, err
	}
	hello := link.Hello{Cluster: v.ClusterID(), Era: v.Era().String(), From: b.Name, Broker: stream.BrokerID(b.self.ID)}
	damaged := b.logs.Damaged()
	if hello.Session, err = b.metadata.Register(ctx, hello.Broker, b.logs.ID(), damaged); err != nil {
		return link.Hello{}, err
	}
	if err := b.withSpace(ctx, func() error { return b.keeper.begin(b.metadata, b.logs.ID(), damaged) }); err != nil {
		return link.Hello{}, err
	}
	for _, p := range damaged {
		if err := b.logs.ClearDamage(p); err != nil {
			return link.Hello{}, err
		}
	}
	return hello, nil
}

// watchSession fails if another process registers as this broker. It ends the session if the region is removed.
func (b *broker) watchSession(ctx context.Context, hello link.Hello) error {
	superseded := func(v *metadata.View) bool { return v.Broker(hello.Broker).Session != hello.Session }
	if v, err := b.metadata.Wait(ctx, func(v *metadata.View) bool { return superseded(v) || v.Outdated(b.self.Region, hello.Broker) }); err != nil {
		return err
	} else if !superseded(v) {
		return errRepair
	}
	return fmt.Errorf("another process has registered as broker %d; run each broker once, with an id of its own", hello.Broker)
}

// watchCutOff turns clients away while the broker reaches neither etcd nor another region. That
// region may have been promoted, and clients prefer an open connection, whose stale metadata would
// keep them here (invariant 8).
func (b *broker) watchCutOff(ctx context.Context, replicas *replica.Manager, server *api.Server) {
	for was := false; ; {
		select {
		case <-time.After(link.NextBeat()):
		case <-ctx.Done():
			return
		}
		if cutOff := !b.metadata.Reachable() && replicas.Unbridged(); cutOff != was {
			server.SetCutOff(cutOff)
			if was = cutOff; cutOff {
				b.Logger.Warn("cut off from etcd and from the other region: turning clients away; see holdfast runbook etcd-quorum-loss")
			} else {
				b.Logger.Info("no longer cut off: serving clients")
			}
		}
	}
}
