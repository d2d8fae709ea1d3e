// Package issuer signs a group's certificates with the group's own authorities. A server's always names the hosts
// at which it is dialled, a user's names none, and no authority's is ever replaced.
package issuer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/hostname"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/valid"
)

// Issuer is what signing needs of a configuration that has security.
type Issuer struct {
	Group  string
	Folder trust.Folder
	// CAFile and UsersCAFile are what the group trusts. They are empty for the folder's own authorities.
	CAFile, UsersCAFile string
	// Users are the operators and the readers.
	Users []string
	// Servers has each one's hosts, by its name.
	Servers map[string][]string
}

// Issued is a certificate that has been written, with its key beside it.
type Issued struct {
	Name, File string
	// Hosts is empty for a user's. Dropped are those that only the certificate it replaced had.
	Hosts, Dropped []string
	// Expires is never after its authority does.
	Expires time.Time
}

// Found makes the authorities, and signs for every server, operator and reader.
func (is Issuer) Found() error {
	names := slices.Concat(is.Users, slices.Sorted(maps.Keys(is.Servers)))
	if _, err := is.plan(names, nil); err != nil {
		return err
	}
	if err := is.Folder.Found(is.Group); err != nil {
		return err
	}
	_, err := is.Issue(names, nil, trust.Lifetime)
	return err
}

// Issue writes, or replaces, a certificate for each name, or for none if a name or a host is refused.
// A configured server's names its own hosts and these. Another name's is a user's, unless there are hosts,
// or its present certificate has some.
func (is Issuer) Issue(names, hosts []string, lifetime time.Duration) ([]Issued, error) {
	plan, err := is.plan(names, hosts)
	if err != nil {
		return nil, err
	}
	for i := range plan {
		if err := is.sign(&plan[i], lifetime); err != nil {
			return plan[:i], err
		}
	}
	return plan, nil
}

func (is Issuer) plan(names, hosts []string) (plan []Issued, err error) {
	var asked []string
	for _, host := range hosts {
		if host = hostname.Unbracket(host); !hostname.Valid(host) || hostname.Unspecified(host) {
			return nil, valid.Errorf("%q is not a host; give an IP address or a DNS name, with no port", host)
		}
		asked = append(asked, hostname.Certified(host))
	}
	servers := slices.Collect(maps.Keys(is.Servers))
	for _, name := range names {
		c := Issued{Name: name, File: is.Folder.Certificate(name), Hosts: asked}
		if !valid.Name(name) || AuthorityName(name) {
			return nil, valid.Errorf("%q cannot name a certificate's file; use %s, and no authority's name", name, valid.NameRule)
		}
		var former []string
		if chain, err := auth.ReadCertificates(c.File); err == nil {
			if former = auth.HostsOf(chain[0]); chain[0].IsCA {
				return nil, valid.Errorf("%s is an authority's certificate, which this would replace; choose another name", c.File)
			}
		}
		server := slices.IndexFunc(servers, func(s string) bool { return strings.EqualFold(s, name) })
		switch user := slices.Contains(is.Users, name); {
		case server >= 0 && servers[server] != name:
			return nil, valid.Errorf("%s differs only in case from the server %s; use that name, or quite another", name, servers[server])
		case server >= 0:
			c.Hosts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(is.Servers[name], asked))))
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

func (is Issuer) sign(c *Issued, lifetime time.Duration) error {
	folder, authority, trusted := is.Folder, trust.UsersAuthority, is.UsersCAFile
	if len(c.Hosts) > 0 {
		authority, trusted = trust.ServersAuthority, is.CAFile
	}
	own := folder.Certificate(authority)
	signers, err := auth.ReadCertificates(own)
	if err != nil {
		return fmt.Errorf("cannot sign for %s: %s: %w; do this where the authorities are kept, or make them with `holdfast certificate init`", c.Name, own, err)
	}
	signer := signers[0]
	if all, err := auth.ReadCertificates(cmp.Or(trusted, own)); err == nil && !slices.ContainsFunc(all, signer.Equal) {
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

// AuthorityName reports whether a certificate in that name would have an authority's file.
func AuthorityName(name string) bool {
	return strings.EqualFold(name, trust.ServersAuthority) || strings.EqualFold(name, trust.UsersAuthority)
}
