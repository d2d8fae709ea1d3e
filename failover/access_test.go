package failover_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/trust"
)

// access has every HTTP route of every kind of server, with the least role that may call it.
var access = func() map[string]map[string]trust.Role {
	with := func(tables ...map[string]trust.Role) map[string]trust.Role {
		all := map[string]trust.Role{"/healthz": trust.Reader, "/readyz": trust.Reader, "/metrics": trust.Reader, "GET /routes": trust.Reader, "GET /internal/v1/vitals": trust.Reader}
		for _, table := range tables {
			maps.Copy(all, table)
		}
		return all
	}
	etcdForUsers := map[string]trust.Role{
		"GET /internal/v1/etcd/view":   trust.Reader,
		"GET /internal/v1/etcd/quorum": trust.Reader,
		"GET /internal/v1/etcd/member": trust.Reader,
		"GET /internal/v1/etcd/held":   trust.Reader,
		"POST /v1/give-up":             trust.Operator,
	}
	return map[string]map[string]trust.Role{
		"broker": with(etcdForUsers, map[string]trust.Role{
			"GET /internal/v1/seen":                  trust.Reader,
			"GET /internal/v1/partitions":            trust.Reader,
			"GET /internal/v1/partitions/brief":      trust.Reader,
			"GET /internal/v1/partition":             trust.Reader,
			"GET /internal/v1/traffic":               trust.Reader,
			"GET /internal/v1/tails":                 trust.Reader,
			"POST /internal/v1/checksum":             trust.Operator,
			"POST /internal/v1/tails/batches":        trust.Operator,
			"POST /internal/v1/tails/readers":        trust.Member,
			"GET /internal/v1/holdings":              trust.Member,
			"POST /internal/v1/transactions/mark":    trust.Member,
			"POST /internal/v1/transactions/confirm": trust.Member,
			"POST /internal/v1/transactions/abandon": trust.Member,
		}),
		"controller": with(etcdForUsers, map[string]trust.Role{
			"GET /internal/v1/seen":            trust.Reader,
			"GET /internal/v1/readings":        trust.Reader,
			"GET /{$}":                         trust.Reader,
			"GET /page/":                       trust.Reader,
			"GET /internal/v1/page/overview":   trust.Reader,
			"GET /internal/v1/page/runbook":    trust.Reader,
			"GET /internal/v1/page/topics":     trust.Reader,
			"GET /internal/v1/page/groups":     trust.Reader,
			"GET /internal/v1/page/partitions": trust.Reader,
			"GET /v1/status":                   trust.Reader,
			"GET /v1/history":                  trust.Reader,
			"GET /v1/offsets/translate":        trust.Reader,
			"POST /v1/switchover":              trust.Operator,
			"POST /v1/failover":                trust.Operator,
			"POST /v1/standby":                 trust.Operator,
			"POST /v1/pause":                   trust.Operator,
			"POST /v1/resume":                  trust.Operator,
			"POST /v1/rebalance":               trust.Operator,
			"POST /v1/salvage/discard":         trust.Operator,
			"POST /v1/salvage/replayed":        trust.Operator,
		}),
		"mirror": with(map[string]trust.Role{"GET /internal/v1/salvaging": trust.Member}),
		"etcd":   with(map[string]trust.Role{"GET /etcd/v1/report": trust.Member}),
	}
}()

// visitor shows a certificate, or none, whatever the server makes of it.
type visitor struct {
	name   string
	role   trust.Role
	config *tls.Config
}

func (v visitor) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return (&tls.Dialer{Config: v.config}).DialContext(ctx, network, address)
}

func (s shift) visitor(name string, role trust.Role, certificate string) visitor {
	servers, err := os.ReadFile(s.g.Topology.Identity().ServersAuthority)
	s.must(err)
	var shown tls.Certificate
	if certificate != "" {
		shown, err = tls.LoadX509KeyPair(certificate, trust.KeyFile(certificate))
		s.must(err)
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown, nil }}
	config.RootCAs.AppendCertsFromPEM(servers)
	return visitor{name, role, config}
}

