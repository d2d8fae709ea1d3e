package door

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/internal/wire"
)

const (
	// A connection is not read while this many of its requests, or bytes of them, await answers.
	maxPipelinedRequests = 256
	maxPipelinedBytes    = 32 << 20
	// writeTimeout is how long a client may take to read one response. It is long because a consumer
	// that is busy with its records leaves its socket unread.
	writeTimeout = 10 * time.Minute
	// drainTimeout replaces writeTimeout once no more requests will be read.
	drainTimeout = time.Second
)

// Conn is one client's connection. Its reader runs the handlers and queues their replies, and its
// writer finishes and sends those in the same order.
type Conn struct {
	server *Server
	socket net.Conn
	// host is the client's address, without the port.
	host string
	// raw is the socket beneath any TLS. It never changes, so any goroutine may close it.
	raw     net.Conn
	beneath *beneathTLS
	place   place
	login   login
	session Session

	// ctx ends when the reader does, or sooner if the connection is closed. It ends every wait.
	ctx    context.Context
	cancel context.CancelFunc
	queue  chan *pending
	// room counts the bytes of the unanswered requests.
	room *semaphore.Weighted
	// unwatch undoes the watch that closes the socket when the server stops.
	unwatch func() bool

	// expelled is why the server closed the connection, if that was not the reader's doing.
	expelled atomic.Pointer[error]
	closed   atomic.Bool
	// draining is set once the server takes no more requests, and lingers if it has time to spare.
	draining, lingers atomic.Bool
	holding           holding
	in                atomic.Pointer[wire.Reader]
	// unanswered counts requests. active is when one was last answered, or came with none before it.
	// blocking is since when the writer has waited for anything but an ack, or 0. Both count from born.
	unanswered, active, blocking atomic.Int64
	born                         time.Time

	// fault belongs to the reader.
	fault error
	// renewed belongs to the writer. It is when the write deadline was set.
	renewed time.Time
}

// pending is a request that has been handled, but not answered.
type pending struct {
	frame   *wire.Frame
	reply   Reply
	arrived time.Time
	// held is what it counts for in the server's memory.
	held int
}

func newConn(ctx context.Context, s *Server, socket net.Conn) *Conn {
	c := &Conn{server: s, socket: socket, raw: socket, room: semaphore.NewWeighted(maxPipelinedBytes), born: time.Now()}
	limitUnsent(socket)
	c.holding.answered = make(chan struct{}, 1)
	c.host, _, _ = net.SplitHostPort(socket.RemoteAddr().String()) // Empty will do: it is only shown.
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.unwatch = context.AfterFunc(ctx, c.abort)
	return c
}

// abort ends the reader, the writer and their waits.
func (c *Conn) abort() {
	c.closed.Store(true)
	_ = c.raw.Close() // It fails only if it is closed already.
	c.cancel()
}

// Expel closes the connection at once, with a reason for the log. Any goroutine may call it.
func (c *Conn) Expel(reason error) {
	c.expelled.CompareAndSwap(nil, &reason)
	c.abort()
}

// drain ends the reader now, and the waits after grace.
func (c *Conn) drain(grace time.Duration) {
	c.lingers.Store(grace > 0)
	c.draining.Store(true)
	if in := c.in.Load(); in != nil {
		in.Stop()
	} else if c.server.cfg.Identity != nil {
		c.abort() // It has not come past TLS's handshake.
	}
	time.AfterFunc(grace, c.cancel)
	time.AfterFunc(grace+drainTimeout, c.abort) // The reader may be halfway through a request.
}

// linger lets the last answers arrive. To close a socket that has unread requests resets it, which
// drops what is still on its way.
func (c *Conn) linger() {
	if tcp, ok := c.raw.(*net.TCPConn); ok && tcp.CloseWrite() == nil && tcp.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.Copy(io.Discard, tcp) // It ends when the client closes, or with abort.
	}
}

func (c *Conn) age() int64 { return int64(time.Since(c.born)) }

// quiet is how long the connection has gone without an answer, or if it awaits none, without a request.
func (c *Conn) quiet(now time.Time) time.Duration {
	return max(0, now.Sub(c.born)-time.Duration(c.active.Load()))
}

// complain logs why the connection ends, unless the client just left.
func (c *Conn) complain(err error) {
	if reason := c.expelled.Load(); reason != nil {
		err = *reason
	} else if cs := c.server.complaints; cs.kindOf(err) == len(cs.kinds) || c.draining.Load() {
		return
	}
	c.server.complaints.log(c.server.cfg.Logger, c, err)
}

func (c *Conn) close() {
	c.unwatch()
	c.abort()
}

// Closed reports whether nobody is left to read an answer.
func (c *Conn) Closed() bool { return c.closed.Load() }

// Context ends with the connection, or when its waits are to end.
func (c *Conn) Context() context.Context { return c.ctx }

// Host is the client's address, without the port.
func (c *Conn) Host() string { return c.host }

// HangUp is how a handler refuses what the protocol has no answer for. No later request is handled.
func (c *Conn) HangUp(reason error) { c.fault = reason }

