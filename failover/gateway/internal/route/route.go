// Package route serves every request of a gateway's clients but Produce. To them the gateway's pool leads every
// partition and coordinates every group. Each request goes, over streams, to the brokers that really do: see rules.go.
package route

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Config says which gateway of a topology to route for.
type Config struct {
	Topology *regions.Topology
	Name     string
	Store    *metadata.Store
	Logger   *slog.Logger
}

// Router keeps a gateway's links for streams, and what its sessions share.
type Router struct {
	cfg  Config
	pool *pool
	// Fetches have a budget of their own, so that consumers cannot hold up the other answers.
	records, answers *budget
	// held counts the requests that wait for a leader, and repeated those that were sent again.
	held, repeated atomic.Int64

	// mu is held to replace atlas.
	mu    sync.Mutex
	atlas atomic.Pointer[atlas]
}

// New makes a router. It starts nothing.
func New(cfg Config) *Router {
	r := &Router{cfg: cfg, pool: newPool(cfg.Topology, cfg.Name), records: newBudget(maxRecordBytes), answers: newBudget(maxAnswerBytes)}
	r.atlas.Store(&atlas{View: cfg.Store.View(), peers: map[stream.BrokerID]*peer{}, redrawn: make(chan struct{})})
	return r
}

// Run keeps a link to every broker, and follows the view and the pool, until ctx ends.
func (r *Router) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { r.pool.run(ctx) })
	view, err := r.cfg.Store.Founded(ctx)
	if err != nil {
		return
	}
	running.Go(func() {
		follow.Each(ctx, r.cfg.Topology, r.cfg.Topology.Brokers, func(ctx context.Context, b regions.Broker) {
			hello := link.Hello{Cluster: view.ClusterID(), Era: view.Era().String(), From: r.cfg.Name, To: b.Name, Role: link.Streams, Broker: stream.NoBroker}
			link.Keep(ctx, r.cfg.Logger, func() error { return r.keep(ctx, b, hello) })
		})
	})
	for {
		select {
		case <-r.redraw(nil).Superseded():
		case <-ctx.Done():
			return
		}
	}
}

// keep opens a link, and offers it until it breaks.
func (r *Router) keep(ctx context.Context, b regions.Broker, hello link.Hello) error {
	conn, err := link.Dial(ctx, r.cfg.Topology.Identity(), b.Link, hello)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, conn.Close)()
	streams, err := forward.NewStreams(conn)
	if err != nil {
		return err
	}
	defer streams.Close()
	p := newPeer(b, streams)
	r.redraw(func(peers map[stream.BrokerID]*peer) { peers[p.id] = p })
	defer r.redraw(func(peers map[stream.BrokerID]*peer) { delete(peers, p.id) })
	for {
		select {
		case <-time.After(link.NextBeat()):
			p.sweep()
		case <-streams.Broken():
			return nil
		}
	}
}

var errNoBroker = errors.New("the gateway reaches no broker")

// Linked reports whether some broker can be asked.
func (r *Router) Linked() bool { return r.atlas.Load().home != nil }

// Returns rises whenever a node that clients may not know of joins the pool.
func (r *Router) Returns() uint64 { return r.pool.returns.Load() }
