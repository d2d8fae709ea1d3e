package api

// SaslHandshake, v0 and v1.
//
// After v0 the mechanism's messages come bare, and after v1 in SaslAuthenticate. A connection
// authenticates by SASL once, and gives up what its certificate gave it as soon as it begins to.

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/sasl"
)

func (s *Server) handleSASLHandshake(_ context.Context, c *call, req *kmsg.SASLHandshakeRequest) reply {
	l := &c.conn.login
	if s.cfg.Topology.Security == nil || l.mechanism != "" {
		return ready(&kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code})
	}
	resp := &kmsg.SASLHandshakeResponse{SupportedMechanisms: sasl.Mechanisms()}
	exchange := s.verifier.Begin(req.Mechanism)
	if exchange == nil {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		c.conn.hangUp(fmt.Errorf("%w: the mechanism %.32q is not supported; use one of %v", errLogin, req.Mechanism, sasl.Mechanisms()))
		return ready(resp)
	}
	*l = login{exchange: exchange, mechanism: req.Mechanism, bare: req.Version == 0}
	c.conn.estrange()
	return ready(resp)
}
