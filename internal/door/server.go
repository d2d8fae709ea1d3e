// Package door is what Kafka clients meet first, at a broker and at a gateway alike: TLS, SASL, ApiVersions,
// pipelining with ordered answers, and the limits on connections and memory. Every other request goes to
// a [Session].
//
// A connection has one reader, which handles its requests in order, and one writer, which waits for their
// replies in the same order. So a reply that waits delays later answers, but not later requests.
package door

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/sasl"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/wire"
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
	// Identity is nil without security.
	Identity *trust.Identity
	// View has the users.
	View func() decide.View
	// Open makes a connection's session, once TLS's handshake is done.
	Open func(*Conn) Session
	// KeepsRecords says that sessions need a Produce request's records until its reply.
	KeepsRecords bool
	// Complaints are the sessions' reasons for [Conn.HangUp] that are logged, besides wire.ErrProtocol.
	Complaints []error
	Logger     *slog.Logger
}

// Server keeps the connections of Kafka clients.
type Server struct {
	cfg        Config
	budget     *wire.Budget
	memory     *memory
	verifier   *sasl.Verifier
	complaints *complaints

	mu     sync.Mutex
	cutOff bool
	// drained is made by Drain, and closed when the last connection has.
	drained chan struct{}
	conns   map[*Conn]struct{}
	places  places
}

// New makes a server. It starts nothing.
func New(cfg Config) *Server {
	return &Server{
		cfg:        cfg,
		budget:     wire.NewBudget(maxInFlightBytes),
		memory:     newMemory(),
		verifier:   sasl.NewVerifier(cfg.View),
		complaints: newComplaints(cfg.Complaints),
		conns:      make(map[*Conn]struct{}),
		places:     places{byHost: make(map[string]*list.List)},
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
			if c := newConn(ctx, s, socket); s.admit(c) {
				wg.Go(c.serve)
			}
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

// ServeVouched serves a client that a gateway has authenticated, so with no TLS and no SASL. It returns
// once the connection has ended, and closes socket.
func (s *Server) ServeVouched(ctx context.Context, socket net.Conn, principal string, role trust.Role, host string) {
	c := newConn(ctx, s, socket)
	c.host, c.login = host, login{principal: principal, role: role, vouched: true}
	if s.admit(c) {
		c.serve()
	}
}

// SetCutOff says whether to turn clients away, by closing their connections, old and new. Clients
// prefer a connection that is open, so a server with stale metadata would otherwise trap them.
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

// Drain takes no more requests, and returns once those that it has taken are answered. Their waits end
// after grace. It is called at most once.
func (s *Server) Drain(ctx context.Context, grace time.Duration) {
	s.mu.Lock()
	drained, idle := make(chan struct{}), len(s.conns) == 0
	s.drained = drained
	for c := range s.conns {
		c.drain(grace)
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

// Held is the bytes that connections hold outside the budget.
func (s *Server) Held() int64 { return s.memory.held.Load() }

// Admits reports whether a new connection would be served.
func (s *Server) Admits() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.cutOff && s.drained == nil
}

// admit closes a connection that it refuses.
func (s *Server) admit(c *Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cutOff || s.drained != nil {
		c.close()
		return false
	}
	s.conns[c] = struct{}{}
	if s.cfg.Identity != nil && !c.login.vouched {
		s.places.enter(c)
	}
	return true
}

func (s *Server) forget(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.places.leave(c)
	if delete(s.conns, c); s.drained != nil && len(s.conns) == 0 {
		close(s.drained)
	}
}
