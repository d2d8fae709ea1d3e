package member

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/holdfast/holdfast/internal/textfile"
	"github.com/holdfast/holdfast/internal/trust"
)

// etcd takes certificates only as files. It reads its own at every handshake, whatever state that is in,
// and finds nothing after a byte order mark. So it is given copies of what this process has accepted.

const followEvery = time.Second

// turnLimit is how long a member that has started etcd again keeps the others from doing so, if it finds no quorum.
const turnLimit = 10 * time.Second

// These end a run of etcd, which reads whom to trust only as it starts.
var (
	errNewAuthority = errors.New("the servers' authorities have changed")
	errNewServers   = errors.New("the list of servers has changed")
)

// copies is the folder tls/, which is there only while etcd runs.
type copies struct {
	id     *trust.Identity
	folder string
	// own and authorities are what its two files hold.
	own, authorities []byte
	// names are the servers that etcd admits.
	names []string
}

func (c *copies) ownFile() string         { return filepath.Join(c.folder, "own.pem") }
func (c *copies) authoritiesFile() string { return filepath.Join(c.folder, "ca.pem") }

// write makes the folder anew, and returns what makes etcd take members only.
func (c *copies) write() (transport.TLSInfo, error) {
	own, authorities, err := c.read()
	if err != nil {
		return transport.TLSInfo{}, err
	}
	c.own, c.authorities, c.names = own, authorities, c.id.Members()
	if err := errors.Join(c.remove(), os.Mkdir(c.folder, 0o700), replaceFile(c.ownFile(), own), replaceFile(c.authoritiesFile(), authorities)); err != nil {
		return transport.TLSInfo{}, fmt.Errorf("%w; check the data folder's free space and permissions", err)
	}
	return transport.TLSInfo{
		CertFile: c.ownFile(), KeyFile: c.ownFile(), TrustedCAFile: c.authoritiesFile(),
		ClientCertAuth: true, AllowedCNs: c.names,
		SkipClientSANVerify: true, // The name decides, so that a peer may come through a NAT or a proxy.
	}, nil
}

func (c *copies) remove() error { return os.RemoveAll(c.folder) }

// read keeps the last authorities while the file has none that sign this member, as the identity does.
func (c *copies) read() (own, authorities []byte, err error) {
	certificate, err := c.id.ServerConfig().GetCertificate(new(tls.ClientHelloInfo))
	if err != nil {
		return nil, nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	for _, der := range certificate.Certificate {
		own = append(own, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	if authorities, err = signers(c.id.ServersAuthority, own); err != nil && c.authorities != nil {
		authorities, err = c.authorities, nil
	}
	return append(own, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), authorities, err
}

// signers returns a file's certificates and nothing else, if one of them signs a chain.
func signers(path string, chain []byte) (clean []byte, err error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for block, rest := pem.Decode([]byte(textfile.Decode(data))); block != nil; block, rest = pem.Decode(rest) {
		if authority, err := x509.ParseCertificate(block.Bytes); err == nil {
			options.Roots.AddCert(authority)
			clean = append(clean, pem.EncodeToMemory(block)...)
		}
	}
	options.Intermediates.AppendCertsFromPEM(chain)
	first, _ := pem.Decode(chain)
	leaf, err := x509.ParseCertificate(first.Bytes)
	if err == nil {
		_, err = leaf.Verify(options)
	}
	if err != nil {
		return nil, fmt.Errorf("%s has no authority, in PEM, for this member's certificate: %w", path, err)
	}
	return clean, nil
}

// replaceFile need not sync: every start writes the files again.
func replaceFile(path string, data []byte) error {
	if err := os.WriteFile(path+".tmp", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

// followCertificates keeps the copies current until ctx ends, or etcd has to start again.
func (m *member) followCertificates(ctx context.Context, s *server) error {
	if m.restarting.Load() {
		select {
		case <-s.etcd.Server.ReadyNotify():
		case <-time.After(turnLimit):
		case <-ctx.Done():
		}
		m.restarting.Store(false)
	}
	for c, failing := m.copies, false; c != nil && sleep(ctx, followEvery); {
		own, authorities, err := c.read()
		if err == nil && !bytes.Equal(authorities, c.authorities) {
			return errNewAuthority
		}
		if !slices.Equal(c.names, c.id.Members()) && m.takeTurn(ctx) {
			return errNewServers
		}
		if err == nil && !bytes.Equal(own, c.own) {
			if err = replaceFile(c.ownFile(), own); err == nil {
				c.own = own
			}
		}
		if err != nil && !failing {
			m.log.Error("cannot give etcd the new certificate, so the old one stays", "error", err)
		}
		failing = err != nil
	}
	return nil
}

// takeTurn keeps members from starting etcd again all at once, since their files change together. Of two
// that want the turn, at least one sees the other; and the pause differs, so that they do not meet again.
func (m *member) takeTurn(ctx context.Context) bool {
	sleep(ctx, rand.N(followEvery/2))
	m.restarting.Store(true)
	for _, r := range m.survey(ctx) {
		if r.WantsTurn {
			m.restarting.Store(false)
		}
	}
	return m.restarting.Load() && ctx.Err() == nil
}

// checkScheme refuses a cluster that was founded with security and now has none, or the reverse. Members
// dial the addresses that they have stored, so they would never meet, and might speak plain text.
func (m *member) checkScheme(s *server) error {
	scheme := m.url("").Scheme + "://"
	for _, peer := range s.etcd.Server.Cluster().Members() {
		for _, address := range peer.PeerURLs {
			if len(m.others()) > 0 && !strings.HasPrefix(address, scheme) {
				return fmt.Errorf("the etcd in %s has a member at %s, for it was founded with another `security:` than the file now has; "+
					"change that back, or move every member's data_dir away and follow holdfast runbook etcd-total-loss", m.DataDir, address)
			}
		}
	}
	return nil
}
