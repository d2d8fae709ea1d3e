package member

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) secure() trust.Folder {
	c.topology.Security = &regions.Security{Certificates: c.t.TempDir(), Operators: []string{trust.Admin}}
	c.must(c.topology.Issuer().Found())
	return trust.Folder(c.topology.Security.Certificates)
}

func (c *cluster) file(path string) string {
	data, err := os.ReadFile(path)
	c.must(err)
	return string(data)
}

// version asks one of etcd's ports for a route that both have. It returns the server's certificate.
func version(ctx context.Context, address, certificate string, roots *x509.CertPool) (*x509.Certificate, error) {
	config := &tls.Config{RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if certificate == "" {
			return new(tls.Certificate), nil
		}
		pair, err := tls.LoadX509KeyPair(certificate, trust.KeyFile(certificate))
		return &pair, err
	}}
	scheme := "https://"
	if roots == nil {
		scheme = "http://"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+address+"/version", nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	if roots == nil {
		return nil, nil
	}
	return response.TLS.PeerCertificates[0], nil
}

func TestSecureMembersFoundReplaceAndReset(t *testing.T) {
	c := newCluster(t, 3)
	folder := c.secure()
	for _, name := range []string{"ca.pem", "etcd-1.pem", "etcd-1.key"} {
		path := filepath.Join(string(folder), name)
		c.must(os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(c.file(path), "\n", "\r\n")), 0o600))
	}
	c.start(0, 1, 2)
	c.put(0, "kept")
	old := c.expect(1, "kept")
	c.expect(2, "kept")
	c.stop(1)
	c.wipe(1, "")
	c.start(1)
	c.expectReplaced(1, "kept", old)

	config := Config{Topology: c.topology, Name: "etcd-2"}
	if err := CheckReset(t.Context(), config); err == nil || !strings.Contains(err.Error(), "has a quorum") {
		t.Fatalf("a reset beside a quorum: %v", err)
	}
	c.stop(0, 1)
	if _, err := os.Stat(filepath.Join(c.members[0].DataDir, "tls")); err == nil {
		t.Error("a member that has stopped leaves a copy of its key")
	}
	c.must(Reset(t.Context(), config))
	if now := c.expect(2, ""); now.cluster == old.cluster {
		t.Error("the reset kept the cluster's id")
	}

	// Its stored addresses are of no use without security.
	plain := *c.topology
	plain.Security = nil
	if err := Run(t.Context(), Config{Topology: &plain, Name: "etcd-0"}); err == nil || !strings.Contains(err.Error(), "another `security:`") {
		t.Errorf("without security: %v", err)
	}
}

func TestOnlyMembersReachEtcdAsCertificatesChange(t *testing.T) {
	c := newCluster(t, 1)
	if ln, err := net.Listen("tcp", "[::1]:0"); err == nil {
		ln.Close()
		m := c.topology.Regions[0].Etcd
		m.Client, m.Peer = strings.Replace(m.Client, "127.0.0.1", "[::1]", 1), strings.Replace(m.Peer, "127.0.0.1", "localhost", 1)
		c.members = c.topology.EtcdMembers()
	}
	folder, hosts := c.secure(), c.topology.Servers()[0].Hosts()
	next := trust.Folder(t.TempDir())
	c.must(errors.Join(folder.IssueServer("removed", hosts, time.Hour), next.Found("test"), next.IssueServer("etcd-0", hosts, time.Hour)))
	// Two more in the member's name: a user's, and one that has expired.
	issue := func(name string, sign func() error) string {
		c.must(sign())
		path := filepath.Join(string(folder), name+".pem")
		own := folder.Certificate("etcd-0")
		c.must(os.WriteFile(path, []byte(c.file(own)+c.file(trust.KeyFile(own))), 0o600))
		return path
	}
	refused := map[string]string{
		"none": "", "an operator's": folder.Certificate("admin"), "a removed server's": folder.Certificate("removed"), "another group's": next.Certificate("etcd-0"),
		"a user's":       issue("user", func() error { return folder.IssueUser("etcd-0", time.Hour) }),
		"an expired one": issue("expired", func() error { return folder.IssueServer("etcd-0", hosts, -time.Minute) }),
	}
	member := issue("member", func() error { return folder.IssueServer("etcd-0", hosts, time.Hour) })
	authority := folder.Certificate(trust.ServersAuthority)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(c.file(authority)))
	c.start(0)
	c.put(0, "kept")

	ports := []string{c.members[0].Client, c.members[0].Peer}
	for _, port := range ports {
		_, err := version(t.Context(), port, member, roots)
		c.must(err)
		for what, certificate := range refused {
			if _, err := version(t.Context(), port, certificate, roots); err == nil {
				t.Errorf("%s takes %s", port, what)
			}
		}
		if _, err := version(t.Context(), port, "", nil); err == nil {
			t.Errorf("%s takes plain text", port)
		}
	}
	awaitBoth := func(what, certificate string, lasts time.Duration) {
		t.Helper()
		for _, port := range ports {
			c.await(what, func(ctx context.Context) error {
				shown, err := version(ctx, port, certificate, roots)
				if err == nil && time.Until(shown.NotAfter) < lasts {
					err = fmt.Errorf("it expires at %v", shown.NotAfter)
				}
				return err
			})
		}
	}

	c.must(os.WriteFile(folder.Certificate("etcd-0"), []byte("half a file"), 0o600))
	c.awaitLog("the old ones stay")
	awaitBoth("the old certificate", member, 0)
	c.must(folder.IssueServer("etcd-0", hosts, 48*time.Hour))
	awaitBoth("the new certificate", member, 24*time.Hour)
	if strings.Contains(c.logged(), "starting etcd again") {
		t.Error("a new certificate restarted etcd")
	}
	c.must(os.WriteFile(authority, []byte(c.file(authority)+c.file(next.Certificate(trust.ServersAuthority))), 0o600))
	awaitBoth("the second authority", next.Certificate("etcd-0"), 0)
	c.expect(0, "kept")
}
