// Package wan is a TCP proxy that plays the network between sites: it delays what crosses it, and on
// request throttles, resets or silently drops it.
//
// It fails as TCP does. A connection delivers a prefix of what was sent, in order, so a drop holds
// bytes back and never leaves a hole. It differs in two ways. A dial returns at once, and it is the
// first bytes that wait for the handshake, or meet the refusal. And a drop in one direction leaves
// the other flowing, where TCP would run out of acknowledgements.
package wan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/serve"
)

// maxConnections is many times what a deployment opens. More are reset.
const maxConnections = 2048

// pair is an ordered pair of sites.
type pair struct{ from, to string }

// Plan is what a proxy goes by. A later one changes neither the round trip nor who answers on the control routes.
type Plan struct {
	Config
	Keys
}

// network is a plan, and what is kept for its parts. It is replaced whole.
type network struct {
	Plan
	// directions has every pair of sites. A pair with "", the unknown site, is never impaired.
	directions map[pair]*direction
	// carried counts the bytes to and from each target.
	carried map[string]*atomic.Int64
}

type proxy struct {
	network atomic.Pointer[network]

	// mu makes a reset, and a connection's check for one, atomic.
	mu   sync.Mutex
	open map[*connection]struct{}
}

// Run serves until ctx ends, and then closes every connection and returns nil. It takes up the routes of
// later plans, and leaves open connections and impairments as they are.
func Run(ctx context.Context, first Plan, later <-chan Plan) error {
	if err := first.Check(); err != nil {
		return err
	}
	control, err := serve.Listen("the WAN's http address", first.HTTP)
	if err != nil {
		return err
	}
	defer control.Close()
	return newProxy(first).serve(ctx, control, map[Route]net.Listener{}, later)
}

func newProxy(plan Plan) *proxy {
	p := &proxy{open: map[*connection]struct{}{}}
	p.network.Store(network{directions: map[pair]*direction{}, carried: map[string]*atomic.Int64{}}.with(plan))
	return p
}

func (s network) with(plan Plan) *network {
	s.Plan, s.directions, s.carried = plan, maps.Clone(s.directions), maps.Clone(s.carried)
	for _, r := range s.Routes {
		s.carried[r.Target] = cmp.Or(s.carried[r.Target], new(atomic.Int64))
	}
	sites := append([]string{""}, s.Sites...)
	for _, from := range sites {
		for _, to := range sites {
			s.directions[pair{from, to}] = cmp.Or(s.directions[pair{from, to}], newDirection(s.RTT/2))
		}
	}
	return &s
}

// serve opens a listener for each route that has none.
func (p *proxy) serve(ctx context.Context, control net.Listener, listeners map[Route]net.Listener, later <-chan Plan) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return serve.HTTP(ctx, control, p.network.Load().Self, p.controlRoutes()) })
	accept := func(r Route, ln net.Listener) {
		context.AfterFunc(ctx, func() { ln.Close() })
		tasks.Go(func() error {
			for {
				client, err := ln.Accept()
				if errors.Is(err, net.ErrClosed) {
					return nil
				} else if err != nil {
					return fmt.Errorf("accept on %s: %w", ln.Addr(), err)
				}
				tasks.Go(func() error {
					p.relay(ctx, r, client.(*net.TCPConn))
					return nil
				})
			}
		})
	}
	for r, ln := range listeners {
		accept(r, ln)
	}
	tasks.Go(func() (err error) {
		for {
			routes := p.network.Load().Routes
			for r, ln := range listeners {
				if !slices.Contains(routes, r) {
					ln.Close()
					delete(listeners, r)
				}
			}
			for _, r := range routes {
				if listeners[r] != nil {
					continue
				}
				if listeners[r], err = serve.Listen("the WAN's route to "+r.Target, r.Listen); err != nil {
					return err
				}
				accept(r, listeners[r])
			}
			select {
			case plan := <-later:
				p.network.Store(p.network.Load().with(plan))
			case <-ctx.Done():
				return nil
			}
		}
	})
	return tasks.Wait()
}

// admit registers a connection as coming from a site, and aborts it if it may not be open. It is
// called again when an unknown site becomes known.
func (p *proxy) admit(c *connection, from string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.up.way.Store(p.network.Load().directions[pair{from, c.route.To}])
	c.down.way.Store(p.network.Load().directions[pair{c.route.To, from}])
	p.open[c] = struct{}{}
	if len(p.open) > maxConnections || c.mustReset() {
		c.abort()
	}
}

func (p *proxy) forget(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, c)
}

func (p *proxy) impair(from, to string, l Link) error {
	if sites := p.network.Load().Sites; from == to || !slices.Contains(sites, from) || !slices.Contains(sites, to) {
		return fmt.Errorf("no link leads from %q to %q; name two of %s", from, to, strings.Join(sites, ", "))
	}
	if err := l.check(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.network.Load().directions[pair{from, to}].set(l)
	for c := range p.open {
		if c.mustReset() {
			c.abort()
		}
	}
	return nil
}

func (p *proxy) heal() {
	for _, d := range p.network.Load().directions {
		d.set(Link{})
	}
}
