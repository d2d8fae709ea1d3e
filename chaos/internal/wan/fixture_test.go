package wan

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

const (
	// patience only keeps a broken test from hanging.
	patience = 30 * time.Second
	// glance is how long a test looks for what must not come. A slow machine cannot make that fail.
	glance = 60 * time.Millisecond
)

// The rig's routes.
const (
	eastToWest = iota
	witnessToWest
	westPeer
	eastPeer
	routes
)

// rig is a proxy whose routes all lead to one listener.
type rig struct {
	*testing.T
	*proxy
	target net.Listener
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ln.Close() })
	return ln
}

func newRig(t *testing.T, rtt time.Duration) rig {
	t.Parallel()
	control, target := listen(t), listen(t)
	c := Config{Version: Version, HTTP: control.Addr().String(), RTT: rtt, Sites: []string{"east", "west", "witness"}}
	var listeners []net.Listener
	for _, p := range [routes]pair{{"east", "west"}, {"witness", "west"}, {"", "west"}, {"", "east"}} {
		ln := listen(t)
		listeners = append(listeners, ln)
		c.Routes = append(c.Routes, Route{Listen: ln.Addr().String(), Target: target.Addr().String(), From: p.from, To: p.to})
	}
	r := rig{t, newProxy(Plan{Config: c}), target}
	done := make(chan error)
	ctx, stop := context.WithCancel(context.Background())
	routed := map[Route]net.Listener{}
	for i, route := range c.Routes {
		routed[route] = listeners[i]
	}
	go func() { done <- r.serve(ctx, control, routed, nil) }()
	t.Cleanup(func() {
		stop()
		r.must(<-done)
	})
	return r
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) set(from, to string, l Link) {
	r.Helper()
	r.must(Impair(r.Context(), nil, r.network.Load().HTTP, from, to, l))
}

func (r rig) mend() { r.must(Heal(r.Context(), nil, r.network.Load().HTTP)) }

func (r rig) own(conn net.Conn, err error) *net.TCPConn {
	r.Helper()
	r.must(err)
	r.Cleanup(func() { conn.Close() })
	r.must(conn.SetDeadline(time.Now().Add(patience)))
	return conn.(*net.TCPConn)
}

func (r rig) dial(route int) *net.TCPConn {
	return r.own(net.Dial("tcp", r.network.Load().Routes[route].Listen))
}

func (r rig) acceptWithin(limit time.Duration) (net.Conn, error) {
	r.must(r.target.(*net.TCPListener).SetDeadline(time.Now().Add(limit)))
	return r.target.Accept()
}

func (r rig) accept() *net.TCPConn { return r.own(r.acceptWithin(patience)) }

// connect returns both ends of a connection that has carried bytes each way.
func (r rig) connect(route int) (client, server *net.TCPConn) {
	client = r.dial(route)
	r.send(client, "hello")
	server = r.accept()
	r.expect(server, "hello")
	r.passes(server, client)
	return client, server
}

func (r rig) send(conn net.Conn, text string) {
	r.Helper()
	_, err := io.WriteString(conn, text)
	r.must(err)
}

func (r rig) expect(conn net.Conn, text string) {
	r.Helper()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != text {
		r.Fatalf("read %.40q (%v), want %.40q", got, err, text)
	}
}

func (r rig) passes(from, to net.Conn) {
	r.Helper()
	r.send(from, "ping")
	r.expect(to, "ping")
}

func (r rig) expectEnd(conn net.Conn, want error) {
	r.Helper()
	if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, want) {
		r.Fatalf("read %d bytes and %v, want %v", n, err, want)
	}
}

func (r rig) expectSilence(conn net.Conn) {
	r.Helper()
	r.must(conn.SetReadDeadline(time.Now().Add(glance)))
	r.expectEnd(conn, os.ErrDeadlineExceeded)
	r.must(conn.SetReadDeadline(time.Now().Add(patience)))
}

func (r rig) expectNoConnection() {
	r.Helper()
	if _, err := r.acceptWithin(glance); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.Fatalf("a connection reached the target (%v)", err)
	}
}

// expectRefusal allows for a reset that comes before the dial has returned.
func (r rig) expectRefusal(route int) {
	r.Helper()
	if conn, err := net.Dial("tcp", r.network.Load().Routes[route].Listen); !errors.Is(err, syscall.ECONNRESET) {
		r.expectEnd(r.own(conn, err), syscall.ECONNRESET)
	}
}

func (r rig) takesAtLeast(least time.Duration, do func()) {
	r.Helper()
	began := time.Now()
	if do(); time.Since(began) < least {
		r.Fatalf("took %v, under %v", time.Since(began), least)
	}
}

func (r rig) awaitOpen(want int) {
	r.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		r.mu.Lock()
		open := len(r.open)
		r.mu.Unlock()
		if open == want {
			return
		}
		if time.Now().After(deadline) {
			r.Fatalf("%d connections are open, want %d", open, want)
		}
	}
}
