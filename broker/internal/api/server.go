// Package api serves Kafka's protocol to clients. Each request has a file, numbered by its key, and
// a row in table.go.
package api

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/broker/internal/sasl"
	"github.com/holdfast/holdfast/broker/internal/transaction"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/wire"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// maxInFlightBytes is the budget for the large requests of all connections: those being read, and
	// Produce until it is answered.
	maxInFlightBytes = 256 << 20
	// acceptPause is how long accepting rests after a failure, such as a lack of file descriptors.
	acceptPause = 100 * time.Millisecond
)

// Config is what a Server serves from.
type Config struct {
	Topology     *regions.Topology
	Self         regions.Broker
	Metadata     *metadata.Store
	Replicas     *replica.Manager
	Groups       *group.Coordinator
	Transactions *transaction.Coordinator
	Metrics      *metrics.Broker
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// Server answers Kafka clients on behalf of one broker.
type Server struct {
	cfg       Config
	routes    []route
	endpoints []endpoint
	budget    *wire.Budget
	memory    *memory
	sessions  fetchSessions
	quotas    quotas
	acls      aclCache
	census    atomic.Pointer[census]

	verifier   *sasl.Verifier
	complaints complaints

	mu     sync.Mutex
	cutOff bool
	// drained is made by Drain, and closed when the last connection has.
	drained chan struct{}
	conns   map[*conn]struct{}
	door    door
}

// New makes a server. It starts nothing.
func New(cfg Config) *Server {
	if cfg.Logger == nil {
		cfg.Logger = slog.Default()
	}
	return &Server{
		cfg:       cfg,
		routes:    table(),
		endpoints: endpointsOf(cfg.Topology),
		budget:    wire.NewBudget(maxInFlightBytes),
		memory:    newMemory(),
		conns:     make(map[*conn]struct{}),
		door:      door{byHost: make(map[string]*list.List)},
		verifier:  sasl.NewVerifier(func() decide.View { return cfg.Metadata.View().View }),
	}
}

// Serve answers the clients of ln until ctx ends, and then returns nil. Before it returns it closes
// ln and its connections, and waits for their handlers.
func (s *Server) Serve(ctx context.Context, ln net.Listener) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	wg.Go(func() {
		<-ctx.Done()
		_ = ln.Close() // Accept reports it.
	})
	wg.Go(func() { s.patrol(ctx) })

	for {
		socket, err := ln.Accept()
		switch {
		case err == nil:
			c := newConn(ctx, s, socket)
			if !s.admit(c) {
				c.close()
				continue
			}
			wg.Go(func() {
				defer s.memory.forget(c)
				defer s.forget(c)
				c.serve()
			})
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("accept Kafka clients on %s: %w", ln.Addr(), err)
		default:
			s.cfg.Logger.Warn("cannot accept a client; trying again", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// SetCutOff says whether to turn clients away, by closing their connections, old and new. Clients
// prefer a connection that is open, so a broker with stale metadata would otherwise trap them.
func (s *Server) SetCutOff(cutOff bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cutOff = cutOff
	if cutOff {
		for c := range s.conns {
			c.close()
		}
	}
}

// Drain takes no more requests, and returns once those that it has taken are answered, which they are
// without further waiting. It is called at most once.
func (s *Server) Drain(ctx context.Context) {
	s.mu.Lock()
	drained, idle := make(chan struct{}), len(s.conns) == 0
	s.drained = drained
	for c := range s.conns {
		c.cancel()
		if socket, ok := c.raw.(*net.TCPConn); ok {
			_ = socket.CloseRead() // It fails only if the socket is closed.
		}
	}
	s.mu.Unlock()
	if !idle {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}
}

// Connections counts those that are open.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

func (s *Server) admit(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cutOff || s.drained != nil {
		return false
	}
	s.conns[c] = struct{}{}
	if s.cfg.Topology.Security != nil {
		s.door.enter(c)
	}
	return true
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.door.leave(c)
	if delete(s.conns, c); s.drained != nil && len(s.conns) == 0 {
		close(s.drained)
	}
}
