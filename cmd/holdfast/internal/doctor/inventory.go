package doctor

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/textfile"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// The kinds of Certificate.
const (
	kindAuthority = "authority"
	kindServer    = "server"
	kindOperator  = "operator"
	kindReader    = "reader"
	kindUser      = "user"
	// kindOther is signed by neither authority, and is for something else, such as an external etcd.
	kindOther = "other"
)

// Certificate is one in a file on this machine.
type Certificate struct {
	File string `json:"file"`
	// Name is its common name, or that of a file that cannot be read.
	Name    string    `json:"name"`
	Kind    string    `json:"kind"`
	Hosts   []string  `json:"hosts,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// Soon is set if it is time to renew it.
	Soon bool `json:"expires_soon"`
	// Problem is why it would not be accepted.
	Problem string `json:"problem,omitempty"`

	// keyFile is empty if this machine has no key for it.
	keyFile string
}

// authorities are the group's two. One that cannot be read is empty.
type authorities struct{ servers, users []*x509.Certificate }

func readAuthorities(id *trust.Identity) (a authorities) {
	// The inventory says why not.
	a.servers, _ = auth.ReadCertificates(id.ServersAuthority)
	a.users, _ = auth.ReadCertificates(id.UsersAuthority)
	return a
}

// Inventory lists the authorities, and then the certificates of the folder. The group must have security.
func Inventory(t *regions.Topology) (all []Certificate) {
	id, s := t.Identity(), t.Security
	trusted := []string{id.ServersAuthority, id.UsersAuthority}
	var own []string
	entries, _ := os.ReadDir(s.Certificates) // Its authorities, or the caller's certificate, are then missed.
	for _, entry := range entries {
		if extension := strings.ToLower(filepath.Ext(entry.Name())); extension == ".pem" || extension == ".crt" {
			own = append(own, filepath.Join(s.Certificates, entry.Name()))
		}
	}
	// Only the servers need these.
	if _, err := os.Stat(s.EtcdCAFile); err == nil && !slices.Contains(trusted, s.EtcdCAFile) {
		trusted = append(trusted, s.EtcdCAFile)
	}
	if _, err := os.Stat(s.EtcdCertFile); err == nil && !slices.Contains(own, s.EtcdCertFile) {
		own = append(own, s.EtcdCertFile)
	}
	for _, file := range trusted {
		bundle, err := auth.ReadCertificates(file)
		if err != nil {
			all = append(all, Certificate{File: file, Name: stem(file), Kind: kindAuthority, Problem: err.Error()})
		}
		for _, c := range bundle {
			all = append(all, describe(file, kindAuthority, c))
		}
	}
	a := readAuthorities(id)
	for _, file := range own {
		// A file that the group does not name may be a key, or anything else.
		if c := a.inspect(t, file); !slices.Contains(trusted, file) && (c.Kind != kindOther || !c.Expires.IsZero()) {
			all = append(all, c)
		}
	}
	return all
}

func stem(file string) string { return strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)) }

func describe(file, kind string, c *x509.Certificate) Certificate {
	return Certificate{
		File: file, Name: c.Subject.CommonName, Kind: kind, Hosts: auth.HostsOf(c), Expires: c.NotAfter, Soon: expiresSoon(c), Problem: outOfDate(c),
	}
}

// kindOf is what the configuration takes a name for.
func kindOf(t *regions.Topology, name string) (kind string, hosts []string) {
	for _, s := range t.Servers() {
		for _, l := range s.Listeners {
			if s.Name == name {
				hosts = append(hosts, hostOf(l.Address))
			}
		}
	}
	switch {
	case len(hosts) > 0:
		return kindServer, hosts
	case slices.Contains(t.Security.Operators, name):
		return kindOperator, nil
	case slices.Contains(t.Security.Readers, name):
		return kindReader, nil
	}
	return kindOther, nil
}

func (a authorities) inspect(t *regions.Topology, file string) Certificate {
	kind, hosts := kindOf(t, stem(file))
	named := kind != kindOther
	chain, err := auth.ReadCertificates(file)
	if err != nil {
		return Certificate{File: file, Name: stem(file), Kind: kind, Problem: err.Error()}
	}
	// A file need not list its own certificate first.
	if i := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return !c.IsCA }); i > 0 {
		chain[0], chain[i] = chain[i], chain[0]
	}
	name := chain[0].Subject.CommonName
	if !named {
		kind, hosts = kindOf(t, name)
	}
	c := describe(file, kind, chain[0])
	var flaw string
	switch {
	case named && name != stem(file):
		flaw = fmt.Sprintf("it is for %.64q", name)
	case kind == kindServer:
		flaw = flawOf(chain, a.servers, hosts, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
	case kind != kindOther:
		flaw = flawOf(chain, a.users, nil, x509.ExtKeyUsageClientAuth)
	case chain[0].IsCA:
		c.Kind = kindAuthority
	case signedBy(chain, a.users):
		c.Kind = kindUser
	case signedBy(chain, a.servers):
		c.Kind = kindServer
	}
	var keyFlaw string
	c.keyFile, keyFlaw = keyOf(file)
	c.Problem = cmp.Or(flaw, c.Problem, keyFlaw)
	return c
}

// keyOf finds no flaw in a key that is another user's to read.
func keyOf(file string) (keyFile, flaw string) {
	keyFile = trust.KeyFile(file)
	public, err := textfile.Read(file)
	private, keyErr := textfile.Read(keyFile)
	if err = errors.Join(err, keyErr); err == nil {
		_, err = auth.Identity(auth.Store{Data: public}, auth.Store{Data: private})
	}
	switch {
	case err == nil, errors.Is(err, fs.ErrPermission):
		return keyFile, ""
	case keyFile == file:
		return "", ""
	}
	return keyFile, fmt.Sprintf("%s: %v", filepath.Base(keyFile), err)
}
