// Package serve is what every server process shares: taking a port, and answering /metrics,
// /healthz and /readyz.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/holdfast/holdfast/internal/trust"
)

const (
	maxHeaderBytes = 16 << 10
	maxScrapes     = 8 // at once; more get 503
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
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
	all := Routes{"/metrics": For(trust.Reader, metrics()), HealthPath: Ready(always), ReadyPath: Ready(always)}.With(routes)
	mux := http.NewServeMux()
	for pattern, route := range all {
		mux.Handle(pattern, route.guarded(self))
	}
	server := &http.Server{
		Handler:           mux,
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

// metrics has a registry of its own, so that several servers can share a process.
func metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}
