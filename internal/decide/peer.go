package decide

import (
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// Tick is a reading of the caller's monotonic clock.
type Tick = time.Duration

// nearWithin is how quickly a peer must cover its distance before the leader begins to wait for it.
// It bounds the pause in acks that admitting a peer causes.
const nearWithin = time.Second

// peer is what a leader knows of a follower or of a standby. Each is given records up to a target:
// the log's end for a follower, the committed offset for a standby.
type peer struct {
	// reported is set once at is a position that the peer gave to this leader.
	reported bool
	at       stream.Offset
	linked   bool
	// since is when the peer last made progress, or was linked and owed nothing.
	since Tick

	// A peer that is out joins in two steps (invariant 2). Once it is near, the leader begins to
	// wait for it, and goal is the log's end as of then. Only at goal may it be recorded as in.
	joining bool
	goal    stream.Offset

	// Under load a peer never draws level, so it is near when it soon reaches a recent target.
	mark     stream.Offset
	markedAt Tick
}

// rest keeps idle time from counting as delay. It comes before each change of target or link.
func (p *peer) rest(target stream.Offset, now Tick) {
	if p.linked && p.at >= target {
		p.since = now
	}
}

func (p *peer) report(at, target stream.Offset, now Tick) {
	if !p.linked {
		p.mark, p.markedAt = target, now
	}
	if at > p.at {
		p.since = now
	}
	p.reported, p.linked, p.at = true, true, at
	p.rest(target, now)
}

func (p *peer) unlink(target stream.Offset, now Tick) {
	p.rest(target, now)
	p.linked, p.joining = false, false
}

// forget is for a peer whose log may no longer be the one that it reported on.
func (p *peer) forget() { *p = peer{since: p.since} }

// approach begins to wait for a peer that is out, if it is near.
func (p *peer) approach(target, end stream.Offset, now Tick) {
	switch {
	case p.joining || !p.linked || p.at < p.mark:
	case p.at >= target || (now-p.markedAt <= nearWithin && now-p.since <= nearWithin):
		p.joining, p.goal = true, end
	default:
		p.mark, p.markedAt = target, now
	}
}

// giveUp stops waiting for a peer that stalled while it was joining.
func (p *peer) giveUp(target stream.Offset, now Tick) {
	p.joining, p.mark, p.markedAt = false, target, now
}

func (p *peer) joined() bool { return p.joining && p.at >= p.goal }

func (p *peer) stalled(target stream.Offset, limit time.Duration, now Tick) bool {
	return p.at < target && now-p.since >= limit
}