func (s shift) foreignFolder() trust.Folder {
	folder := trust.Folder(s.TempDir())
	s.must(errors.Join(folder.Found("test"), folder.IssueUser("admin", trust.Lifetime), folder.IssueServer("west-broker-1", []string{"127.0.0.1"}, trust.Lifetime)))
	return folder
}

// visitors ends with a member. All that claim to be a server claim to be west-broker-1.
func (s shift) visitors() []visitor {
	own, foreign, twin := trust.Folder(s.g.Topology.Security.Certificates), s.foreignFolder(), trust.Folder(s.TempDir())
	s.must(os.CopyFS(string(twin), os.DirFS(string(own))))
	s.must(errors.Join(twin.IssueUser("west-broker-1", trust.Lifetime), twin.IssueUser("app", trust.Lifetime), twin.IssueUser("admin", -1),
		twin.IssueServer("retired", []string{"127.0.0.1"}, trust.Lifetime)))
	return []visitor{
		s.visitor("no identity", trust.Nobody, ""),
		s.visitor("a foreign server", trust.Nobody, foreign.Certificate("west-broker-1")),
		s.visitor("a foreign operator", trust.Nobody, foreign.Certificate("admin")),
		s.visitor("a user in a server's name", trust.Nobody, twin.Certificate("west-broker-1")),
		s.visitor("a server that is not configured", trust.Nobody, twin.Certificate("retired")),
		s.visitor("an expired operator", trust.Nobody, twin.Certificate("admin")),
		s.visitor("a user with no role", trust.Nobody, twin.Certificate("app")),
		s.visitor("a reader", trust.Reader, own.Certificate("viewer")),
		s.visitor("an operator", trust.Operator, own.Certificate("admin")),
		s.visitor("a member", trust.Member, own.Certificate("west-broker-1")),
	}
}

func TestASecureGroupsAddresses(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, Secure: true})
	visitors := shift{t, g}.visitors()
	t.Run("every route needs its role", func(t *testing.T) { shift{t, g}.visitRoutes(visitors) })
	t.Run("every link needs its role", func(t *testing.T) { shift{t, g}.visitLinks() })
	t.Run("etcd takes only members", func(t *testing.T) { shift{t, g}.visitEtcd(visitors) })
	t.Run("certificates are reloaded in place", func(t *testing.T) { shift{t, g}.rotate() })
}

func (s shift) visitRoutes(visitors []visitor) {
	seen := make(map[string]bool)
	for _, server := range s.g.Topology.Servers() {
		if seen[server.Role] {
			continue
		}
		seen[server.Role] = true
		var index map[string]string
		s.must(serve.Ask(s.Context(), s.g.As("viewer").Identity(), server.HTTP, serve.IndexPath, nil, &index))
		for pattern := range index {
			if _, listed := access[server.Role][pattern]; !listed {
				s.Errorf("the table lacks the %s's route %s", server.Role, pattern)
			}
		}
		for pattern, least := range access[server.Role] {
			method, path, has := strings.Cut(strings.TrimSuffix(pattern, "{$}"), " ")
			if !has {
				method, path = http.MethodGet, pattern
			}
			if index[pattern] == "" {
				s.Errorf("the %s has no route %s", server.Role, pattern)
			}
			for _, v := range visitors {
				// The body is no JSON, so those who may call a route change nothing by it.
				status, answer := s.callBy(v.dial, server.HTTP, method, path, "?")
				if refused := status == http.StatusUnauthorized || status == http.StatusForbidden; refused != (v.role < least) {
					s.Errorf("%s of the %s answers %s with %d %.200s", pattern, server.Role, v.name, status, answer)
				}
			}
		}
		if status, _ := s.callBy(new(net.Dialer).DialContext, server.HTTP, http.MethodGet, serve.HealthPath, ""); status != http.StatusBadRequest {
			s.Errorf("the %s answers plain text with %d", server.Role, status)
		}
		s.until(func() error {
			if status, answer := s.call(s.g.As("viewer"), server.HTTP, http.MethodGet, serve.ReadyPath, ""); status != http.StatusOK {
				return fmt.Errorf("%s: %s", server.Name, answer)
			}
			return nil
		})
	}
	if len(seen) != len(access) {
		s.Errorf("the table has %d kinds of server, and the group %v", len(access), seen)
	}
}

