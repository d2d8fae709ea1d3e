package api

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/broker/internal/metrics"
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

// conn is one client's connection. Its reader runs the handlers and queues their replies, and its
// writer finishes and sends those in the same order.
type conn struct {
	server *Server
	socket net.Conn
	// host is the client's address, without the port.
	host string
	// raw is the socket beneath any TLS. It never changes, so any goroutine may close it.
	raw      net.Conn
	beneath  *beneathTLS
	place    place
	login    login
	throttle throttle
	tally    *metrics.Tally

	// ctx ends when the reader does, or sooner if the connection is closed. It ends every wait.
	ctx    context.Context
	cancel context.CancelFunc
	queue  chan pending
	// room counts the bytes of the unanswered requests.
	room *semaphore.Weighted
	// unwatch undoes the watch that closes the socket when the server stops.
	unwatch func() bool

	// expelled is why the broker closed the connection, if that was not the reader's doing.
	expelled atomic.Pointer[error]
	closed   atomic.Bool
	holding  holding
	in       atomic.Pointer[wire.Reader]
	// unanswered counts requests. active is when one was last answered, or came with none before it.
	// blocking is since when the writer has waited for anything but an ack, or 0. Both count from born.
	unanswered, active, blocking atomic.Int64
	born                         time.Time

	// These belong to the reader.
	holds         holds
	regionMissing bool
	fault         error

	// These belong to the writer. refusalDue keeps regionReturned until a fetch has partitions to refuse,
	// timer is for a reply's wait, and renewed is when the write deadline was set.
	refusalDue bool
	timer      *time.Timer
	renewed    time.Time
	// acks counts the batches that the answer at hand acknowledges.
	acks   int
	reader reader
}

// pending is a request that has been handled, but not answered.
type pending struct {
	frame   *wire.Frame
	reply   reply
	arrived time.Time
	// held is what it counts for in the server's memory.
	held int
}

func newConn(ctx context.Context, s *Server, socket net.Conn) *conn {
	c := &conn{server: s, socket: socket, raw: socket, room: semaphore.NewWeighted(maxPipelinedBytes), born: time.Now()}
	c.tally = s.cfg.Metrics.Tally()
	limitUnsent(socket)
	c.holding.answered = make(chan struct{}, 1)
	c.regionMissing = s.regionMissing()
	c.host, _, _ = net.SplitHostPort(socket.RemoteAddr().String()) // Empty will do: it is only shown.
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.unwatch = context.AfterFunc(ctx, c.abort)
	return c
}

// abort ends the reader, the writer and their waits.
func (c *conn) abort() {
	c.closed.Store(true)
	_ = c.raw.Close() // It fails only if it is closed already.
	c.cancel()
}

// expel is abort with a reason for the log.
func (c *conn) expel(reason error) {
	c.expelled.CompareAndSwap(nil, &reason)
	c.abort()
}

func (c *conn) age() int64 { return int64(time.Since(c.born)) }

// quiet is how long the connection has gone without an answer, or if it awaits none, without a request.
func (c *conn) quiet(now time.Time) time.Duration {
	return max(0, now.Sub(c.born)-time.Duration(c.active.Load()))
}

// complain logs why the connection ends, unless the client just left.
func (c *conn) complain(err error) {
	if reason := c.expelled.Load(); reason != nil {
		err = *reason
	} else if kindOf(err) == len(complaintKinds) {
		return
	}
	c.server.complaints.log(c.server.cfg.Logger, c, err)
}

func (c *conn) close() {
	c.unwatch()
	c.abort()
}

// hangUp is how a handler refuses what the protocol has no answer for. No later request is handled.
func (c *conn) hangUp(reason error) { c.fault = reason }

func (c *conn) serve() {
	defer c.close()
	if err := c.greet(); err != nil {
		c.complain(err)
		return
	}
	c.queue = make(chan pending, maxPipelinedRequests)
	written := make(chan struct{})
	go func() {
		defer close(written)
		c.write()
	}()

	c.complain(c.read())
	// The requests before the end still get the answers that need no wait.
	c.cancel()
	close(c.queue)
	defer time.AfterFunc(drainTimeout, c.abort).Stop()
	<-written
	if secured, ok := c.socket.(*tls.Conn); ok {
		_ = secured.CloseWrite() // Some clients take an end without TLS's farewell for an attack.
	}
}

