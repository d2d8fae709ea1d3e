// Package wan is a TCP proxy that plays the network between sites: it delays what crosses it, and on
// request throttles, resets or silently drops it.
//
// It fails as TCP does. A connection delivers a prefix of what was sent, in order, so a drop holds
// bytes back and never leaves a hole. It differs in two ways. A dial returns at once, and it is the
// first bytes that wait for the handshake, or meet the refusal. And a drop in one direction leaves
// the other flowing, where TCP would run out of acknowledgements.
package wan

import (
	"context"
	"fmt"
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

type proxy struct {
	config Config
	keys   Keys
	// directions has every pair of sites. A pair with "", the unknown site, is never impaired.
	directions map[pair]*direction
	// carried counts the bytes to and from each target.
	carried map[string]*atomic.Int64

	// mu makes a reset, and a connection's check for one, atomic.
	mu   sync.Mutex
	open map[*connection]struct{}
}

// Run serves until ctx ends, and then closes every connection and returns nil.
func Run(ctx context.Context, c Config, keys Keys) error {
	if err := c.Check(); err != nil {
		return err
	}
	control, err := serve.Listen("the WAN's http address", c.HTTP)
	if err != nil {
		return err
	}
	defer control.Close()
	listeners := make([]net.Listener, len(c.Routes))
	for i, r := range c.Routes {
		if listeners[i], err = serve.Listen("the WAN's route to "+r.Target, r.Listen); err != nil {
			return err
		}
		defer listeners[i].Close()
	}
	return newProxy(c, keys).serve(ctx, control, listeners)
}

func newProxy(c Config, keys Keys) *proxy {
	p := &proxy{config: c, keys: keys, directions: map[pair]*direction{}, carried: map[string]*atomic.Int64{}, open: map[*connection]struct{}{}}
	for _, r := range c.Routes {
		p.carried[r.Target] = new(atomic.Int64)
	}
	sites := append([]string{""}, c.Sites...)
	for _, from := range sites {
		for _, to := range sites {
			p.directions[pair{from, to}] = newDirection(c.RTT / 2)
		}
	}
	return p
}

// serve takes a listener for each route.
func (p *proxy) serve(ctx context.Context, control net.Listener, listeners []net.Listener) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return serve.HTTP(ctx, control, p.keys.Self, p.controlRoutes()) })
	for i, ln := range listeners {
		context.AfterFunc(ctx, func() { ln.Close() })
		tasks.Go(func() error {
			for {
				client, err := ln.Accept()
				if err != nil {
					if ctx.Err() != nil {
						return nil
					}
					return fmt.Errorf("accept on %s: %w", ln.Addr(), err)
				}
				tasks.Go(func() error {
					p.relay(ctx, p.config.Routes[i], client.(*net.TCPConn))
					return nil
				})
			}
		})
	}
	return tasks.Wait()
}

// admit registers a connection as coming from a site, and aborts it if it may not be open. It is
// called again when an unknown site becomes known.
func (p *proxy) admit(c *connection, from string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.up.way.Store(p.directions[pair{from, c.route.To}])
	c.down.way.Store(p.directions[pair{c.route.To, from}])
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
	if sites := p.config.Sites; from == to || !slices.Contains(sites, from) || !slices.Contains(sites, to) {
		return fmt.Errorf("no link leads from %q to %q; name two of %s", from, to, strings.Join(sites, ", "))
	}
	if err := l.check(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.directions[pair{from, to}].set(l)
	for c := range p.open {
		if c.mustReset() {
			c.abort()
		}
	}
	return nil
}

func (p *proxy) heal() {
	for _, d := range p.directions {
		d.set(Link{})
	}
}
