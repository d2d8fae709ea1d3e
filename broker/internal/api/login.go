package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/trust"
)

// caller is who a request is from. Without security, everyone is an anonymous member.
type caller struct {
	// principal is as ACLs spell it, and empty before authentication.
	principal string
	// role comes only with a certificate.
	role trust.Role
}

// login is a connection's authentication. It belongs to the reader.
type login struct{ caller }

// greet completes TLS's handshake, in which a client may prove who it is.
func (c *conn) greet() error {
	socket, peer, err := c.server.cfg.Topology.Identity().Accept(c.ctx, c.raw)
	if err != nil {
		return err
	}
	if c.socket = socket; peer.Flaw == nil {
		c.login.caller = caller{principal: cmp.Or(peer.Principal, auth.Anonymous), role: peer.Role}
	}
	return nil
}

func (l *login) admits(key int16) bool { return l.principal != "" || key == kmsg.ApiVersions.Int16() }