func (c *conn) read() error {
	in := wire.NewReader(c.socket, c.server.budget)
	c.in.Store(in)
	for c.fault == nil {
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
		p := pending{frame: frame, arrived: arrived}
		p.reply, p.held = c.handle(frame, arrived)
		if frame.Handled(); frame.Key != kmsg.Produce.Int16() {
			frame.Uncharge() // It may wait for minutes, and is counted as held.
		}
		if c.countHolds(); p.reply != nil {
			c.queue <- p
		} else {
			c.release(p)
		}
		if err := c.awaitQuota(); err != nil {
			return err
		}
		if err := c.awaitShare(); err != nil {
			return err
		}
	}
	return c.fault
}

func (c *conn) next(in *wire.Reader) (*wire.Frame, error) {
	if c.login.bare {
		return in.NextToken()
	}
	in.Stranger = c.login.principal == ""
	return in.Next(c.ctx)
}

func (c *conn) handle(frame *wire.Frame, arrived time.Time) (_ reply, held int) {
	if c.login.bare {
		return c.handleBare(frame), 0
	}
	s := c.server
	i := slices.IndexFunc(s.routes, func(r route) bool {
		return r.key == frame.Key && r.minVersion <= frame.Version && frame.Version <= r.maxVersion
	})
	if i < 0 {
		if frame.Key == kmsg.ApiVersions.Int16() {
			frame.Version = 0 // The one version of the answer that every client can read.
			c.hold(requestBytes)
			return s.refuseAPIVersions(), requestBytes
		}
		c.hangUp(fmt.Errorf("%w: version %d of %s (key %d) is not supported",
			wire.ErrProtocol, frame.Version, kmsg.NameForKey(frame.Key), frame.Key))
		return nil, held
	}
	if err := c.login.admit(frame.Key); err != nil {
		c.hangUp(err)
		return nil, held
	}
	req, clientID, held, err := c.decode(frame)
	if err != nil {
		c.hangUp(err)
		return nil, held
	}
	answer := s.metered(c.ctx, s.routes[i], &call{conn: c, frame: frame, clientID: clientID, arrived: arrived, caller: c.login.caller}, req, frame.Size)
	if answer == nil {
		c.tally.Unanswered(frame.Key)
	}
	return answer, held
}

// write runs every reply, even after a failure, so that each can free what it holds.
func (c *conn) write() {
	c.timer = time.NewTimer(maxWait)
	c.timer.Stop()
	for p := range c.queue {
		if p.frame.Key != kmsg.Produce.Int16() {
			c.blocking.Store(c.age())
		}
		if !describesAtLength(p.frame.Key) || c.takeTurn() {
			if err := c.send(p.frame.Header, p.reply(), p.arrived); err != nil {
				c.abort()
			}
		}
		c.endTurn()
		c.blocking.Store(0)
		p.held, c.holding.answer = p.held+c.holding.answer, 0
		c.release(p)
	}
}

func (c *conn) send(h wire.Header, resp kmsg.Response, arrived time.Time) error {
	resp.SetVersion(h.Version)
	var answer wire.Answer
	counted := resp
	switch resp := resp.(type) {
	case *fetchResponse:
		defer resp.close()
		answer = wire.EncodeFetch(h.CorrelationID, &resp.FetchResponse, resp.records)
		c.countFetched(resp)
		resp.sources = nil // They would be held for as long as the client takes to read.
		counted = &resp.FetchResponse
	case *bareAnswer:
		answer = wire.EncodeToken(resp.token)
		counted = nil // It answers no request.
	default:
		answer = wire.Encode(h.CorrelationID, resp)
	}
	c.holdForAnswer(answer.Memory(c.socket))
	c.endTurn()
	now := time.Now()
	if counted != nil {
		c.tally.Answered(counted, now.Sub(arrived), c.acks)
	}
	c.acks = 0
	c.blocking.Store(int64(now.Sub(c.born)))
	if now.Sub(c.renewed) > time.Second {
		c.renewed = now
		if err := c.socket.SetWriteDeadline(now.Add(writeTimeout)); err != nil {
			return err
		}
	}
	return answer.Send(c.socket)
}

func (c *conn) release(p pending) {
	c.active.Store(c.age())
	c.hold(-p.held)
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
