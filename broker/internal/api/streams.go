package api

import (
	"context"
	"net"

	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
)

// ServeStreams serves each stream of a gateway's link as a connection of the client that it names.
func (s *Server) ServeStreams(ctx context.Context, conn *link.Conn) {
	if _, err := s.cfg.Topology.Gateway(conn.Peer.From); err != nil {
		s.cfg.Topology.Identity().Refused("a link of streams", conn.Peer.From, err)
		return
	}
	forward.ServeStreams(conn, s.Admits, func(c forward.Caller, socket net.Conn) {
		s.ServeVouched(ctx, socket, c.Principal, c.Role, c.Host)
	})
}
