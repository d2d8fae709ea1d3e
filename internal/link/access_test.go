package link

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast/internal/trust"
)

// access has the least role for each that a link may have.
var access = map[Role]trust.Role{Source: trust.Member, Sink: trust.Member, Probe: trust.Reader, Batches: trust.Member, Streams: trust.Member}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestTheTablesHaveEveryRoleAndKind(t *testing.T) {
	for _, role := range roles {
		if _, listed := access[role]; !listed {
			t.Errorf("the table lacks the role %s", role)
		}
	}
	for kind := range 256 {
		_, err := parse([]byte{byte(kind)})
		known := err == nil || !strings.Contains(err.Error(), "unknown kind")
		if known && Kind(kind) != hello && !slices.ContainsFunc(messages, func(m Message) bool { return m.Kind == Kind(kind) }) {
			t.Errorf("the table lacks the kind %d", kind)
		}
	}
}

// guarded is a secure listener that sends back the first message of each link.
type guarded struct {
	own     trust.Folder
	address string
	handled atomic.Int64
}

func (g *guarded) identity(name string) *trust.Identity {
	return trust.New(trust.Config{
		ServersAuthority: g.own.Certificate(trust.ServersAuthority), UsersAuthority: g.own.Certificate(trust.UsersAuthority), Certificate: g.own.Certificate(name),
		Members: func() []string { return []string{"echo", "caller", "other"} }, Operators: []string{"admin"}, Readers: []string{"viewer"},
	})
}

func issue(t *testing.T) trust.Folder {
	f := trust.Folder(t.TempDir())
	must(t, f.Found("group"), f.IssueUser("admin", trust.Lifetime), f.IssueUser("viewer", trust.Lifetime), f.IssueUser("app", trust.Lifetime))
	for _, name := range []string{"echo", "caller", "other"} {
		must(t, f.IssueServer(name, []string{"127.0.0.1"}, trust.Lifetime))
	}
	return f
}

func guard(t *testing.T) *guarded {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	g := &guarded{own: issue(t), address: ln.Addr().String()}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() {
		Serve(t.Context(), ln, g.identity("echo"), Hello{Cluster: "c", From: "echo"}, slog.Default(), func(c *Conn) {
			g.handled.Add(1)
			if m, err := c.Receive(); err == nil {
				_ = c.Tell(m) // The test misses it.
			}
		})
	})
	return g
}

// dialer shows a certificate, or none, whatever the listener makes of it.
func (g *guarded) dialer(t *testing.T, certificate string) func() (net.Conn, error) {
	servers, err := os.ReadFile(g.own.Certificate(trust.ServersAuthority))
	must(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(servers)
	if certificate != "" {
		shown, err := tls.LoadX509KeyPair(certificate, trust.KeyFile(certificate))
		must(t, err)
		config.Certificates = []tls.Certificate{shown}
	}
	return func() (net.Conn, error) { return tls.Dial("tcp", g.address, config) }
}

// served sends frames without waiting for an answer, and reports whether a handler got the link.
func (g *guarded) served(t *testing.T, dial func() (net.Conn, error), frames ...Message) bool {
	before := g.handled.Load()
	socket, err := dial()
	must(t, err)
	c := newConn(socket)
	defer c.Close()
	for _, m := range frames {
		must(t, c.Send(m))
	}
	_ = c.Flush() // A listener that refuses the certificate may have hung up already.
	if _, err := io.Copy(io.Discard, c.in); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the link stays open")
	}
	return g.handled.Load() > before
}

func TestEveryRoleAndKindNeedsItsRights(t *testing.T) {
	t.Parallel()
	g, foreign, twin := guard(t), issue(t), trust.Folder(t.TempDir())
	must(t, os.CopyFS(string(twin), os.DirFS(string(g.own))), twin.IssueUser("caller", trust.Lifetime))
	for name, v := range map[string]struct {
		dial func() (net.Conn, error)
		role trust.Role
	}{
		"plain text":                 {func() (net.Conn, error) { return net.Dial("tcp", g.address) }, trust.Nobody},
		"no identity":                {g.dialer(t, ""), trust.Nobody},
		"a foreign server":           {g.dialer(t, foreign.Certificate("caller")), trust.Nobody},
		"a user in a server's name":  {g.dialer(t, twin.Certificate("caller")), trust.Nobody},
		"a user with no role":        {g.dialer(t, g.own.Certificate("app")), trust.Nobody},
		"a reader":                   {g.dialer(t, g.own.Certificate("viewer")), trust.Reader},
		"an operator":                {g.dialer(t, g.own.Certificate("admin")), trust.Operator},
		"a server in another's name": {g.dialer(t, g.own.Certificate("other")), trust.Reader}, // It may only probe.
		"a server":                   {g.dialer(t, g.own.Certificate("caller")), trust.Member},
	} {
		for _, m := range messages {
			if g.served(t, v.dial, m) {
				t.Errorf("%s is served kind %d with no hello", name, m.Kind)
			}
			for _, role := range append([]Role{"", "unheard of"}, roles...) {
				greeting, err := json.Marshal(Hello{Version: version, Cluster: "c", From: "caller", To: "echo", Role: role})
				must(t, err)
				least, known := access[role]
				if got := g.served(t, v.dial, Message{Kind: hello, Data: greeting}, m); got != (known && v.role >= least) {
					t.Errorf("%s as a %q with kind %d: served is %v", name, role, m.Kind, got)
				}
			}
		}
	}
}

func TestIdleStrangersKeepNoMemberOut(t *testing.T) {
	t.Parallel()
	g := guard(t)
	var idle []net.Conn
	for range trust.MaxStrangers + 1 {
		socket, err := net.Dial("tcp", g.address)
		must(t, err)
		defer socket.Close()
		idle = append(idle, socket)
	}
	c, err := Dial(t.Context(), g.identity("caller"), g.address, caller)
	must(t, err)
	c.Close()
	if _, err := newConn(idle[0]).Receive(); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest stranger is still there: %v", err)
	}
}

func TestAnotherServerAtTheAddressIsRefused(t *testing.T) {
	g := guard(t)
	if _, err := Dial(t.Context(), g.identity("caller"), g.address, Hello{Cluster: "c", From: "caller", To: "other", Role: Source}); !errors.Is(err, ErrRefused) ||
		!strings.Contains(err.Error(), g.address+" is echo") {
		t.Errorf("got %v", err)
	}
}