func (c *Conn) serve() {
	defer c.server.memory.forget(c)
	defer c.server.forget(c)
	defer c.close()
	if err := c.greet(); err != nil {
		c.complain(err)
		return
	}
	c.session = c.server.cfg.Open(c)
	defer c.session.Close()
	c.queue = make(chan *pending, maxPipelinedRequests)
	written := make(chan struct{})
	go func() {
		defer close(written)
		c.write()
	}()

	c.complain(c.read())
	close(c.queue)
	if c.draining.Load() {
		select {
		case <-written:
		case <-c.ctx.Done():
		}
	}
	// The requests before the end still get the answers that need no wait.
	c.cancel()
	defer time.AfterFunc(drainTimeout, c.abort).Stop()
	<-written
	if secured, ok := c.socket.(*tls.Conn); ok {
		_ = secured.CloseWrite() // Some clients take an end without TLS's farewell for an attack.
	}
	if c.lingers.Load() && c.quiet(time.Now()) < drainTimeout {
		c.linger()
	}
}

func (c *Conn) read() error {
	in := wire.NewReader(c.socket, c.server.budget)
	c.in.Store(in)
	for c.fault == nil && !c.draining.Load() {
		frame, err := c.next(in)
		if err != nil {
			return err
		}
		arrived := time.Now()
		// This fails once the connection is closed, so requests that were buffered by then are dropped.
		if err := c.room.Acquire(c.ctx, weight(frame)); err != nil {
			frame.Release()
			return err
		}
		if c.unanswered.Add(1) == 1 {
			c.active.Store(c.age())
		}
		p := &pending{frame: frame, arrived: arrived}
		p.reply, p.held = c.handle(frame, arrived)
		if frame.Key != kmsg.Produce.Int16() {
			frame.Uncharge() // It may wait for minutes, and is counted as held.
		}
		if p.reply != nil {
			c.queue <- p
		} else {
			c.release(p)
		}
		if c.fault != nil {
			break
		}
		if err := c.session.Pace(); err != nil {
			return err
		}
		if err := c.awaitShare(); err != nil {
			return err
		}
	}
	return c.fault
}

func (c *Conn) next(in *wire.Reader) (*wire.Frame, error) {
	if c.login.bare {
		return in.NextToken()
	}
	in.Stranger = c.login.principal == ""
	return in.Next(c.ctx)
}

func (c *Conn) handle(frame *wire.Frame, arrived time.Time) (_ Reply, held int) {
	if c.login.bare {
		return c.handleBare(frame), 0
	}
	if !serves(frame.Key, frame.Version) {
		if frame.Key == kmsg.ApiVersions.Int16() {
			frame.Version = 0 // The one version of the answer that every client can read.
			c.Hold(requestBytes)
			return refuseAPIVersions(), requestBytes
		}
		c.HangUp(fmt.Errorf("%w: version %d of %s (key %d) is not supported",
			wire.ErrProtocol, frame.Version, kmsg.NameForKey(frame.Key), frame.Key))
		return nil, held
	}
	if err := c.login.admit(frame.Key); err != nil {
		c.HangUp(err)
		return nil, held
	}
	req, clientID, held, err := c.decode(frame)
	if err != nil {
		c.HangUp(err)
		return nil, held
	}
	switch req := req.(type) {
	case *kmsg.ApiVersionsRequest:
		return Ready(apiVersions()), held
	case *kmsg.SASLHandshakeRequest:
		return c.handleSASLHandshake(req), held
	case *kmsg.SASLAuthenticateRequest:
		return c.handleSASLAuthenticate(req), held
	}
	return c.session.Handle(c.ctx, Request{
		Body: req, Frame: frame, ClientID: clientID, Arrived: arrived, Principal: c.login.principal, Role: c.login.role,
	}), held
}

// write runs every reply, even after a failure, so that each can free what it holds.
func (c *Conn) write() {
	for p := range c.queue {
		if p.frame.Key != kmsg.Produce.Int16() {
			c.blocking.Store(c.age())
		}
		if err := c.answer(p); err != nil {
			c.abort()
		}
		c.endTurn()
		c.blocking.Store(0)
		p.held, c.holding.answer = p.held+c.holding.answer, 0
		c.release(p)
	}
}

func (c *Conn) answer(p *pending) error {
	resp := p.reply()
	p.reply = nil // What it refers to would be held for as long as the client takes to read.
	p.frame.Handled()
	switch resp := resp.(type) {
	case nil:
		return errClosed
	case *bareAnswer:
		return c.Send(wire.EncodeToken(resp.token))
	}
	resp.SetVersion(p.frame.Version)
	return c.session.Answer(p.frame.CorrelationID, resp, p.arrived)
}

// Send is for [Session.Answer]. It counts the answer's memory, and returns once the socket has it all.
func (c *Conn) Send(answer wire.Answer) error {
	c.HoldForAnswer(answer.Memory(c.socket))
	c.endTurn()
	now := time.Now()
	c.blocking.Store(int64(now.Sub(c.born)))
	if now.Sub(c.renewed) > time.Second {
		c.renewed = now
		if err := c.socket.SetWriteDeadline(now.Add(writeTimeout)); err != nil {
			return err
		}
	}
	return answer.Send(c.socket)
}

func (c *Conn) release(p *pending) {
	c.active.Store(c.age())
	c.Hold(-p.held)
	c.unanswered.Add(-1)
	c.room.Release(weight(p.frame))
	p.frame.Release()
	select {
	case c.holding.answered <- struct{}{}:
	default:
	}
}

// weight lets a request that is larger than the connection's limit pass, alone.
func weight(frame *wire.Frame) int64 { return int64(min(frame.Size, maxPipelinedBytes)) }
