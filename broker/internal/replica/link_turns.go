package replica

import (
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/link"
)

const (
	// retryEvery is how often a link to a standby looks for room while a feed waits. Time makes room
	// there, as receipts do.
	retryEvery = 10 * time.Millisecond
	// deliveringFor is how long a receipt shows that the link delivers.
	deliveringFor = time.Second
)

// pingMessage asks the sink for an echo.
var pingMessage = link.Message{Kind: link.Receipt}

// sourceLink is a link on which this broker is the source. The feeds that have a frame for it line up
// by class, and take turns within each.
type sourceLink struct {
	*peerLink
	// throttle holds back the classes from throttled on: all catch-up to a standby, and moves to a follower.
	throttle  *throttle
	throttled class
	// origin is the zero of the window's and the throttle's clock.
	origin time.Time

	lineMu sync.Mutex
	window window
	lines  [classes][]place
	// tickets counts the places that were ever taken.
	tickets int64
	// due is set while the link is in its writer's queue, and retrying while a timer will put it there.
	due, retrying bool
	receiptAt     time.Time
}

// place is a feed's place in a line. It is void once the feed holds another ticket.
type place struct {
	feed   *feed
	ticket int64
	since  time.Duration
}

func (m *Manager) newSourceLink(p *peerLink, toStandby bool) *sourceLink {
	// This keeps the monotonic reading, which Truncate drops.
	origin := m.started.Add(m.started.Truncate(lullEvery).Sub(m.started))
	o := &sourceLink{peerLink: p, origin: origin, window: new(followerWindow)}
	if !toStandby {
		o.throttle, o.throttled = m.pace.towards(p.conn.Peer.Broker), classMoving
	} else {
		o.window, o.throttle, o.throttled = newWANWindow(m.cfg.Topology.Policy.Standby.Timeout/4), &m.throttle, classCatchUp
		// The first ping finds the queue at its shortest, before any of this link's frames.
		if o.window.held(classAwaited, o.now()) {
			o.enqueue(note(pingMessage))
		}
	}
	return o
}

func (o *sourceLink) now() time.Duration { return time.Since(o.origin) }

// lineUp returns the feed's ticket, which is not 0.
func (o *sourceLink) lineUp(f *feed, c class) int64 {
	o.lineMu.Lock()
	defer o.lineMu.Unlock()
	o.tickets++
	o.lines[c] = append(o.lines[c], place{f, o.tickets, o.now()})
	o.wakeLocked()
	return o.tickets
}

func (o *sourceLink) wakeLocked() {
	if !o.due {
		o.due = true
		o.enqueue(o)
	}
}

// send gives a turn to each feed that is in line, as far as its class has room.
func (o *sourceLink) send(*peerLink) error {
	var turns [classes]int
	o.lineMu.Lock()
	o.due = false
	for c, line := range o.lines {
		turns[c] = len(line)
	}
	o.lineMu.Unlock()

	for c := range classes {
		for room := 1; room > 0 && turns[c] > 0; turns[c]-- {
			var err error
			var head place
			var ping bool
			if head, room, ping = o.next(c); room > 0 {
				err = head.feed.ship(o, head.ticket, room)
			} else if ping {
				err = o.conn.Send(pingMessage)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// next takes the head of a line, if there is room for it.
func (o *sourceLink) next(c class) (head place, room int, ping bool) {
	o.lineMu.Lock()
	defer o.lineMu.Unlock()
	head, now := o.lines[c][0], o.now()
	if room = o.window.room(c, now-head.since, now); o.throttles(c) {
		room = min(room, o.throttle.room(int(c-o.throttled), now))
	}
	if room > 0 {
		o.lines[c][0], o.lines[c] = place{}, o.lines[c][1:]
		return head, room, false
	}
	if toStandby := o.throttled == classCatchUp; (toStandby || o.throttles(c)) && !o.retrying {
		o.retrying = true
		time.AfterFunc(retryEvery, func() {
			o.lineMu.Lock()
			defer o.lineMu.Unlock()
			o.retrying = false
			o.wakeLocked()
		})
	}
	return place{}, 0, o.window.held(c, now)
}

func (o *sourceLink) throttles(c class) bool { return c >= o.throttled }

// sent books a frame, and reports whether a ping is to go in front of it.
func (o *sourceLink) sent(c class, bytes int) (ping bool) {
	o.lineMu.Lock()
	defer o.lineMu.Unlock()
	now := o.now()
	if o.throttles(c) {
		o.throttle.sent(int(c-o.throttled), bytes, now)
	}
	return o.window.sent(c, bytes, now)
}

func (o *sourceLink) received(bytes int) {
	o.lineMu.Lock()
	defer o.lineMu.Unlock()
	o.receiptAt = time.Now()
	o.window.received(bytes, o.now())
	for _, line := range o.lines {
		if len(line) > 0 {
			o.wakeLocked()
		}
	}
}

// delivering reports whether the sink has lately read something. Its heartbeats do not show that.
func (o *sourceLink) delivering() bool {
	o.lineMu.Lock()
	defer o.lineMu.Unlock()
	return time.Since(o.receiptAt) < deliveringFor
}
