package auth

import (
	"crypto/x509"
	"slices"

	"github.com/holdfast/holdfast/internal/textfile"
)

// ReadCertificates reads a file as servers do, in any of the forms of a [Store].
func ReadCertificates(path string) ([]*x509.Certificate, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Store{Data: data}.Certificates()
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
