package door

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/sasl"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/wire"
)

// failureDelay is the least time that a failed login takes. It slows guessing, and hides how long the check took.
const failureDelay = 250 * time.Millisecond

var (
	errLogin     = errors.New("authentication failed")
	errHandshake = errors.New("the TLS handshake failed")
)

// login is a connection's authentication. It belongs to the reader.
type login struct {
	// principal is as ACLs spell it, and empty before authentication.
	principal string
	role      trust.Role
	// vouched is set if a gateway has authenticated the client.
	vouched bool
	// flaw is why TLS gave the client no identity.
	flaw error

	// mechanism is set once SASL has begun, and exchange until it has ended.
	mechanism string
	exchange  sasl.Exchange
	// bare is set while the exchange's messages come with no header.
	bare bool
}

// greet completes TLS's handshake, in which a client may prove who it is.
func (c *Conn) greet() error {
	id := c.server.cfg.Identity
	if c.login.vouched {
		return c.welcome(nil)
	}
	if id == nil {
		c.login.principal, c.login.role = auth.Anonymous, trust.Member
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
	c.login.principal, c.login.role = peer.Principal, peer.Role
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
func (c *Conn) authenticate(message []byte) ([]byte, error) {
	l, delay := &c.login, time.After(failureDelay)
	answer, proof, err := l.exchange.Step(c.ctx, message)
	if err == nil && proof == nil {
		return answer, nil
	}
	if err == nil {
		*l = login{principal: "User:" + proof.User, mechanism: l.mechanism}
		c.fault = c.welcome(&grounds{proof: proof})
		return answer, nil
	}
	select {
	case <-delay:
	case <-c.ctx.Done():
	}
	c.HangUp(fmt.Errorf("%w: %s as %s: %w", errLogin, l.mechanism, cmp.Or(l.exchange.User(), "an unknown user"), err))
	if errors.Is(err, sasl.ErrNoUser) || errors.Is(err, sasl.ErrWrongPassword) {
		err = errors.New("the user's name or password is wrong")
	}
	return nil, err
}

// handleBare serves a message that follows SaslHandshake v0, where a failure has no answer.
func (c *Conn) handleBare(frame *wire.Frame) Reply {
	answer, err := c.authenticate(frame.Token())
	if err != nil {
		return nil
	}
	return Ready(&bareAnswer{token: answer})
}

// bareAnswer is sent with no header.
type bareAnswer struct {
	kmsg.SASLAuthenticateResponse
	token []byte
}
