package wan

import (
	"context"
	"fmt"
	"net"

	"github.com/holdfast/holdfast/internal/trust"
)

// Keys let the proxy serve a secure group. The zero value is for a group without security.
type Keys struct {
	// Self answers on the control routes.
	Self *trust.Identity
	// Members has each site's etcd member. All sites share a member's peer port, and TLS hides who has dialled it.
	// So there the proxy answers as the target, reads the caller's certificate, and dials on as the caller.
	// Every other connection crosses unopened.
	Members map[string]*trust.Identity
}

// socket is TCP, or TLS over it.
type socket interface {
	net.Conn
	CloseWrite() error
}

// answer completes the handshake of a client at a peer port, and finds its site.
func (k Keys) answer(ctx context.Context, client net.Conn, to string) (opened socket, from string, err error) {
	conn, caller, err := k.Members[to].Accept(ctx, client)
	if err != nil {
		return nil, "", err
	}
	if err := caller.Lacks(trust.Member); err != nil {
		return nil, "", err
	}
	for site, member := range k.Members {
		if self, err := member.Self(); err == nil && self.Name == caller.Name {
			return conn.(socket), site, nil
		}
	}
	return nil, "", fmt.Errorf("%s is no member of etcd", caller)
}
