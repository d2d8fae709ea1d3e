package trust

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

// handshakeLimit is how long either end has to complete TLS's handshake.
const handshakeLimit = 10 * time.Second

// ErrStranger ends the error of a dial that met a good certificate in a name that is no member's.
var ErrStranger = errors.New("which is not one of this group's servers")

// Dial connects to one of the group's servers. Protocols are offered by ALPN.
func (id *Identity) Dial(ctx context.Context, address string, protocols ...string) (net.Conn, error) {
	if id == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	shown, err := id.keeperOf(id.Certificate).material()
	if err != nil {
		return nil, err
	}
	trusted, err := id.keeperOf(id.ServersAuthority).material()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, RootCAs: trusted.servers, NextProtos: protocols,
		// Sent whichever authorities the server lists, so that a refusal names the true cause.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return shown.certificate, nil },
		VerifyConnection: func(s tls.ConnectionState) error {
			if name := s.PeerCertificates[0].Subject.CommonName; id.home == nil && !slices.Contains(id.Members(), name) {
				return fmt.Errorf("%s has the certificate of %.64q, %w", address, name, ErrStranger)
			}
			return nil
		},
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
}

// keeperOf is the identity that decides which contents of a file to use.
func (id *Identity) keeperOf(file string) *Identity {
	if id.home != nil && (file == id.home.Certificate || file == id.home.ServersAuthority) {
		return id.home
	}
	return id
}

// ServerName is the common name of the server that [Identity.Dial] has reached. It is empty without security.
func ServerName(conn net.Conn) string {
	if secured, ok := conn.(*tls.Conn); ok {
		return secured.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	return ""
}

// DialNetwork is Dial in the shape that HTTP and Kafka clients take.
func (id *Identity) DialNetwork(ctx context.Context, _, address string) (net.Conn, error) {
	return id.Dial(ctx, address)
}

// ServerConfig asks each client for a certificate, but leaves the verdict to [Identity.Who], so that a
// refusal can say why. The identity must not be nil.
func (id *Identity) ServerConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, ClientAuth: tls.RequestClientCert, SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			m, err := id.material()
			if err != nil {
				return nil, err
			}
			return m.certificate, nil
		},
	}
}

// Accept completes the handshake on a socket that a listener has given.
func (id *Identity) Accept(ctx context.Context, socket net.Conn) (net.Conn, Peer, error) {
	if id == nil {
		return socket, anyone, nil
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	conn := tls.Server(socket, id.ServerConfig())
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, Peer{}, err
	}
	return conn, id.Who(new(conn.ConnectionState())), nil
}

// Cut closes a connection at once. TLS's own Close first writes a farewell, which waits for a peer
// that does not read.
func Cut(conn net.Conn) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	_ = conn.Close() // It fails only if it is closed already.
}
