package door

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
	// maxConnections is how many authenticated clients a server has at once. More are closed.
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
	errFull        = fmt.Errorf("the server has its limit of %d connections", maxConnections)
	errCrowdedOut  = fmt.Errorf("%d connections are authenticating, and this was the oldest of the host that has most", maxStrangers)
	errLoginTooOld = fmt.Errorf("it did not authenticate within %s", loginTimeout)
	errClosed      = errors.New("the connection is closed")
)

// places counts connections. The server's mutex guards it, and each connection's place.
type places struct {
	welcomed, strangers int
	// byHost has each host's strangers, oldest first.
	byHost map[string]*list.List
}

// place is where a connection is counted.
type place struct {
	welcomed bool
	// waiting is set for a stranger, and since is when it became one.
	waiting *list.Element
	since   time.Time
	// grounds is nil without security, and where a gateway vouches.
	grounds *grounds
}

// enter makes c a stranger.
func (d *places) enter(c *Conn) {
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
		victim.Expel(errCrowdedOut)
	}
	if d.byHost[c.host] == nil {
		d.byHost[c.host] = list.New()
	}
	d.strangers++
	c.place = place{waiting: d.byHost[c.host].PushBack(c), since: time.Now()}
}

func oldest(l *list.List) *Conn { return l.Front().Value.(*Conn) }

func (d *places) leave(c *Conn) {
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
func (c *Conn) estrange() {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	s.places.enter(c)
}

// welcome counts a client that has authenticated, if there is room.
func (c *Conn) welcome(g *grounds) error {
	s, limit := c.server, maxConnections
	if s.cfg.Identity != nil && c.login.role >= trust.Operator {
		limit += reservedConnections
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.ctx.Err() != nil:
		return errClosed
	case s.places.welcomed >= limit:
		return errFull
	}
	s.places.leave(c)
	s.places.welcomed++
	if c.place = (place{welcomed: true, grounds: g}); c.beneath != nil {
		c.beneath.trusted = true
	}
	return nil
}
