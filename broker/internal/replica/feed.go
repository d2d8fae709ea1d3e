package replica

import (
	"bytes"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/link"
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
	link    *outbound
	stream  int64
	offered bool
	open    bool
	next    stream.Offset
	// fresh is where the log ended as the stream opened.
	fresh   stream.Offset
	flight  []frame
	inBytes int
	// offering is set while the feed is in its pump's queue, to send its offer.
	offering bool
	// told is the marks that the peer was last sent, and has those of its last Ack. While telling, the
	// feed is in its pump's queue to send them again.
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

// send writes the feed's offer, which needs no room. It runs on the goroutine of the link's pump.
func (f *feed) send(p *pump) error {
	r := f.leader.r
	r.mu.Lock()
	if !f.offering || f.link.pump != p {
		r.mu.Unlock()
		return nil
	}
	f.offering, f.offered = false, true
	m := link.Message{Kind: link.Offer, Partition: r.id, Stream: f.stream, Term: r.view.Term(), Fence: r.copy.Fence, History: r.log.History()}
	r.mu.Unlock()
	return p.conn.Send(m)
}

// ship writes the feed's next frame, if it still holds the ticket. It too runs on that goroutine.
func (f *feed) ship(out *outbound, ticket int64, room int) error {
	r := f.leader.r
	r.mu.Lock()
	called := f.link == out && f.ticket == ticket
	if called {
		f.ticket = 0
	}
	if !called || !f.dueLocked() {
		r.mu.Unlock()
		return nil
	}
	m := link.Message{Kind: link.Append, Partition: r.id, Stream: f.stream}
	from, limit, read := f.next, f.limitLocked(), r.log.Read
	downloads := r.downloads
	// What acks wait for was checked on arrival, seconds ago at most, and the peer checks it again. If that
	// fails, the next stream verifies it here, and so tells whose fault it is.
	if f.class < classBounded && from >= f.fresh {
		read = r.log.ReadFresh
	}
	r.mu.Unlock()

	// The log is cut only after its streams are closed, so if this one is still open, the read was good.
	batches, err := read(from, limit, min(room, frameBytes))
	end := batches.End()
	var seed []byte
	if errors.Is(err, kerr.OffsetOutOfRange) {
		batches, seed, end, err = f.readBelowOrigin(from, limit, min(room, frameBytes))
	}
	if errors.Is(err, tier.ErrPending) || errors.Is(err, tier.ErrFailed) {
		f.pauseFor(m.Stream, downloads+1)
		return nil
	}
	var payload link.Payload = batches
	if seed != nil {
		m.Kind, payload = link.Seed, bytes.NewReader(seed)
	}
	booked, ping := f.sending(m.Stream, frame{end: end, bytes: payload.Len()}, err)
	defer batches.Close()
	if !booked {
		return nil
	}
	if ping {
		if err := out.conn.Send(pingMessage); err != nil {
			return err
		}
	}
	return out.conn.SendFrom(m, payload)
}

// pauseFor takes a stream out of its line until a download, so that the link goes on with the others.
func (f *feed) pauseFor(id, download int64) {
	f.leader.r.mu.Lock()
	defer f.leader.r.mu.Unlock()
	if f.stream == id {
		f.resumeAt = download
		f.scheduleLocked()
	}
}

// sending books a frame that was read for a stream, and reports whether to send it, and a ping first.
func (f *feed) sending(id int64, next frame, readErr error) (booked, ping bool) {
	l := f.leader
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	if f.stream != id {
		return false, false
	}
	if readErr != nil || next.bytes == 0 {
		if !log.Reported(readErr) {
			l.r.m.cfg.Logger.Error("cannot read the log for a peer", "partition", l.r.id, "offset", f.next, "error", readErr)
		}
		f.retryLocked()
		l.stepLocked()
		return false, false
	}
	f.next, f.inBytes, f.flight = next.end, f.inBytes+next.bytes, append(f.flight, next)
	if f.fillingLocked() {
		l.r.m.cfg.Metrics.Moved(next.bytes)
	}
	ping = f.link.sent(f.class, next.bytes)
	f.scheduleLocked()
	return true, ping
}

// answered takes a sink's Accept, Ack or End.
func (r *replica) answered(from *outbound, m link.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leader == nil {
		return
	}
	for _, f := range r.leader.feeds {
		if f.link != from || f.stream != m.Stream {
			continue
		}
		switch {
		case m.Kind == link.Accept && !f.open && m.Offset <= r.log.End():
			f.open, f.next, f.fresh = true, m.Offset, r.log.End()
		case m.Kind == link.Ack && f.open && m.Offset <= f.next:
			f.ackedLocked(m)
		default:
			f.retryLocked()
		}
		r.leader.stepLocked()
	}
}

func (f *feed) ackedLocked(m link.Message) {
	freed := 0
	for len(f.flight) > 0 && f.flight[0].end <= m.Offset {
		freed += f.flight[0].bytes
		f.flight = f.flight[1:]
	}
	f.inBytes -= freed
	if freed > 0 || m.Offset >= f.limitLocked() {
		f.pause = 0
	}

	l, now := f.leader, f.leader.r.m.now()
	// A peer may not join while it still has records that a Trim has answered for without it.
	if f.has = m.Marks; f.has.Start < min(l.marks.Start, m.Offset) && !f.awaitedLocked() {
		return
	}
	if f.standby != "" {
		l.state.StandbyAt(f.standby, m.Incarnation, m.Offset, now)
	} else {
		l.state.FollowerAt(decide.Member{Broker: f.follower, Session: f.link.conn.Peer.Session}, m.Offset, now)
	}
}
