package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/sasl"
	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/wire"
)

// failureDelay is the least time that a failed login takes. It slows guessing, and hides how long the check took.
const failureDelay = 250 * time.Millisecond

var (
	errLogin     = errors.New("authentication failed")
	errHandshake = errors.New("the TLS handshake failed")
)

// caller is who a request is from. Without security, everyone is an anonymous member.
type caller struct {
	// principal is as ACLs spell it, and empty before authentication.
	principal string
	// role comes only with a certificate.
	role trust.Role
}

// login is a connection's authentication. It belongs to the reader.
type login struct {
	caller
	// flaw is why TLS gave the client no identity.
	flaw error

	// mechanism is set once SASL has begun, and exchange until it has ended.
	mechanism string
	exchange  sasl.Exchange
	// bare is set while the exchange's messages come with no header.
	bare bool
}

// greet completes TLS's handshake, in which a client may prove who it is.
func (c *conn) greet() error {
	id := c.server.cfg.Topology.Identity()
	if id == nil {
		c.login.caller = caller{principal: auth.Anonymous, role: trust.Member}
		return c.welcome(nil)
	}
	c.beneath = newBeneathTLS(c.raw)
	socket, peer, err := id.Accept(c.ctx, c.beneath)
	switch {
	case errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%w: the client speaks plain text; give it security.protocol=SSL or SASL_SSL", errHandshake)
	case errors.Is(err, io.EOF), errors.Is(err, context.Canceled):
		return err // A probe of the port is no news.
	case err != nil:
		return fmt.Errorf("%w: %w", errHandshake, err)
	}
	if c.socket, c.login.flaw = socket, peer.Flaw; peer.Flaw != nil {
		return nil
	}
	c.login.caller = caller{principal: peer.Principal, role: peer.Role}
	return c.welcome(certified(socket.(*tls.Conn).ConnectionState().PeerCertificates, time.Now()))
}

// admit refuses all but the requests of authentication until that has succeeded.
func (l *login) admit(key int16) error {
	switch k := kmsg.Key(key); {
	case l.principal != "":
		return nil
	case l.exchange == nil && (k == kmsg.ApiVersions || k == kmsg.SASLHandshake):
		return nil
	case l.exchange != nil && k == kmsg.SASLAuthenticate:
		return nil
	}
	return fmt.Errorf("%w: %s came before authentication (%w); use SASL or a client certificate",
		errLogin, kmsg.NameForKey(key), cmp.Or(l.flaw, errors.New("SASL is under way")))
}

// authenticate takes SASL's next step. Its error is for the client, which it hangs up on.
func (c *conn) authenticate(ctx context.Context, message []byte) ([]byte, error) {
	l, delay := &c.login, time.After(failureDelay)
	answer, proof, err := l.exchange.Step(ctx, message)
	if err == nil && proof == nil {
		return answer, nil
	}
	if err == nil {
		*l = login{caller: caller{principal: "User:" + proof.User}, mechanism: l.mechanism}
		c.fault = c.welcome(&grounds{proof: proof})
		return answer, nil
	}
	select {
	case <-delay:
	case <-ctx.Done():
	}
	c.hangUp(fmt.Errorf("%w: %s as %s: %w", errLogin, l.mechanism, cmp.Or(l.exchange.User(), "an unknown user"), err))
	if errors.Is(err, sasl.ErrNoUser) || errors.Is(err, sasl.ErrWrongPassword) {
		err = errors.New("the user's name or password is wrong")
	}
	return nil, refuse(kerr.SaslAuthenticationFailed, "Authentication failed with %s: %v", l.mechanism, err)
}

// handleBare serves a message that follows SaslHandshake v0, where a failure has no answer.
func (c *conn) handleBare(frame *wire.Frame) reply {
	answer, err := c.authenticate(c.ctx, frame.Token())
	if err != nil {
		return nil
	}
	return ready(&bareAnswer{token: answer})
}

// bareAnswer is sent with no header.
type bareAnswer struct {
	kmsg.SASLAuthenticateResponse
	token []byte
}
