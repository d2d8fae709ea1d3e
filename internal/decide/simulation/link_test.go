package simulation

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// feed is a leader's end of its stream to a follower or a standby.
type feed struct {
	r        *replica
	follower stream.BrokerID
	standby  string
	wire     *wire
	pausing  bool
}

// wire is one stream, between two processes. Each way is in order. The source may give it up at
// any time, and what was sent still arrives, however late.
type wire struct {
	feed    *feed
	sink    *broker
	session stream.Session
	// arrival is when the last message each way is due.
	arrival [2]decide.Tick
	open    bool
	next    stream.Offset
	acked   stream.Offset
}

const toSink, toSource = 0, 1

func bit(region string) int { return 1 << slices.Index(regions, region) }

func (w *world) blockedUntil(a, b *broker) decide.Tick {
	until := max(w.now, a.isolatedUntil, b.isolatedUntil)
	if a.region != b.region {
		until = max(until, w.wanCutUntil[bit(a.region)|bit(b.region)])
	}
	return until
}

func (w *world) linksChanged() {
	for _, b := range w.brokers {
		for _, r := range b.replicas {
			r.step()
		}
	}
	for _, c := range w.controllers {
		c.wake()
	}
}

func (x *wire) send(way int, deliver func()) {
	w := x.feed.r.w
	due := max(x.arrival[way], w.blockedUntil(x.feed.r.b, x.sink)+w.delay(w.lateMessages))
	if w.stormy() && w.chance(w.loss/10) {
		due = time.Hour // Lost, with all that follows it.
	}
	if x.arrival[way] = due; due > w.now+linkTimeout {
		w.after(linkTimeout, x.giveUp)
	}
	w.at(due, func() {
		if (way == toSink && x.sink.session == x.session) || (way == toSource && x.feed.wire == x) {
			deliver()
		}
	})
}

func (x *wire) giveUp() {
	if f := x.feed; f.wire == x {
		f.close()
		f.pausing = true
		f.r.b.after(f.r.w.upTo(time.Second), func() { f.pausing = false; f.r.step() })
		f.r.step()
	}
}

func (f *feed) close() {
	switch {
	case f.wire == nil:
	case f.standby != "":
		f.r.leader.StandbyGone(f.standby, f.r.w.now)
	default:
		f.r.leader.FollowerGone(f.follower, f.r.w.now)
	}
	f.wire = nil
}

func (f *feed) step() {
	r, w := f.r, f.r.w
	sink, limit := w.brokers[f.follower], r.leader.End()
	if f.standby != "" {
		c := r.b.view.Copy(f.standby, r.copy.Topic, r.copy.ID.Index)
		if sink, limit = w.brokers[c.Leader.Broker], r.leader.Committed(); c.Revision == 0 || !r.leader.Streams(f.standby) {
			f.close()
			return
		}
	}
	if x := f.wire; x != nil && (x.sink != sink || x.session != sink.session) {
		f.close()
	}
	switch x, id := f.wire, r.copy.ID; {
	case x == nil && !f.pausing && sink.session != 0 && w.blockedUntil(r.b, sink) == w.now:
		x = &wire{feed: f, sink: sink, session: sink.session, acked: -1}
		f.wire = x
		offer := decide.Offer{Source: r.b.id, Seat: r.seat, Stream: w.next(), History: r.log.describe().History}
		x.send(toSink, func() {
			if to := sink.replica(id); to == nil || !to.offered(x, offer) {
				x.send(toSource, x.giveUp)
			}
		})
	case x != nil && x.open && x.next < limit:
		base, records := x.next, r.log.between(x.next, limit)
		if records[0].inGap() {
			records = records[:1] // A marker may be split over frames.
			defer f.step()
		}
		x.next = records.end()
		x.send(toSink, func() {
			if to := sink.replica(id); to != nil && to.intake == x {
				if to.log.end() != base {
					w.fail("broker %d is sent offset %d, and its log ends at %d", sink.id, base, to.log.end())
				}
				to.append(records...)
			}
		})
	}
}

func (r *replica) offered(x *wire, offer decide.Offer) bool {
	cut, err := decide.Reconcile(r.b.view, r.copy, r.b.self(), r.log.describe().History, r.taken, offer)
	if err != nil {
		return false
	}
	r.endIntake()
	if cut.To < r.log.end() {
		r.cut(cut)
	}
	r.intake, r.taken = x, offer
	end := r.log.end()
	x.send(toSource, func() {
		x.open, x.next = true, end
		x.feed.r.step()
	})
	r.step()
	return true
}

func (r *replica) endIntake() {
	if x := r.intake; x != nil {
		r.intake = nil
		x.send(toSource, x.giveUp)
	}
}

func (r *replica) acknowledge() {
	x, at := r.intake, r.log.durable
	if r.leader != nil {
		at = r.leader.Committed()
	}
	if x == nil || at <= x.acked || (r.leader != nil && !r.leader.Confirmable()) {
		return
	}
	x.acked = at
	self, incarnation := r.b.self(), r.copy.Incarnation
	x.send(toSource, func() {
		if f := x.feed; f.standby != "" {
			f.r.leader.StandbyAt(f.standby, incarnation, at, r.w.now)
		} else {
			f.r.leader.FollowerAt(self, at, r.w.now)
		}
		x.feed.r.step()
	})
}
