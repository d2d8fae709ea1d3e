package auth

import (
	"crypto/x509"
	"errors"
	"fmt"
)

// Certificates are all those of the store, in its order. There is at least one.
func (s Store) Certificates() ([]*x509.Certificate, error) {
	c, err := s.open(false)
	if err != nil {
		return nil, err
	}
	if len(c.certificates) == 0 {
		return nil, errors.New("it has no certificate")
	}
	all := make([]*x509.Certificate, len(c.certificates))
	for i, der := range c.certificates {
		if all[i], err = x509.ParseCertificate(der); err != nil {
			return nil, fmt.Errorf("it has a certificate that cannot be read: %w", err)
		}
	}
	return all, nil
}
