package api

// Who may hold a connection. A stranger is one that has not authenticated. Strangers are counted apart
// and make room for each other, so no number of them can keep a client out.

import (
	"container/list"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/trust"
)

const (
	// maxConnections is how many authenticated clients a broker serves at once. More are closed.
	maxConnections = 10_000
	// reservedConnections are further ones, for the certificates of members and operators.
	reservedConnections = 256
	// maxStrangers is how many connections may be authenticating. One more closes the oldest of the host
	// that has most.
	maxStrangers = 2048
	// loginTimeout is how long a stranger has for TLS's handshake and SASL together.
	loginTimeout = 10 * time.Second
)

var (
	errFull        = fmt.Errorf("the broker has its limit of %d connections", maxConnections)
	errCrowdedOut  = fmt.Errorf("%d connections are authenticating, and this was the oldest of the host that has most", maxStrangers)
	errLoginTooOld = fmt.Errorf("it did not authenticate within %s", loginTimeout)
	errClosed      = errors.New("the connection is closed")
)

// door counts connections. The server's mutex guards it, and each connection's place.
type door struct {
	welcomed, strangers int
	// byHost has each host's strangers, oldest first.
	byHost map[string]*list.List
}

// place is where the door has a connection.
type place struct {
	welcomed bool
	// waiting is set for a stranger, and since is when it became one.
	waiting *list.Element
	since   time.Time
	// grounds is nil without security.
	grounds *grounds
}

// enter makes c a stranger.
func (d *door) enter(c *conn) {
	if c.place.waiting != nil {
		return
	}
	d.leave(c)
	if d.strangers == maxStrangers {
		var most *list.List
		for _, l := range d.byHost {
			if most == nil || l.Len() > most.Len() || l.Len() == most.Len() && oldest(l).place.since.Before(oldest(most).place.since) {
				most = l
			}
		}
		victim := oldest(most)
		d.leave(victim)
		victim.expel(errCrowdedOut)
	}
	if d.byHost[c.host] == nil {
		d.byHost[c.host] = list.New()
	}
	d.strangers++
	c.place = place{waiting: d.byHost[c.host].PushBack(c), since: time.Now()}
}

func oldest(l *list.List) *conn { return l.Front().Value.(*conn) }

func (d *door) leave(c *conn) {
	if c.place.welcomed {
		d.welcomed--
	}
	if e := c.place.waiting; e != nil {
		d.strangers--
		l := d.byHost[c.host]
		if l.Remove(e); l.Len() == 0 {
			delete(d.byHost, c.host)
		}
	}
	c.place = place{}
}

// estrange takes back a welcome, as SASL begins.
func (c *conn) estrange() {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	s.door.enter(c)
}

// welcome counts a client that has authenticated, if there is room.
func (c *conn) welcome(g *grounds) error {
	s, limit := c.server, maxConnections
	if g != nil && c.login.role >= trust.Operator {
		limit += reservedConnections
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.ctx.Err() != nil:
		return errClosed
	case s.door.welcomed >= limit:
		return errFull
	}
	s.door.leave(c)
	s.door.welcomed++
	if c.place = (place{welcomed: true, grounds: g}); c.beneath != nil {
		c.beneath.trusted = true
	}
	return nil
}