// visitLinks shows that the servers apply the rules, which package link tests in full.
func (s shift) visitLinks() {
	v, broker, controller := s.store("viewer").View(), s.g.Topology.Brokers()[0], s.g.Topology.Controllers()[0]
	for to, address := range map[string]string{broker.Name: broker.Link, controller.Name: controller.Link} {
		for user, may := range map[string]link.Role{"app": "", "viewer": link.Probe, "admin": link.Probe} {
			for _, role := range []link.Role{link.Source, link.Sink, link.Probe} {
				conn, err := link.Dial(s.Context(), s.g.As(user).Identity(), address, link.Hello{Cluster: v.ClusterID(), From: "west-mirror-1", To: to, Role: role, Broker: 11})
				if errors.Is(err, link.ErrRefused) != (role != may) {
					s.Errorf("%s answers %s as a %s with %v", to, user, role, err)
				}
				if err == nil {
					conn.Close()
				}
			}
		}
	}
}

func (s shift) visitEtcd(visitors []visitor) {
	member := s.g.Topology.EtcdMembers()[0]
	for _, address := range []string{member.Client, member.Peer} {
		for _, v := range visitors {
			// In TLS 1.3 a client hears of a refusal only when it reads.
			conn, err := v.dial(s.Context(), "tcp", address)
			var answer []byte
			if err == nil {
				_, _ = io.WriteString(conn, "GET /version HTTP/1.0\r\n\r\n") // A failure shows as no answer.
				answer, err = io.ReadAll(conn)
				conn.Close()
			}
			if served := len(answer) > 0; served != (v.role == trust.Member) {
				s.Errorf("etcd at %s answers %s with %.100q, %v", address, v.name, answer, err)
			}
		}
	}
}

func (s shift) rotate() {
	own, foreign := trust.Folder(s.g.Topology.Security.Certificates), s.foreignFolder()
	viewer := s.visitor("a reader", trust.Reader, own.Certificate("viewer"))
	shown := func(address string) *x509.Certificate {
		conn, err := viewer.dial(s.Context(), "tcp", address)
		s.must(err)
		defer conn.Close()
		return conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
	}

	// Every server gets a new certificate, and users a second authority.
	added, err := os.ReadFile(foreign.Certificate(trust.UsersAuthority))
	s.must(err)
	present, err := os.ReadFile(own.Certificate(trust.UsersAuthority))
	s.must(err)
	s.must(os.WriteFile(own.Certificate(trust.UsersAuthority), append(present, added...), 0o644))
	newcomer, old := s.visitor("an operator", trust.Operator, foreign.Certificate("admin")), make(map[string]*x509.Certificate)
	for _, server := range s.g.Topology.Servers() {
		old[server.Name] = shown(server.HTTP)
		s.must(own.IssueServer(server.Name, server.Hosts(), trust.Lifetime))
	}
	for _, server := range s.g.Topology.Servers() {
		s.until(func() error {
			if status, answer := s.callBy(newcomer.dial, server.HTTP, http.MethodGet, serve.HealthPath, ""); status != http.StatusOK || shown(server.HTTP).Equal(old[server.Name]) {
				return fmt.Errorf("%s has not reloaded: %s", server.Name, answer)
			}
			return nil
		})
	}

	// One is given a foreign certificate in its own name, and keeps the one that it has.
	broker := s.g.Topology.Brokers()[1]
	good, complaint := shown(broker.Address), broker.Name+".pem: the certificate of"
	for _, file := range []string{broker.Name + ".key", broker.Name + ".pem"} {
		s.must(os.Rename(filepath.Join(string(foreign), file), filepath.Join(string(own), file)))
	}
	s.until(func() error {
		if !shown(broker.Address).Equal(good) {
			s.Fatal("the broker has taken the foreign certificate")
		}
		if s.g.Logged(complaint) == 0 {
			return errors.New("the broker has not said that it ignores the foreign certificate")
		}
		return nil
	})
	// Its links are opened anew, with what it has kept.
	s.g.Stop("west-mirror-1")
	s.g.Run("west-mirror-1")
	s.g.AwaitHealth()
}
