package door

// SaslAuthenticate, v0 to v2.
//
// A failure is answered after a delay, and closes the connection. Sessions have no lifetime (KIP-368),
// which not every client would heed: the patrol closes a connection whose credential has gone.

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *Conn) handleSASLAuthenticate(req *kmsg.SASLAuthenticateRequest) Reply {
	if c.login.exchange == nil {
		return Ready(&kmsg.SASLAuthenticateResponse{
			ErrorCode:    kerr.IllegalSaslState.Code,
			ErrorMessage: new("no authentication is under way; one begins with SaslHandshake, once in a connection"),
		})
	}
	answer, err := c.authenticate(req.SASLAuthBytes)
	if err != nil {
		return Ready(&kmsg.SASLAuthenticateResponse{
			ErrorCode:    kerr.SaslAuthenticationFailed.Code,
			ErrorMessage: new("Authentication failed with " + c.login.mechanism + ": " + err.Error()),
		})
	}
	return Ready(&kmsg.SASLAuthenticateResponse{SASLAuthBytes: answer})
}
