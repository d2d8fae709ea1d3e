package api

// SaslAuthenticate, v0 to v2.
//
// A failure is answered after a delay, and closes the connection. Sessions have no lifetime (KIP-368),
// which not every client would heed: the patrol closes a connection whose credential has gone.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *Server) handleSASLAuthenticate(ctx context.Context, c *call, req *kmsg.SASLAuthenticateRequest) reply {
	var answer []byte
	err := refuse(kerr.IllegalSaslState, "no authentication is under way; one begins with SaslHandshake, once in a connection")
	if c.conn.login.exchange != nil {
		answer, err = c.conn.authenticate(ctx, req.SASLAuthBytes)
	}
	return ready(&kmsg.SASLAuthenticateResponse{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err), SASLAuthBytes: answer})
}
