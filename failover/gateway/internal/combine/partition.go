package combine

// All of this file needs the Combiner's mutex.

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// After a broker has sent a batch back, its partition pauses for twice as long each time, or until the
	// view names another leader.
	firstPause, lastPause = 2 * time.Millisecond, 100 * time.Millisecond
	// deposedGrace is how long a live broker that no longer leads has to answer. It knows what it has
	// written, and usually says so at once.
	deposedGrace = 500 * time.Millisecond
	// lateGrace is how long after a batch's timeout its broker has to say so.
	lateGrace = time.Second
	// A partition is stalled once it has had no ack for stalledAfter. Such partitions together may keep
	// maxStalledBytes, so that the gateway has memory left for the others.
	stalledAfter, maxStalledBytes = time.Second, 96 << 20
)

type partitionKey struct {
	topic string
	index int32
}

// partition shares its part of a link among its lanes.
type partition struct {
	c     *Combiner
	key   partitionKey
	lanes map[*lane]struct{}
	// line has the lanes that may have a batch to send, which they do in turn.
	line []*lane
	// queued is the weight of all its batches, and flying that of those on a link.
	queued, flying int
	progressed     time.Time

	// leader has been the view's since led.
	leader stream.BrokerID
	led    time.Time
	pause  time.Duration
	// resume is set during a pause.
	resume *time.Timer
}

func (c *Combiner) partitionLocked(key partitionKey, now time.Time) *partition {
	p := c.partitions[key]
	if p == nil {
		p = &partition{c: c, key: key, lanes: make(map[*lane]struct{}), progressed: now, leader: stream.NoBroker, led: now}
		c.partitions[key] = p
	}
	return p
}

func (p *partition) forget(l *lane) {
	if l.inLine {
		p.line = slices.DeleteFunc(p.line, func(other *lane) bool { return other == l })
	}
	if delete(p.lanes, l); len(p.lanes) == 0 {
		delete(p.c.partitions, p.key)
		p.endPause()
	}
}

func (p *partition) follow(now time.Time) {
	if leader := p.c.leaderLocked(p.key); leader != p.leader {
		p.leader, p.led, p.pause = leader, now, 0
		p.endPause()
	}
}

// send passes on as many batches as the leader's link has room for. A partition may have as much flying
// as the link has free, so however many of them stall, they leave some room for the others.
func (p *partition) send(now time.Time) {
	if len(p.line) == 0 {
		return
	}
	p.follow(now)
	to := p.c.pipeLocked(p.leader)
	if to == nil || p.resume != nil {
		return
	}
	for len(p.line) > 0 {
		if p.flying >= to.room() {
			to.blocked[p] = struct{}{}
			return
		}
		l := p.line[0]
		p.line[0], p.line, l.inLine = nil, p.line[1:], false
		if l.sendNext(to, now) {
			l.lineUp()
		}
	}
}

func (p *partition) backOff() {
	if p.resume != nil {
		return
	}
	p.pause = min(max(2*p.pause, firstPause), lastPause)
	var resume *time.Timer
	resume = time.AfterFunc(p.pause, func() {
		p.c.mu.Lock()
		defer p.c.mu.Unlock()
		if p.resume == resume {
			p.resume = nil
			p.send(time.Now())
		}
	})
	p.resume = resume
}

func (p *partition) endPause() {
	if p.resume != nil {
		p.resume.Stop()
		p.resume = nil
	}
}

// reviewLocked ends the waits that have no more point, and sends what can be sent.
func (c *Combiner) reviewLocked(now time.Time) {
	var stalled []*partition
	for _, p := range c.partitions {
		p.follow(now)
		for l := range p.lanes {
			switch overdue := now.Sub(l.entries[0].request.expires); {
			case overdue >= lateGrace || overdue >= 0 && l.run == nil:
				l.giveUp(errExpired)
			case l.run != nil && p.deserted(l.run.pipe.broker, now):
				l.abandon()
				l.endRun()
			}
		}
		if p.send(now); len(p.lanes) > 0 && now.Sub(p.progressed) >= stalledAfter {
			stalled = append(stalled, p)
		}
	}
	shed(stalled)
	for _, p := range c.pipes {
		p.cutIfStuck(now)
	}
}

// deserted reports whether a broker's answers are no longer worth waiting for: another leads.
func (p *partition) deserted(broker stream.BrokerID, now time.Time) bool {
	if p.leader == broker || p.leader == stream.NoBroker || p.leader == anyBroker {
		return false
	}
	return !p.c.view.Live(broker) || now.Sub(p.led) >= deposedGrace
}

// shed fails whole lanes of stalled partitions, the heaviest partition's first, until they are within
// their limit. It spares those with a batch on a link, which the links' windows bound.
func shed(stalled []*partition) {
	over := -maxStalledBytes
	for _, p := range stalled {
		over += p.queued
	}
	if over <= 0 {
		return
	}
	slices.SortFunc(stalled, func(a, b *partition) int { return b.queued - a.queued })
	for _, p := range stalled {
		for l := range p.lanes {
			if before := p.queued; over > 0 && l.run == nil {
				l.giveUp(errCrowded)
				over -= before - p.queued
			}
		}
	}
}
