package link

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
)

const (
	// HeartbeatEvery is how often each end speaks, whether or not it has anything to say.
	HeartbeatEvery = time.Second
	// SilentLimit is how long a link may carry no byte before it counts as broken.
	SilentLimit = 3 * time.Second

	// maxFrame fits the largest batch that a topic may be set to take.
	maxFrame = 17 << 20
	maxHello = 4 << 10

	bufferSize = 32 << 10
	// keptFrame is the largest frame buffer that a link keeps while it is idle.
	keptFrame = 64 << 10
)

// NextBeat is the time until the next heartbeat. All of a host's links beat together, which costs
// an idle process one wake-up instead of one a link.
func NextBeat() time.Duration {
	now := time.Now()
	return now.Truncate(HeartbeatEvery).Add(HeartbeatEvery).Sub(now)
}

// Conn is an open link. One goroutine may receive while another sends.
type Conn struct {
	// Peer is what the other end said of itself.
	Peer Hello

	socket net.Conn
	in     *bufio.Reader
	frame  []byte
	// busy is set if a frame has needed more than keptFrame since the last heartbeat.
	busy   bool
	out    *bufio.Writer
	fields []byte
}

func newConn(socket net.Conn) *Conn {
	return &Conn{
		socket: socket,
		in:     bufio.NewReaderSize(&impatient{Conn: socket}, bufferSize),
		out:    bufio.NewWriterSize(socket, bufferSize),
	}
}

// impatient limits silence rather than a frame's time, so that a slow link is not a broken one.
type impatient struct {
	net.Conn
	renewed time.Time
}

// renewEvery spares a busy link a change of timers at each read.
const renewEvery = 10 * time.Millisecond

func (c *impatient) Read(p []byte) (int, error) {
	if time.Since(c.renewed) > renewEvery {
		c.renewed = time.Now()
		if err := c.SetReadDeadline(c.renewed.Add(SilentLimit)); err != nil {
			return 0, err
		}
	}
	return c.Conn.Read(p)
}

// Close ends the link, and any call that is blocked on it.
func (c *Conn) Close() { trust.Cut(c.socket) }

// Receive returns the next message, whose Data is valid until the next call.
func (c *Conn) Receive() (Message, error) { return c.receive(maxFrame) }

func (c *Conn) receive(limit uint32) (Message, error) {
	prefix, err := c.in.Peek(4)
	if err != nil {
		return Message{}, err
	}
	size := binary.BigEndian.Uint32(prefix)
	if size > limit {
		return Message{}, fmt.Errorf("%w: %d bytes, and the limit is %d", errMalformed, size, limit)
	}
	whole := 4 + int(size)
	if whole > cap(c.frame) {
		c.frame = make([]byte, whole+whole/8) // The next may be a little larger.
	}
	frame := c.frame[:whole]
	if _, err := io.ReadFull(c.in, frame); err != nil {
		return Message{}, err
	}
	m, err := parse(frame[4:])
	if m.Kind == Heartbeat && !c.busy && cap(c.frame) > keptFrame {
		c.frame = nil
	}
	c.busy = m.Kind != Heartbeat && (c.busy || whole > keptFrame)
	return m, err
}

// Send buffers a message until Flush.
func (c *Conn) Send(m Message) error {
	if err := c.sendFields(&m, len(m.Data)); err != nil {
		return err
	}
	_, err := c.out.Write(m.Data)
	return err
}

// Payload is a message's Data that is still in a file.
type Payload interface {
	Len() int
	io.WriterTo
}

// SendFrom is Send with a payload for Data. A large one goes straight to the socket, by sendfile.
func (c *Conn) SendFrom(m Message, payload Payload) error {
	if err := c.sendFields(&m, payload.Len()); err != nil {
		return err
	}
	var to io.Writer = c.out
	if payload.Len() >= bufferSize {
		if err := c.out.Flush(); err != nil {
			return err
		}
		to = c.socket
	}
	_, err := payload.WriteTo(to)
	return err
}

func (c *Conn) sendFields(m *Message, dataSize int) error {
	c.fields = m.appendFields(append(c.fields[:0], 0, 0, 0, 0))
	binary.BigEndian.PutUint32(c.fields, uint32(len(c.fields)-4+dataSize))
	_, err := c.out.Write(c.fields)
	return err
}

// Flush writes what is buffered. It has no deadline: a dead peer is found by the receiver, which
// then closes the link.
func (c *Conn) Flush() error { return c.out.Flush() }

// Tell sends one small message at once, for an end that receives nothing and so needs a deadline.
func (c *Conn) Tell(m Message) error {
	if err := c.socket.SetWriteDeadline(time.Now().Add(SilentLimit)); err != nil {
		return err
	}
	if err := c.Send(m); err != nil {
		return err
	}
	if err := c.Flush(); err != nil {
		return err
	}
	return c.socket.SetWriteDeadline(time.Time{})
}

// Beat answers a probe: it sends heartbeats until the link breaks, ctx ends, or all is not well.
func (c *Conn) Beat(ctx context.Context, well func() bool, revision func() stream.Revision) {
	for ctx.Err() == nil && well() && c.Tell(Message{Kind: Heartbeat, Revision: revision()}) == nil {
		select {
		case <-time.After(NextBeat()):
		case <-ctx.Done():
		}
	}
}

// Relay passes all that arrives on c to another link, unchanged, until either fails. It tells passed of each write.
func (c *Conn) Relay(to *Conn, passed func(bytes int)) error {
	buffer := make([]byte, 4*bufferSize)
	for {
		n, err := c.in.Read(buffer)
		if err != nil {
			return err
		}
		if _, err := to.socket.Write(buffer[:n]); err != nil {
			return err
		}
		passed(n)
	}
}
