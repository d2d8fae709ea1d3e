package trust

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/auth"
)

// maxChain bounds the signatures that a stranger can have checked.
const maxChain = 8

// Role is what a peer may do. Each may do all that a lower one may.
type Role uint8

// The roles.
const (
	// Nobody has no role, though it may be a user of Kafka's protocol, with ACLs.
	Nobody Role = iota
	// Reader sees the group's state, and no records.
	Reader
	// Operator moves the active region, and administers the group.
	Operator
	// Member is one of the group's servers.
	Member
)

func (r Role) String() string { return [...]string{"none", "read", "operate", "member"}[r] }

// Peer is the other end of a connection.
type Peer struct {
	// Name is its certificate's common name, and Principal is the whole subject, as ACLs spell it.
	// Both are empty without security.
	Name, Principal string
	Role            Role
	// Flaw is why it has no identity.
	Flaw error
}

var (
	anyone           = Peer{Role: Member}
	errNoCertificate = errors.New("no client certificate was sent")
)

func (p Peer) String() string { return fmt.Sprintf("%q with the role %s", p.Name, p.Role) }

// Lacks is nil if the peer has the role, and otherwise what to tell it.
func (p Peer) Lacks(role Role) error {
	switch {
	case p.Role >= role:
		return nil
	case p.Flaw != nil:
		return fmt.Errorf("%w; use one that has the role %s", p.Flaw, role)
	case role == Member:
		return fmt.Errorf("%q is not one of this group's servers, and only they may do this", p.Name)
	case role == Operator:
		return fmt.Errorf("%q lacks the role operate; use a certificate that security.operators names", p.Name)
	}
	return fmt.Errorf("%q lacks the role read; use a certificate that security.readers or security.operators names", p.Name)
}

// Who judges the client of a connection whose handshake is complete. The state is nil for plain text.
func (id *Identity) Who(state *tls.ConnectionState) Peer {
	if id == nil {
		return anyone
	}
	if state == nil || len(state.PeerCertificates) == 0 {
		return Peer{Flaw: errNoCertificate}
	}
	m, err := id.material()
	if err != nil {
		return Peer{Flaw: errors.New("this server cannot read its certificates")}
	}
	return id.judge(m, state.PeerCertificates)
}

func (id *Identity) judge(m *material, chain []*x509.Certificate) Peer {
	if len(chain) > maxChain {
		return Peer{Flaw: fmt.Errorf("the chain has %d certificates, and the limit is %d", len(chain), maxChain)}
	}
	leaf := chain[0]
	options := x509.VerifyOptions{Roots: m.servers, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	p := Peer{Name: leaf.Subject.CommonName, Principal: "User:" + auth.Subject(leaf)}
	_, asServer := leaf.Verify(options)
	// The servers' authority may be a company's, and sign for clients too.
	if asServer == nil && len(leaf.ExtKeyUsage) > 0 && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth) {
		asServer = errors.New("the servers' authority has signed it, but not for use by a server")
	}
	if asServer == nil && slices.Contains(id.Members(), p.Name) {
		p.Role = Member
		return p
	}
	options.Roots = m.users
	if _, err := leaf.Verify(options); err != nil {
		switch {
		case asServer == nil:
			err = errors.New("it is a server's, and the configuration has no server of that name")
		case errors.As(err, new(x509.UnknownAuthorityError)):
			err = asServer
		}
		return Peer{Flaw: fmt.Errorf("the certificate of %.64q is not accepted: %w", p.Name, err)}
	}
	switch {
	case slices.Contains(id.Operators, p.Name):
		p.Role = Operator
	case slices.Contains(id.Readers, p.Name):
		p.Role = Reader
	}
	return p
}
