package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// The names in a folder of certificates that are no server's or user's.
const (
	ServersAuthority = "ca"
	UsersAuthority   = "users-ca"
	// PrivateFolder has the authorities' keys, which no server needs.
	PrivateFolder = "private"
)

const (
	// Lifetime is that of a server's or a user's certificate, unless another is asked for.
	Lifetime          = 365 * 24 * time.Hour
	authorityLifetime = 10 * Lifetime
	// backdate allows for clocks that are behind.
	backdate = time.Hour
)

// Folder holds NAME.pem and NAME.key for each server and user, and the authorities that sign them.
type Folder string

// Certificate is the file of a server's, a user's or an authority's.
func (f Folder) Certificate(name string) string { return filepath.Join(string(f), name+".pem") }

func (f Folder) authorityKey(name string) string {
	return filepath.Join(string(f), PrivateFolder, name+".key")
}

// Found makes a group's two authorities. It replaces none.
func (f Folder) Found(group string) error {
	if err := errors.Join(os.MkdirAll(string(f), 0o755), os.MkdirAll(filepath.Join(string(f), PrivateFolder), 0o700)); err != nil {
		return err
	}
	authorities := map[string]string{ServersAuthority: "servers", UsersAuthority: "users"}
	for name := range authorities {
		for _, path := range []string{f.Certificate(name), f.authorityKey(name)} {
			if _, err := os.Lstat(path); err == nil {
				return fmt.Errorf("%s exists, and every certificate that it signed would be void; choose another folder", path)
			}
		}
	}
	for name, of := range authorities {
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: "Holdfast " + of, Organization: []string{group}},
			IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		}
		if err := sign(template, nil, authorityLifetime, f.Certificate(name), f.authorityKey(name)); err != nil {
			return err
		}
	}
	return nil
}

// IssueServer writes, or replaces, the certificate of a server that is dialled at the hosts.
func (f Folder) IssueServer(name string, hosts []string, lifetime time.Duration) error {
	template := &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return f.issue(ServersAuthority, name, template, lifetime)
}

// IssueUser writes, or replaces, the certificate of a person or an application. To ACLs it is User:CN=name.
func (f Folder) IssueUser(name string, lifetime time.Duration) error {
	return f.issue(UsersAuthority, name, &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, lifetime)
}

func (f Folder) issue(authority, name string, template *x509.Certificate, lifetime time.Duration) error {
	if !filepath.IsLocal(name) || name != filepath.Base(name) || strings.EqualFold(name, ServersAuthority) || strings.EqualFold(name, UsersAuthority) {
		return fmt.Errorf("%.64q cannot be the name of a certificate's file; choose another", name)
	}
	signer, err := tls.LoadX509KeyPair(f.Certificate(authority), f.authorityKey(authority))
	if err != nil {
		return fmt.Errorf("cannot sign for %s: %w; do this where the authorities' keys are kept", name, err)
	}
	template.Subject, template.KeyUsage = pkix.Name{CommonName: name}, x509.KeyUsageDigitalSignature
	return sign(template, &signer, lifetime, f.Certificate(name), filepath.Join(string(f), name+".key"))
}

// sign makes a key, and its certificate, which is its own signer if there is no other.
func sign(template *x509.Certificate, signer *tls.Certificate, lifetime time.Duration, certificateFile, keyFile string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-backdate), time.Now().Add(lifetime)
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, &key.PublicKey, signer.PrivateKey)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := replace(keyFile, &pem.Block{Type: "PRIVATE KEY", Bytes: private}, 0o600); err != nil {
		return err
	}
	return replace(certificateFile, &pem.Block{Type: "CERTIFICATE", Bytes: certificate}, 0o644)
}

// replace never shows a running server half a file.
func replace(path string, block *pem.Block, mode os.FileMode) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }() // It is gone if all went well.
	if err := errors.Join(pem.Encode(f, block), f.Chmod(mode), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
