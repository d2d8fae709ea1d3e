// Package serve is what every server process shares: taking a port, and answering /metrics and
// /healthz.
package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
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

// HTTP serves /metrics, /healthz and the routes, whose keys are http.ServeMux patterns. A route
// named "/metrics" or "/healthz" replaces the built-in one. When ctx ends, HTTP closes the listener
// and every connection, and returns nil.
func HTTP(ctx context.Context, ln net.Listener, routes map[string]http.Handler) error {
	mux := http.NewServeMux()
	for pattern, handler := range routes {
		mux.Handle(pattern, handler)
	}
	if routes["/metrics"] == nil {
		mux.Handle("/metrics", metrics())
	}
	if routes["/healthz"] == nil {
		mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	}
	server := &http.Server{
		Handler:           mux,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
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
