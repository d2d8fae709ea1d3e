package forward

// A link of the role link.Streams carries yamux. Only the gateway opens streams, and each is
//
//	length (uint16) | Caller, as JSON | a Kafka connection that has been authenticated

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/trust"
)

const (
	// StreamWindow is how much a new stream's writer may be ahead of its reader.
	StreamWindow = 256 << 10
	// maxStreams is the most that one link carries at once. A broker counts each as a connection too.
	maxStreams = 10_000
	// stuckLimit is a last resort: a silent peer is found by the link, much sooner.
	stuckLimit = 30 * time.Second
)

func streamsConfig(maxWindow, incoming uint32) *yamux.Config {
	c := yamux.DefaultConfig()
	c.KeepAliveInterval, c.ConnectionWriteTimeout = link.HeartbeatEvery, stuckLimit
	c.AcceptBacklog, c.MaxIncomingStreams = maxStreams, incoming
	c.InitialStreamWindowSize, c.MaxStreamWindowSize = StreamWindow, maxWindow
	c.ReadBufSize, c.LogOutput = 0, io.Discard // The link has a buffer, and every failure is returned.
	return c
}

// Streams is a gateway's end of a link.
type Streams struct{ session *yamux.Session }

// NewStreams takes over a link, and returns once the broker has shown that it serves it.
func NewStreams(conn *link.Conn) (*Streams, error) {
	session, err := yamux.Client(conn.Bare(), streamsConfig(maxStreamWindow, 0), new(windows).open)
	if err != nil {
		conn.Close()
		return nil, err
	}
	if _, err := session.Ping(); err != nil {
		session.Close()
		return nil, err
	}
	return &Streams{session}, nil
}

// Broken is closed once the link is.
func (s *Streams) Broken() <-chan struct{} { return s.session.CloseChan() }

// Len counts the open streams.
func (s *Streams) Len() int { return s.session.NumStreams() }

// Close ends the link and its streams.
func (s *Streams) Close() { s.session.Close() }

// Open begins a stream, without a round trip. It waits only while the link is full, and at most until that breaks.
func (s *Streams) Open(as Caller) (io.ReadWriteCloser, error) {
	text, err := json.Marshal(as)
	if err != nil || len(text) > math.MaxUint16 {
		return nil, fmt.Errorf("the principal %.64q is too long to forward", as.Principal)
	}
	// With a context that ends, yamux would keep the stream that it had begun.
	opened, err := s.session.OpenStream(context.Background())
	if err != nil {
		return nil, err
	}
	if _, err := opened.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...)); err != nil {
		_ = opened.Reset()
		return nil, err
	}
	return outgoing{opened}, nil
}

type outgoing struct{ *yamux.Stream }

// Close drops whatever is unread at either end. It does not wait for room on the link.
func (o outgoing) Close() error {
	go func() { _ = o.Reset() }()
	return nil
}

// ServeStreams is a broker's end of a link. It calls serve for each stream, in a goroutine of its own, and closes the
// link once admits is false, so that the gateway turns elsewhere. It returns when all have ended.
func ServeStreams(conn *link.Conn, admits func() bool, serve func(Caller, net.Conn)) {
	if !admits() {
		return
	}
	session, err := yamux.Server(conn.Bare(), streamsConfig(StreamWindow, maxStreams), nil)
	if err != nil {
		return
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer session.Close()
	serving.Go(func() { closeOnceUseless(session, admits) })
	for {
		accepted, err := session.AcceptStream()
		if err != nil || !admits() {
			return
		}
		serving.Go(func() {
			socket := &incoming{Stream: accepted}
			defer socket.Close()
			if caller, err := readCaller(socket); err == nil {
				serve(caller, socket)
			}
		})
	}
}

// closeOnceUseless is for a gateway that opens no stream, as when its clients only produce.
func closeOnceUseless(session *yamux.Session, admits func() bool) {
	for admits() || session.NumStreams() > 0 {
		select {
		case <-time.After(link.NextBeat()):
		case <-session.CloseChan():
			return
		}
	}
	session.Close()
}

func readCaller(socket net.Conn) (c Caller, err error) {
	if err := socket.SetReadDeadline(time.Now().Add(stuckLimit)); err != nil {
		return c, err
	}
	var length [2]byte
	if _, err := io.ReadFull(socket, length[:]); err != nil {
		return c, err
	}
	text := make([]byte, binary.BigEndian.Uint16(length[:]))
	if _, err := io.ReadFull(socket, text); err != nil {
		return c, err
	}
	if err := json.Unmarshal(text, &c); err != nil {
		return c, err
	}
	if c.Principal == "" || c.Role > trust.Member {
		return c, errors.New("the stream names no caller")
	}
	return c, socket.SetReadDeadline(time.Time{})
}

// incoming makes a stream behave as a socket does.
type incoming struct {
	*yamux.Stream
	closing sync.Once
}

func (s *incoming) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	// A timeout that comes with bytes has cost the stream a part of its window, and so stays fatal.
	if n == 0 && errors.Is(err, yamux.ErrTimeout) {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

// Close leaves the gateway what was written, and ends its writes. It does not wait for room on the link.
func (s *incoming) Close() error {
	s.closing.Do(func() {
		go func() {
			_ = s.CloseWrite()
			_ = s.Reset()
		}()
	})
	return nil
}
