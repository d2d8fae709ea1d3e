package wan

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/trust"
)

// connection joins a client to a route's target.
type connection struct {
	route Route
	// caller is who to be to the target. It is nil unless the proxy has opened the client's TLS.
	caller *trust.Identity
	// up leads to the target, and down back to the client.
	up, down *pipe
	// abort resets both sockets at once.
	abort       context.CancelFunc
	established atomic.Bool
}

func (c *connection) mustReset() bool {
	return c.up.way.Load().current().Reset || c.down.way.Load().current().Reset
}

func (c *connection) dropped() bool {
	return c.up.way.Load().current().Drop || c.down.way.Load().current().Drop
}

// relay returns when the connection is over.
func (p *proxy) relay(ctx context.Context, route Route, accepted socket) {
	ctx, abort := context.WithCancel(ctx)
	plan := p.network.Load()
	carried := plan.carried[route.Target]
	c := &connection{route: route, up: newPipe(carried), down: newPipe(carried), abort: abort}
	var readers sync.WaitGroup
	defer p.forget(c)
	defer readers.Wait()
	defer abort()
	context.AfterFunc(ctx, func() { reset(accepted) })
	p.admit(c, route.From)

	client, requests := accepted, io.Reader(accepted)
	switch {
	case route.From != "":
	case plan.Members[route.To] == nil:
		requests = &peerReader{Reader: client, routes: plan.Routes, found: func(site string) { p.admit(c, site) }}
	default:
		opened, site, err := plan.answer(ctx, client, route.To)
		if err != nil {
			return
		}
		client, requests, c.caller = opened, opened, plan.Members[site]
		p.admit(c, site)
	}
	readers.Go(func() {
		c.up.fill(ctx, requests)
		// A dial that was given up leaves nothing behind to arrive late.
		if !c.established.Load() && c.dropped() {
			abort()
		}
	})

	target, err := c.handshake(ctx)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { reset(target) })
	c.established.Store(true)
	established := time.Now()
	readers.Go(func() { c.down.fill(ctx, target) })

	var writers sync.WaitGroup
	writers.Go(func() { c.deliver(ctx, c.up, c.down, target, established) })
	c.deliver(ctx, c.down, c.up, client, established)
	writers.Wait()
	if ctx.Err() == nil {
		// A plain close, unlike a reset, lets the kernel send what it still has.
		client.Close()
		target.Close()
	}
}

// handshake takes a round trip, and so hangs while either direction drops.
func (c *connection) handshake(ctx context.Context) (socket, error) {
	if c.route.From == "" {
		// The first request may say which site this is.
		if err := c.up.await(ctx); err != nil {
			return nil, err
		}
	}
	for _, p := range []*pipe{c.up, c.down} {
		if err := p.cross(ctx, time.Now()); err != nil {
			return nil, err
		}
	}
	target, err := c.caller.Dial(ctx, c.route.Target)
	if err != nil {
		return nil, err
	}
	return target.(socket), nil
}

// deliver passes on one direction's data, and then its close or reset.
func (c *connection) deliver(ctx context.Context, forth, back *pipe, receiver socket, established time.Time) {
	switch end, err := forth.drain(ctx, receiver, established); {
	case err != nil:
		// The receiver is gone, and the sender must not hear of it any faster than the way back allows.
		_ = back.cross(ctx, time.Now()) // it fails only if the connection is over anyway
	case errors.Is(end, io.EOF):
		_ = receiver.CloseWrite() // if the receiver is gone, the other pipe finds that
	default:
		c.abort()
	}
}

func reset(conn net.Conn) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	_ = conn.(*net.TCPConn).SetLinger(0) // it may be closed already
	conn.Close()
}
