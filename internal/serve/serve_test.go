package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/trust"
)

func TestListen(t *testing.T) {
	ln, err := Listen("first", ":0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	if !ln.Addr().(*net.TCPAddr).IP.IsLoopback() {
		t.Errorf("no host gave %v", ln.Addr())
	}
	_, err = Listen("broker b's link", ln.Addr().String())
	want := "broker b's link: cannot listen on " + ln.Addr().String()
	if !errors.Is(err, syscall.EADDRINUSE) || !strings.HasPrefix(err.Error(), want) || !strings.Contains(err.Error(), "another port") {
		t.Errorf("a port in use: %v", err)
	}
	if _, err := Listen("link", "9092"); err == nil || !strings.Contains(err.Error(), "host:port") {
		t.Errorf("a bare port: %v", err)
	}
}

func TestOpenProbesOpenNothingElse(t *testing.T) {
	folder := trust.Folder(t.TempDir())
	ln, err := Listen("http", ":0")
	if err := errors.Join(err, folder.Found("group"), folder.IssueServer("self", []string{"127.0.0.1"}, trust.Lifetime), folder.IssueUser("app", trust.Lifetime)); err != nil {
		t.Fatal(err)
	}
	as := func(name string) *trust.Identity {
		return trust.New(trust.Config{
			ServersAuthority: folder.Certificate(trust.ServersAuthority), UsersAuthority: folder.Certificate(trust.UsersAuthority),
			Certificate: folder.Certificate(name), Members: func() []string { return []string{"self"} }, OpenProbes: true,
		})
	}
	done := make(chan error)
	t.Cleanup(func() { <-done })
	go func() {
		done <- HTTP(t.Context(), ln, as("self"), Routes{ReadyPath: Ready(func(context.Context) error { return errors.New("starting") })})
	}()
	for path, want := range map[string]int{HealthPath: http.StatusOK, ReadyPath: http.StatusServiceUnavailable, "/metrics": http.StatusForbidden, IndexPath: http.StatusForbidden} {
		refusal := &Refusal{Status: http.StatusOK}
		if body, err := Open(t.Context(), as("app"), ln.Addr().String(), path, nil); err == nil {
			body.Close()
		} else if !errors.As(err, &refusal) {
			t.Fatal(err)
		}
		if refusal.Status != want {
			t.Errorf("%s gives %d, want %d", path, refusal.Status, want)
		}
	}
}

func TestHTTP(t *testing.T) {
	ln, err := Listen("http", ":0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error)
	go func() {
		done <- HTTP(ctx, ln, nil, Routes{"/own": For(trust.Reader, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "mine")
		}))})
	}()
	for path, want := range map[string]string{"/healthz": "ok", "/metrics": "go_goroutines", "/own": "mine", "/other": "404"} {
		response, err := http.Get("http://" + ln.Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || !strings.Contains(string(body), want) {
			t.Errorf("%s: %q, %v", path, body, err)
		}
	}
	cancel()
	if err := <-done; err != nil {
		t.Errorf("after ctx ended: %v", err)
	}
	if _, err := ln.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the listener is still open: %v", err)
	}
	if err := HTTP(t.Context(), ln, nil, nil); !errors.Is(err, net.ErrClosed) {
		t.Errorf("on a broken listener: %v", err)
	}
}
