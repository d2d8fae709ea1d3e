package replica

import (
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// frameBytes is how much one partition sends before the others on its link get a turn.
	frameBytes = 1 << 20
	// feedWindow is how many unacknowledged bytes one partition may have on a link: enough for
	// 160 MB/s at a round trip of 100 ms.
	feedWindow = 16 << 20

	// Most refusals mean that the sink's view is a moment behind, so the first retry is quick.
	firstReoffer = 5 * time.Millisecond
	lastReoffer  = 500 * time.Millisecond
)

// feed sends a leader's log to one follower, or what it has committed to one standby. All of it is
// guarded by the replica's mutex.
type feed struct {
	leader   *Leader
	follower stream.BrokerID
	standby  string // empty for a follower
	// zone is a follower's, unless it is the leader's too.
	zone string

	outflow
	reoffer *time.Timer
	pause   time.Duration
}

// outflow is a feed's present stream. It has no link while the peer is unreachable or has just refused.
type outflow struct {
	link    *sourceLink
	stream  int64
	offered bool
	open    bool
	next    stream.Offset
	// fresh is where the log ended as the stream opened.
	fresh   stream.Offset
	flight  []frame
	inBytes int
	// offering is set while the feed is in its link's queue, to send its offer.
	offering bool
	// told is the marks that the peer was last sent, and has those of its last Ack. While telling, the
	// feed is in its link's queue to send them again.
	told, has stream.Marks
	telling   bool
	// resumeAt is the count of the replica's downloads that a feed waits for, whose next records are offloaded.
	resumeAt int64
	// ticket is that of its place in the line of a class, or 0.
	ticket int64
	class  class
}

// frame is an Append that has not been acknowledged.
type frame struct {
	end   stream.Offset
	bytes int
}

// routeLocked moves the feed onto the link that it should use now.
func (f *feed) routeLocked() {
	r := f.leader.r
	sink := f.follower
	if f.standby != "" {
		sink = stream.NoBroker
		if c := r.view.Copy(f.standby, r.copy.Topic, r.id.Index); c.Revision != 0 && f.leader.state.Streams(f.standby) {
			sink = c.Leader.Broker
		}
	}
	if to := r.m.peers.pick(sink, r.id); to != f.link && f.reoffer == nil {
		f.closeLocked()
		f.link, f.stream = to, r.m.streams.Add(1)
	}
}

func (f *feed) closeLocked() {
	if f.link == nil {
		return
	}
	f.outflow = outflow{}
	switch l := f.leader; {
	case l.ended:
	case f.standby != "":
		l.state.StandbyGone(f.standby, l.r.m.now())
	default:
		l.state.FollowerGone(f.follower, l.r.m.now())
	}
}

// retryLocked closes a stream that failed, and offers a new one after a pause.
func (f *feed) retryLocked() {
	f.closeLocked()
	f.pause = min(max(2*f.pause, firstReoffer), lastReoffer)
	f.reoffer = time.AfterFunc(f.pause, func() {
		l := f.leader
		l.r.mu.Lock()
		defer l.r.mu.Unlock()
		if f.reoffer = nil; !l.ended {
			l.routeLocked()
		}
	})
}

// limitLocked is the end of what may be sent. Followers are sent records that the leader has yet
// to sync; a standby only what is committed, so that it never has to take any back.
func (f *feed) limitLocked() stream.Offset {
	if f.standby != "" {
		return f.leader.state.Committed()
	}
	return f.leader.state.End()
}

// classLocked ranks the feed on its link. Priorities do not count within a cluster.
func (f *feed) classLocked() class {
	state, priority := f.leader.state, class(f.leader.r.copy.Topic.Priority)
	switch {
	case f.standby == "" && state.AwaitsFollower(f.follower):
		return classAwaited
	case f.fillingLocked():
		return classMoving
	case f.standby == "":
		return classCatchUp
	case state.AwaitsStandby(f.standby):
		return classAwaited + priority
	case state.CatchingUp(f.standby):
		return classCatchUp + priority
	}
	return classBounded + priority
}

// fillingLocked reports whether the peer is a replica that a move adds, and is not in the ISR yet.
func (f *feed) fillingLocked() bool { return f.standby == "" && f.leader.r.copy.Filling(f.follower) }

// awaitedLocked reports whether the peer may count as in sync.
func (f *feed) awaitedLocked() bool {
	if f.standby != "" {
		return !f.leader.state.CatchingUp(f.standby)
	}
	return f.leader.state.AwaitsFollower(f.follower)
}

func (f *feed) dueLocked() bool {
	return f.open && f.next < f.limitLocked() && f.inBytes < feedWindow && f.resumeAt <= f.leader.r.downloads && !f.outrunsUploadsLocked()
}

func (f *feed) scheduleLocked() {
	if f.open && !f.telling && f.told != f.marksLocked() {
		f.telling = true
		f.link.enqueue(teller{f})
	}
	switch {
	case f.link == nil || f.offering:
	case !f.offered:
		f.offering = true
		f.link.enqueue(f)
	case f.dueLocked():
		if c := f.classLocked(); f.ticket == 0 || c != f.class {
			f.class, f.ticket = c, f.link.lineUp(f, c)
		}
	}
}

// excuseLocked keeps a standby from being dropped as silent while it is this end that sends nothing.
func (f *feed) excuseLocked() {
	if f.standby != "" && f.ticket != 0 && len(f.flight) == 0 && f.link.delivering() {
		f.leader.state.StandbyPassedOver(f.standby, f.leader.r.m.now())
	}
}
