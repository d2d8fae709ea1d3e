package door

// The patrol closes connections that have outstayed their time, or the credential that let them in.

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/sasl"
)

const (
	patrolEvery = time.Second
	// idleTimeout closes a connection that has sent nothing, and awaits nothing. It is the default of
	// Kafka's connections.max.idle.ms, and clients close theirs a minute sooner.
	idleTimeout = 10 * time.Minute
	// obstructTimeout is how long Produce requests may keep their room behind an answer that is not read,
	// or a request that waits, once the budget is spent.
	obstructTimeout = 2 * time.Second
	// recertifyEvery is how often a connection's certificate is put to the present authorities.
	recertifyEvery = 5 * time.Minute
)

var (
	errIdle      = fmt.Errorf("it has been idle for %s", idleTimeout)
	errObstructs = fmt.Errorf("other producers wait for the room that its requests hold, and it has taken no answer for %s", obstructTimeout)
)

// grounds are why a client is believed: a proof or a chain. Once made, they belong to the patrol.
type grounds struct {
	proof *sasl.Proof
	chain []*x509.Certificate
	// due is when the chain is next verified.
	due time.Time
}

func certified(chain []*x509.Certificate, now time.Time) *grounds {
	g := &grounds{chain: chain, due: now.Add(recertifyEvery)}
	if expiry := chain[0].NotAfter; expiry.Before(g.due) {
		g.due = expiry
	}
	return g
}

func (s *Server) patrol(ctx context.Context) {
	ticker := time.NewTicker(patrolEvery)
	defer ticker.Stop()
	type post struct {
		conn  *Conn
		place place
	}
	var round []post
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		for c := range s.conns {
			round = append(round, post{c, c.place})
		}
		s.mu.Unlock()
		now := time.Now()
		for _, p := range round {
			if err := s.inspect(p.conn, p.place, now); err != nil {
				p.conn.Expel(err)
			}
		}
		clear(round)
		round = round[:0]
	}
}

func (s *Server) inspect(c *Conn, p place, now time.Time) error {
	switch g := p.grounds; {
	case p.waiting != nil && now.Sub(p.since) >= loginTimeout:
		return errLoginTooOld
	case c.unanswered.Load() == 0 && c.quiet(now) >= idleTimeout:
		return errIdle
	case s.budget.Spent() && c.obstructs(now):
		return errObstructs
	case g == nil:
	case g.proof != nil:
		if !g.proof.Holds(s.cfg.View()) {
			return fmt.Errorf("the user %s was deleted, or has a new password", g.proof.User)
		}
	case now.After(g.due):
		*g = *certified(g.chain, now)
		return s.cfg.Identity.Who(&tls.ConnectionState{PeerCertificates: g.chain}).Flaw
	}
	return nil
}

func (c *Conn) obstructs(now time.Time) bool {
	since := time.Duration(c.blocking.Load())
	return since != 0 && now.Sub(c.born)-since >= obstructTimeout && c.in.Load().Claims()
}
