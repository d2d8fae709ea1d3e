// Package trust is who a process is, and whom it believes: its certificate, the group's two authorities,
// and the role of whoever is at the other end of a connection.
//
// One authority signs the group's servers, and the other its users. Only a certificate from the first,
// in the name of a configured server, is a member's, so no user's certificate can pass for one.
// A nil *Identity is a group without security: it speaks plain text, and everyone is a member.
package trust

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/textfile"
)

// recheckEvery is how often new connections have the files read again.
const recheckEvery = time.Second

// Config names PEM files, and the roles by their certificates' common names.
type Config struct {
	ServersAuthority, UsersAuthority string
	// Certificate is this process's own. Its key is where [KeyFile] says.
	Certificate string

	// Members may answer differently as servers are added and removed.
	Members            func() []string
	Operators, Readers []string
	// OpenProbes lets anyone ask whether this server is alive and ready.
	OpenProbes bool
	// Logger hears of files that have changed. It may be nil.
	Logger *slog.Logger
}

// Identity follows its files as they are replaced. It is safe for concurrent use.
type Identity struct {
	Config
	// home is set in one that [Identity.Outward] has made.
	home *Identity

	mu      sync.Mutex
	present *material
	checked time.Time
	// flaw is why the files were last refused.
	flaw error

	refusals refusals
}

// material is what the files held at one time.
type material struct {
	files          []string
	certificate    *tls.Certificate
	servers, users *x509.CertPool
}

// New reads nothing. Until the files can be read, every connection fails.
func New(c Config) *Identity {
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return &Identity{Config: c}
}

// Outward is for dialling a server that is no member, as an external etcd is not. Where the authority or
// the certificate is empty, it has what id has accepted, and so ignores the same bad replacements.
func (id *Identity) Outward(authority, certificate string) *Identity {
	c := id.Config
	c.ServersAuthority, c.Certificate = cmp.Or(authority, c.ServersAuthority), cmp.Or(certificate, c.Certificate)
	return &Identity{Config: c, home: id}
}

// KeyFile is NAME.key beside NAME.pem or NAME.crt. If there is none, the key is in the certificate's file.
func KeyFile(certificate string) string {
	key := strings.TrimSuffix(certificate, filepath.Ext(certificate)) + ".key"
	if _, err := os.Stat(key); errors.Is(err, os.ErrNotExist) {
		return certificate
	}
	return key
}

// Self is who the others take this process for. It is an error if they would take it for no one.
func (id *Identity) Self() (Peer, error) {
	if id == nil {
		return anyone, nil
	}
	m, err := id.material()
	if err != nil {
		return Peer{}, err
	}
	self := id.own(m)
	if self.Flaw != nil {
		return self, fmt.Errorf("%s: %w", id.Certificate, self.Flaw)
	}
	return self, nil
}

// Expires is when the certificate in use does, if there is one.
func (id *Identity) Expires() (time.Time, bool) {
	if id == nil {
		return time.Time{}, false
	}
	m, err := id.material()
	if err != nil {
		return time.Time{}, false
	}
	return m.certificate.Leaf.NotAfter, true
}

func (id *Identity) own(m *material) Peer {
	var chain []*x509.Certificate
	for _, der := range m.certificate.Certificate {
		c, err := x509.ParseCertificate(der)
		if err != nil {
			return Peer{Flaw: err}
		}
		chain = append(chain, c)
	}
	return id.judge(m, chain)
}

// material keeps the last good files while the present ones are not, as between the writing of a
// certificate and of its key.
func (id *Identity) material() (*material, error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.present != nil && time.Since(id.checked) < recheckEvery {
		return id.present, nil
	}
	id.checked = time.Now()
	next, err := id.read()
	switch {
	case id.present == nil && err != nil:
		return nil, err
	case err != nil:
		if id.flaw == nil || id.flaw.Error() != err.Error() {
			id.Logger.Error("cannot use the new certificates, so the old ones stay", "error", err)
		}
	case next != id.present:
		if id.present != nil {
			id.Logger.Info("certificates reloaded", "expires", next.certificate.Leaf.NotAfter)
		}
		id.present = next
	}
	id.flaw = err
	return id.present, nil
}

func (id *Identity) read() (*material, error) {
	m := new(material)
	paths := []string{id.ServersAuthority, id.UsersAuthority, id.Certificate, KeyFile(id.Certificate)}
	for _, path := range paths {
		data, err := textfile.Read(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		m.files = append(m.files, string(data))
	}
	if id.present != nil && slices.Equal(m.files, id.present.files) {
		return id.present, nil
	}
	store := func(i int) auth.Store { return auth.Store{Data: []byte(m.files[i])} }
	var err error
	if m.servers, err = store(0).Authorities(); err != nil {
		return nil, fmt.Errorf("%s: %w", paths[0], err)
	}
	if m.users, err = store(1).Authorities(); err != nil {
		return nil, fmt.Errorf("%s: %w", paths[1], err)
	}
	if m.certificate, err = auth.Identity(store(2), store(3)); err != nil {
		return nil, fmt.Errorf("%s and its key: %w", paths[2], err)
	}
	if id.home != nil {
		return m, nil
	}
	usersAuthorities, err := store(1).Certificates()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", paths[1], err)
	}
	if slices.ContainsFunc(usersAuthorities, m.serversVouchFor) {
		return nil, fmt.Errorf("an authority in %s is also in %s, or is signed by one there, so a user could pass for a server; give each an authority of its own", paths[1], paths[0])
	}
	if id.present != nil {
		if err := id.succeeds(m); err != nil {
			return nil, fmt.Errorf("%s: %w", id.Certificate, err)
		}
	}
	return m, nil
}

func (m *material) serversVouchFor(c *x509.Certificate) bool {
	_, err := c.Verify(x509.VerifyOptions{Roots: m.servers, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
	return err == nil
}

// succeeds keeps a wrong file from cutting a running server off from the others, or from making it another.
func (id *Identity) succeeds(next *material) error {
	old, leaf := id.present.certificate.Leaf, next.certificate.Leaf
	hosts := slices.Clone(old.DNSNames)
	for _, ip := range old.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	covered := func(host string) bool { return leaf.VerifyHostname(strings.Replace(host, "*", "any", 1)) == nil }
	switch was, now := id.own(id.present), id.own(next); {
	case leaf.Subject.CommonName != old.Subject.CommonName:
		return fmt.Errorf("it is for %.64q, and this is %q", leaf.Subject.CommonName, old.Subject.CommonName)
	case was.Flaw != nil:
		return nil // Nothing is left to lose.
	case now.Flaw != nil:
		return now.Flaw
	case now.Role != was.Role:
		return fmt.Errorf("it is for %s, and this is %s", now, was)
	case was.Role == Member && len(hosts) > 0 && !slices.ContainsFunc(hosts, covered):
		return fmt.Errorf("it is good for none of this server's hosts, %s", strings.Join(hosts, ", "))
	}
	return nil
}
