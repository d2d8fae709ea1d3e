package door

// SaslHandshake, v0 and v1.
//
// After v0 the mechanism's messages come bare, and after v1 in SaslAuthenticate. A connection
// authenticates by SASL once, and gives up what its certificate gave it as soon as it begins to.

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/sasl"
)

func (c *Conn) handleSASLHandshake(req *kmsg.SASLHandshakeRequest) Reply {
	s, l := c.server, &c.login
	if s.cfg.Identity == nil || l.mechanism != "" || l.vouched {
		return Ready(&kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code})
	}
	resp := &kmsg.SASLHandshakeResponse{SupportedMechanisms: sasl.Mechanisms()}
	exchange := s.verifier.Begin(req.Mechanism)
	if exchange == nil {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		c.HangUp(fmt.Errorf("%w: the mechanism %.32q is not supported; use one of %v", errLogin, req.Mechanism, sasl.Mechanisms()))
		return Ready(resp)
	}
	*l = login{exchange: exchange, mechanism: req.Mechanism, bare: req.Version == 0}
	c.estrange()
	return Ready(resp)
}
