// Package serve is what every server process shares: taking a port, and answering /metrics,
// /healthz and /readyz.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/internal/trust"
)

const (
	maxHeaderBytes = 16 << 10
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	// requestTimeout is for a whole request to arrive. answerTimeout is for the work and the answer, or
	// for each write of a [Streaming] one.
	requestTimeout = 30 * time.Second
	answerTimeout  = 3 * time.Minute
)

// Listen takes a TCP address. What names its purpose in errors, such as "broker east-1's link".
// An address without a host means loopback.
func Listen(what, address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%s: %q is not an address; write host:port", what, address)
	}
	if host == "" {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	ln, err := net.Listen("tcp", address)
	if err == nil {
		return ln, nil
	}
	remedy := "check the address in the configuration"
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		remedy = "stop the process that listens there, or configure another port"
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		remedy = "run this server on the host that has the address, or configure one of this host's"
	case errors.Is(err, syscall.EACCES):
		remedy = "configure a port above 1023"
	}
	var errno syscall.Errno
	if errors.As(err, &errno) {
		err = errno // the layers around it only repeat the address
	}
	return nil, fmt.Errorf("%s: cannot listen on %s: %w; %s", what, address, err, remedy)
}

// HTTP serves /metrics, the probes and the routes, which may replace those. When ctx ends, HTTP
// closes the listener and every connection, and returns nil.
func HTTP(ctx context.Context, ln net.Listener, self *trust.Identity, routes Routes) error {
	if self != nil {
		ln = tls.NewListener(ln, self.ServerConfig())
	}
	process := processOf(ctx)
	all := Routes{MetricsPath: Metrics(), HealthPath: Ready(always), ReadyPath: Ready(always)}.With(routes).With(process.routes())
	all[MetricsPath] = all[MetricsPath].scraped(process, self)
	var door trust.Door
	var visits sync.Map // by connection
	server := &http.Server{
		Handler: all.mux(self),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			visit := door.Enter(conn)
			visits.Store(conn, visit)
			return context.WithValue(ctx, visitKey{}, visit)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				visit, _ := visits.LoadAndDelete(conn)
				visit.(*trust.Visit).Leave()
			}
		},
		ReadTimeout:       requestTimeout,
		WriteTimeout:      answerTimeout,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug), // a line for every failed handshake
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(ln); ctx.Err() == nil {
		return fmt.Errorf("serve HTTP on %s: %w", ln.Addr(), err)
	}
	return nil
}

// Streaming is for an answer that may take any time, as long as its reader keeps taking it.
func Streaming(w http.ResponseWriter) io.Writer { return streaming{w} }

type streaming struct{ w http.ResponseWriter }

func (s streaming) Write(p []byte) (int, error) {
	if err := http.NewResponseController(s.w).SetWriteDeadline(time.Now().Add(answerTimeout)); err != nil {
		return 0, err
	}
	return s.w.Write(p)
}
