package replica

import (
	"fmt"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
)

// intake is the one stream that a replica takes: a follower's from its leader, or a standby
// leader's from the active leader. All of it is guarded by the replica's mutex.
type intake struct {
	r    *replica
	link *peerLink
	// offer is kept without its history.
	offer decide.Offer
	// An intake that has ended stays in place, so that an older offer is still refused.
	ended bool
	// overtaken is set once a later leader has made an offer, which the view is too old to take.
	overtaken bool
	acked     stream.Offset // -1 before the first
	queued    bool
	// marks is what the source has said, and told what it was told.
	marks, told stream.Marks
}

// offered answers an Offer: it cuts what diverges from the source's log, and accepts the stream.
func (r *replica) offered(from *peerLink, m link.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.observeLocked(); r.retired {
		return decide.ErrStale
	}
	var last decide.Offer
	if r.intake != nil {
		last = r.intake.offer
	}
	offer := decide.Offer{Source: from.conn.Peer.Broker, Seat: decide.Seat{Term: m.Term, Fence: m.Fence}, Stream: m.Stream, History: m.History}
	cut, err := decide.Reconcile(r.view.View, r.copy, r.m.self, r.log.History(), last, offer)
	if err != nil {
		if r.intake != nil && (m.Term > last.Seat.Term || m.Term == last.Seat.Term && m.Fence > last.Seat.Fence) {
			r.intake.overtaken = true
			r.wakeWatchersLocked()
		}
		return err
	}
	if r.intake != nil {
		r.intake.endLocked(decide.ErrStale)
	}
	if err := r.cutLocked(cut); err != nil {
		return err
	}
	offer.History = stream.History{}
	r.intake = &intake{r: r, link: from, offer: offer, acked: -1}
	from.enqueue(note{Kind: link.Accept, Partition: r.id, Stream: offer.Stream, Offset: r.log.End()})
	r.intake.scheduleLocked()
	return nil
}

// took takes an Append, a Seed or Marks. One of any stream but the present is dropped: that has had its End.
func (r *replica) took(from *peerLink, m link.Message) {
	var err error
	if m.Kind == link.Append {
		err = checkBatches(m.Data)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	in := r.intake
	if in == nil || in.ended || in.link != from || in.offer.Stream != m.Stream {
		return
	}
	if m.Kind == link.Marks {
		in.marks = m.Marks
		r.wakeWatchersLocked()
	} else if err == nil {
		err = r.growLocked(m)
		r.wakeWatchersLocked() // A marker moves the last stable offset.
	}
	if err == nil {
		err = in.followMarksLocked()
	}
	if err != nil {
		if !log.Reported(err) {
			r.m.cfg.Logger.Error("cannot take a peer's batches", "topic", r.copy.Topic.Name, "partition", r.id.Index, "error", err)
		}
		in.endLocked(err)
	}
}

func (r *replica) growLocked(m link.Message) (err error) {
	end := r.log.End()
	// Only a follower that may serve consumers is told what is visible.
	r.log.SetUnread(r.leader == nil && r.intake.marks.Visible == 0)
	if m.Kind == link.Append {
		err = r.log.Append(beginningAt(end, m.Data))
	} else if err = r.log.Reseed(m.Data); err == nil && end > 0 && r.log.Start() > end {
		r.m.cfg.Logger.Warn("reseeded: the source had deleted records that this replica never got",
			"topic", r.copy.Topic.Name, "partition", r.id.Index, "from", end, "to", r.log.Start())
	}
	if r.leader != nil {
		return r.leader.grownLocked(err, false)
	}
	return err
}

// beginningAt shortens a filler that begins below a log's end: the source has compacted across it.
func beginningAt(end stream.Offset, batches []byte) []byte {
	if h, err := batch.ParseHeader(batches); err == nil && h.IsFiller() && h.Base < end && end < h.End() {
		return append(batch.Filler(end, h.End(), h.Epoch), batches[h.Size:]...)
	}
	return batches
}

func checkBatches(b []byte) error {
	for len(b) > 0 {
		h, err := batch.Check(b)
		if err != nil {
			return fmt.Errorf("damaged on the source's disk or on the way: %w", err)
		}
		b = b[h.Size:]
	}
	return nil
}

func (in *intake) endLocked(reason error) {
	if !in.ended {
		in.ended = true
		in.r.wakeWatchersLocked()
		in.link.enqueue(refusal(in.r.id, in.offer.Stream, reason))
	}
}

func refusal(p stream.Partition, id int64, reason error) note {
	return note{Kind: link.End, Partition: p, Stream: id, Data: []byte(reason.Error())}
}

// newsLocked is what to acknowledge, if the source has not been told it: what a follower has synced,
// or what a standby has committed, and its marks.
func (in *intake) newsLocked() (at stream.Offset, marks stream.Marks, due bool) {
	r := in.r
	at, due = r.log.Durable(), !in.ended
	if l := r.leader; l != nil {
		at, due = l.state.Committed(), due && l.state.Confirmable()
	}
	marks = stream.Marks{Start: r.startedLocked(), Clean: r.cleanLocked(), Offloaded: r.owedLocked()}
	return at, marks, due && (at > in.acked || marks != in.told)
}

func (in *intake) scheduleLocked() {
	if in.queued {
		return
	}
	if _, _, in.queued = in.newsLocked(); in.queued {
		in.link.enqueue(in)
	}
}

// send writes one Ack for all that has happened since the last.
func (in *intake) send(p *peerLink) error {
	r := in.r
	r.mu.Lock()
	at, marks, ok := in.newsLocked()
	if in.queued = false; !ok {
		r.mu.Unlock()
		return nil
	}
	in.acked, in.told = at, marks
	ack := link.Message{Kind: link.Ack, Partition: r.id, Stream: in.offer.Stream, Offset: at, Incarnation: r.copy.Incarnation, Marks: marks}
	r.mu.Unlock()
	return p.conn.Send(ack)
}
