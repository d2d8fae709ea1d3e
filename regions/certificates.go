package regions

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/hostname"
	"github.com/holdfast/holdfast/internal/textfile"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/valid"
)

// Issued is a certificate that has been written, with its key beside it.
type Issued struct {
	Name, File string
	// Hosts is empty for a user's. Dropped are those that only the certificate it replaced had.
	Hosts, Dropped []string
	// Expires is never after its authority does.
	Expires time.Time
}

// ReadCertificates reads a file as servers do, in any of the forms of an [auth.Store].
func ReadCertificates(path string) ([]*x509.Certificate, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return auth.Store{Data: data}.Certificates()
}

// HostsOf lists the hosts that a certificate names.
func HostsOf(c *x509.Certificate) []string {
	hosts := slices.Clone(c.DNSNames)
	for _, ip := range c.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	slices.Sort(hosts)
	return hosts
}

// IssueCertificates founds the authorities, and signs for every server, operator and reader.
func (t *Topology) IssueCertificates() error {
	names := slices.Concat(t.Security.Operators, t.Security.Readers)
	for _, server := range t.Servers() {
		names = append(names, server.Name)
	}
	if _, err := t.planIssue(names, nil); err != nil {
		return err
	}
	if err := t.Security.folder().Found(t.Group); err != nil {
		return err
	}
	_, err := t.Issue(names, nil, trust.Lifetime)
	return err
}

// Issue writes, or replaces, a certificate for each name, or for none if a name or a host is refused.
// A configured server's names its own hosts and these. Another name's is a user's, unless there are hosts,
// or its present certificate has some.
func (t *Topology) Issue(names, hosts []string, lifetime time.Duration) ([]Issued, error) {
	plan, err := t.planIssue(names, hosts)
	if err != nil {
		return nil, err
	}
	for i := range plan {
		if err := t.Security.sign(&plan[i], lifetime); err != nil {
			return plan[:i], err
		}
	}
	return plan, nil
}

func (t *Topology) planIssue(names, hosts []string) (plan []Issued, err error) {
	var asked []string
	for _, host := range hosts {
		if host = hostname.Unbracket(host); !hostname.Valid(host) || hostname.Unspecified(host) {
			return nil, valid.Errorf("%q is not a host; give an IP address or a DNS name, with no port", host)
		}
		asked = append(asked, hostname.Certified(host))
	}
	s, servers := t.Security, t.Servers()
	for _, name := range names {
		c := Issued{Name: name, File: s.folder().Certificate(name), Hosts: asked}
		if !valid.Name(name) || authorityName(name) {
			return nil, valid.Errorf("%q cannot name a certificate's file; use %s, and no authority's name", name, valid.NameRule)
		}
		var former []string
		if chain, err := ReadCertificates(c.File); err == nil {
			if former = HostsOf(chain[0]); chain[0].IsCA {
				return nil, valid.Errorf("%s is an authority's certificate, which this would replace; choose another name", c.File)
			}
		}
		server := slices.IndexFunc(servers, func(s Server) bool { return strings.EqualFold(s.Name, name) })
		switch user := slices.Contains(s.Operators, name) || slices.Contains(s.Readers, name); {
		case server >= 0 && servers[server].Name != name:
			return nil, valid.Errorf("%s differs only in case from the server %s; use that name, or quite another", name, servers[server].Name)
		case server >= 0:
			c.Hosts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(servers[server].Hosts(), asked))))
		case user && len(asked) > 0:
			return nil, valid.Errorf("%s is an operator or a reader, and only a server's certificate has hosts; issue it apart", name)
		case !user && len(asked) == 0:
			c.Hosts = former
		}
		c.Dropped = slices.DeleteFunc(slices.Clone(former), func(host string) bool { return slices.Contains(c.Hosts, host) })
		if !slices.ContainsFunc(plan, func(other Issued) bool { return other.Name == name }) {
			plan = append(plan, c)
		}
	}
	return plan, nil
}

func (s *Security) sign(c *Issued, lifetime time.Duration) error {
	folder, authority, trusted := s.folder(), trust.UsersAuthority, s.UsersCAFile
	if len(c.Hosts) > 0 {
		authority, trusted = trust.ServersAuthority, s.CAFile
	}
	own := folder.Certificate(authority)
	signers, err := ReadCertificates(own)
	if err != nil {
		return fmt.Errorf("cannot sign for %s: %s: %w; do this where the authorities are kept, or make them with `holdfast certificate init`", c.Name, own, err)
	}
	signer := signers[0]
	if all, err := ReadCertificates(cmp.Or(trusted, own)); err == nil && !slices.ContainsFunc(all, signer.Equal) {
		return fmt.Errorf("cannot sign for %s: the group trusts %s, which lacks %s; get the certificate from your own authority", c.Name, trusted, own)
	}
	if lifetime = min(lifetime, time.Until(signer.NotAfter)); lifetime <= 0 {
		return fmt.Errorf("cannot sign for %s: %s has expired; see docs/security.md on replacing an authority", c.Name, own)
	}
	if c.Expires = time.Now().Add(lifetime); len(c.Hosts) == 0 {
		return folder.IssueUser(c.Name, lifetime)
	}
	return folder.IssueServer(c.Name, c.Hosts, lifetime)
}

func authorityName(name string) bool {
	return strings.EqualFold(name, trust.ServersAuthority) || strings.EqualFold(name, trust.UsersAuthority)
}
