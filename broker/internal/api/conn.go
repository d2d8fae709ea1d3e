package api

import (
	"context"
	"fmt"
	"net"
	"slices"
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
	// unanswered counts requests, and active is when one was last answered, as the time since born.
	unanswered, active atomic.Int64
	born               time.Time

	// These belong to the reader.
	holds         holds
	regionMissing bool
	fault         error

	// These belong to the writer. refusalDue keeps regionReturned until a fetch has partitions to refuse,
	// timer is for a reply's wait, and renewed is when the write deadline was set.
	refusalDue bool
	timer      *time.Timer
	renewed    time.Time
}

// pending is a request that has been handled, but not answered.
type pending struct {
	frame *wire.Frame
	reply reply
}

func newConn(ctx context.Context, s *Server, socket net.Conn) *conn {
	c := &conn{server: s, socket: socket, raw: socket, room: semaphore.NewWeighted(maxPipelinedBytes), born: time.Now()}
	c.regionMissing = s.regionMissing()
	c.host, _, _ = net.SplitHostPort(socket.RemoteAddr().String()) // Empty will do: it is only shown.
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.unwatch = context.AfterFunc(ctx, c.abort)
	return c
}

// abort ends the reader, the writer and their waits.
func (c *conn) abort() {
	_ = c.raw.Close() // It fails only if it is closed already.
	c.cancel()
}

// expel is abort with a reason for the log.
func (c *conn) expel(reason error) {
	c.expelled.CompareAndSwap(nil, &reason)
	c.abort()
}

// idle is how long the connection has had no request to answer.
func (c *conn) idle(now time.Time) time.Duration {
	if c.unanswered.Load() > 0 {
		return 0
	}
	return now.Sub(c.born) - time.Duration(c.active.Load())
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
}

func (c *conn) read() error {
	in := wire.NewReader(c.socket, c.server.budget)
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
		c.unanswered.Add(1)
		reply := c.handle(frame, arrived)
		if frame.Handled(); reply != nil {
			c.queue <- pending{frame, reply}
		} else {
			c.release(frame)
		}
		if err := c.awaitQuota(); err != nil {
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

func (c *conn) handle(frame *wire.Frame, arrived time.Time) reply {
	if c.login.bare {
		return c.handleBare(frame)
	}
	s := c.server
	i := slices.IndexFunc(s.routes, func(r route) bool {
		return r.key == frame.Key && r.minVersion <= frame.Version && frame.Version <= r.maxVersion
	})
	if i < 0 {
		if frame.Key == kmsg.ApiVersions.Int16() {
			frame.Version = 0 // The one version of the answer that every client can read.
			return s.refuseAPIVersions()
		}
		c.hangUp(fmt.Errorf("%w: version %d of %s (key %d) is not supported",
			wire.ErrProtocol, frame.Version, kmsg.NameForKey(frame.Key), frame.Key))
		return nil
	}
	if err := c.login.admit(frame.Key); err != nil {
		c.hangUp(err)
		return nil
	}
	req, clientID, err := frame.Decode()
	if err != nil {
		c.hangUp(err)
		return nil
	}
	return s.metered(c.ctx, s.routes[i], &call{conn: c, frame: frame, clientID: clientID, arrived: arrived, caller: c.login.caller}, req, frame.Size)
}

// write runs every reply, even after a failure, so that each can free what it holds.
func (c *conn) write() {
	c.timer = time.NewTimer(maxWait)
	c.timer.Stop()
	for p := range c.queue {
		if err := c.send(p.frame.Header, p.reply()); err != nil {
			c.abort()
		}
		c.release(p.frame)
	}
}

func (c *conn) send(h wire.Header, resp kmsg.Response) error {
	resp.SetVersion(h.Version)
	fetched, isFetch := resp.(*fetchResponse)
	if isFetch {
		defer fetched.close()
	}
	if time.Since(c.renewed) > time.Second {
		c.renewed = time.Now()
		if err := c.socket.SetWriteDeadline(c.renewed.Add(writeTimeout)); err != nil {
			return err
		}
	}
	if isFetch {
		return wire.WriteFetch(c.socket, h.CorrelationID, &fetched.FetchResponse, fetched.records)
	}
	if bare, ok := resp.(*bareAnswer); ok {
		return wire.WriteToken(c.socket, bare.token)
	}
	return wire.WriteResponse(c.socket, h.CorrelationID, resp)
}

func (c *conn) release(frame *wire.Frame) {
	c.active.Store(int64(time.Since(c.born)))
	c.unanswered.Add(-1)
	c.room.Release(weight(frame))
	frame.Release()
}

// weight lets a request that is larger than the connection's limit pass, alone.
func weight(frame *wire.Frame) int64 { return int64(min(frame.Size, maxPipelinedBytes)) }
