// Package etcddial connects etcd's clients as the group's other connections are made, so that a renewed
// certificate needs no restart.
package etcddial

import (
	"context"
	"net"

	"google.golang.org/grpc"

	"github.com/holdfast/holdfast/internal/trust"
)

// As has an etcd client reach plain http:// endpoints as an identity, which brings its own TLS so that
// each connection has the certificates of its moment.
func As(id *trust.Identity) grpc.DialOption {
	return grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return id.Dial(ctx, address, "h2") })
}
