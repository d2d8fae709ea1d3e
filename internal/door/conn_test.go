package door

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/trust"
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
	// last is who sent the last request.
	last atomic.Pointer[string]
	stop func()
}

type stalled struct {
	*stalling
	conn *Conn
}

func (s stalled) Handle(ctx context.Context, req Request) Reply {
	s.last.Store(new(fmt.Sprint(req.Principal, " ", req.Role, " ", s.conn.Host())))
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
	return send(client, n, size)
}

func send(client net.Conn, n, size int) net.Conn {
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

func TestDrainGivesWaitsTheirGrace(t *testing.T) {
	const grace = 5 * time.Second
	for name, c := range map[string]struct{ ready, want time.Duration }{
		"answered in time": {2 * time.Second, 2 * time.Second},
		"too slow":         {time.Minute, grace},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startStalling(t)
				s.dial(0, 0) // An idle connection delays nothing.
				client, began, answers := s.dial(3, 10), time.Now(), make(chan []byte, 1)
				go func() {
					all, _ := io.ReadAll(client)
					answers <- all
				}()
				defer time.AfterFunc(c.ready, func() { close(s.proceed) }).Stop()
				s.Drain(t.Context(), grace)
				if took, n := time.Since(began), len(<-answers)/16; took != c.want || n != 3 {
					t.Errorf("it took %s, and gave %d answers; want %s and 3", took, n, c.want)
				}
			})
		})
	}
}

func TestSmallRequestsThatKeepTheirRecordsAreHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients, size = 100, wire.SmallBytes - 100
		s := startStalling(t)
		for range clients {
			s.dial(maxPipelinedRequests, size)
		}
		kept, limit := s.handled.Load()*size, int64(maxHeldBytes/2+clients*2*wire.SmallBytes)
		if kept > limit || s.Connections() != clients {
			t.Errorf("%d bytes of records are kept, for a limit of %d, and %d of %d clients", kept, limit, s.Connections(), clients)
		}
	})
}

func TestAVouchedClientIsWhoItsGatewaySays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startStalling(t)
		client, server := net.Pipe()
		defer client.Close()
		go s.ServeVouched(t.Context(), server, "User:alice", trust.Reader, "192.0.2.7")
		send(client, 1, 10)
		if got, want := *s.last.Load(), fmt.Sprint("User:alice ", trust.Reader, " 192.0.2.7"); got != want {
			t.Errorf("it is %q, want %q", got, want)
		}
	})
}
