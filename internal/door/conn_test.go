package door

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/wire"
)

// pipes is a listener in memory, so that a test can wait until the server has done all that it can.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.conns:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{} }

// stalling is a server whose Produce replies wait for proceed.
type stalling struct {
	*Server
	ln                *pipes
	proceed           chan struct{}
	handled, finished atomic.Int64
	stop              func()
}

type stalled struct {
	*stalling
	conn *Conn
}

func (s stalled) Handle(ctx context.Context, _ Request) Reply {
	s.handled.Add(1)
	return func() kmsg.Response {
		select {
		case <-s.proceed:
		case <-ctx.Done():
		}
		s.finished.Add(1)
		return new(kmsg.ProduceResponse)
	}
}

func (s stalled) Answer(id int32, resp kmsg.Response, _ time.Time) error {
	return s.conn.Send(wire.Encode(id, resp))
}

func (stalled) Pace() error { return nil }
func (stalled) Close()      {}

func startStalling(t *testing.T) *stalling {
	s := &stalling{
		ln:      &pipes{conns: make(chan net.Conn), closed: make(chan struct{})},
		proceed: make(chan struct{}),
	}
	s.Server = New(Config{Open: func(c *Conn) Session { return stalled{s, c} }, KeepsRecords: true, Logger: slog.New(slog.DiscardHandler)})
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- s.Serve(ctx, s.ln) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(s.stop)
	return s
}

// dial connects and sends n requests, each with so many bytes of records.
func (s *stalling) dial(n, size int) net.Conn {
	client, server := net.Pipe()
	s.ln.conns <- server
	req := &kmsg.ProduceRequest{Version: 3, Topics: []kmsg.ProduceRequestTopic{
		{Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, size)}}},
	}}
	go func() {
		for i := range int32(n) {
			if _, err := client.Write(new(kmsg.RequestFormatter).AppendRequest(nil, req, i)); err != nil {
				return
			}
		}
	}()
	synctest.Wait()
	return client
}

func TestReadAheadIsBoundedAndAnswersKeepTheirOrder(t *testing.T) {
	for name, c := range map[string]struct{ requests, size, ahead int }{
		// The writer and the reader each hold one request besides those in the queue.
		"requests": {2 * maxPipelinedRequests, 10, maxPipelinedRequests + 2},
		"bytes":    {6, maxPipelinedBytes/4 - 100, 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startStalling(t)
				client := s.dial(c.requests, c.size)
				if n := s.handled.Load(); n != int64(c.ahead) {
					t.Errorf("%d requests were handled before the first answer, want %d", n, c.ahead)
				}
				close(s.proceed)
				for i := range uint32(c.requests) {
					var answer [16]byte
					if _, err := io.ReadFull(client, answer[:]); err != nil || binary.BigEndian.Uint32(answer[4:]) != i {
						t.Fatalf("answer %d is %x, %v", i, answer, err)
					}
				}
			})
		})
	}
}

func TestTheEndOfAConnectionEndsItsWaits(t *testing.T) {
	for name, end := range map[string]func(*stalling, net.Conn){
		"the client leaves": func(_ *stalling, client net.Conn) { _ = client.Close() },
		"cut off":           func(s *stalling, _ net.Conn) { s.SetCutOff(true) },
		"the server stops":  func(s *stalling, _ net.Conn) { s.stop() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startStalling(t)
				end(s, s.dial(3, 10))
				synctest.Wait()
				s.mu.Lock()
				defer s.mu.Unlock()
				if n := s.finished.Load(); n != 3 || len(s.conns) != 0 {
					t.Errorf("%d of 3 replies finished, and %d connections are left", n, len(s.conns))
				}
			})
		})
	}
}

func TestCutOffRefusesClientsUntilItIsLifted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startStalling(t)
		close(s.proceed)
		for _, cutOff := range []bool{true, false} {
			s.SetCutOff(cutOff)
			if _, err := s.dial(1, 10).Read(make([]byte, 1)); (err != nil) != cutOff {
				t.Errorf("with cut-off %t, a read gives %v", cutOff, err)
			}
		}
	})
}
