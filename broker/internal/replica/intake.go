package replica

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/stream"
)

// errStale is the routine refusal: the two ends' views differ, or a later stream has replaced this.
var errStale = errors.New("not the stream that this replica follows now")

// intake is the one stream that a replica takes: a follower's from its leader, or a standby
// leader's from the active leader. All of it is guarded by the replica's mutex.
type intake struct {
	r      *replica
	link   *pump
	fence  stream.Fence
	stream int64
	// An intake that has ended stays in place, so that an older offer is still refused.
	ended  bool
	acked  stream.Offset // -1 before the first
	queued bool
}

// offered answers an Offer: it cuts what diverges from the source's log, and accepts the stream.
func (r *replica) offered(from *pump, offer link.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observeLocked()
	cut, err := r.reconcileLocked(from.conn.Peer.Broker, offer)
	if err != nil {
		return err
	}
	if r.intake != nil {
		r.intake.endLocked(errStale)
	}
	if err := r.cutLocked(cut); err != nil {
		return err
	}
	r.intake = &intake{r: r, link: from, fence: offer.Fence, stream: offer.Stream, acked: -1}
	from.enqueue(note{Kind: link.Accept, Partition: r.id, Stream: offer.Stream, Offset: r.log.End()})
	r.intake.scheduleLocked()
	return nil
}

func (r *replica) reconcileLocked(source stream.BrokerID, offer link.Message) (decide.Cut, error) {
	if r.retired || offer.Term != r.view.Term() {
		return decide.Cut{}, errStale
	}
	// An offer that was overtaken describes a shorter log than the one since taken from its source.
	if in := r.intake; in != nil && cmp.Or(cmp.Compare(offer.Fence, in.fence), cmp.Compare(offer.Stream, in.stream)) <= 0 {
		return decide.Cut{}, errStale
	}
	active := r.view.Copy(r.view.Active(), r.copy.Topic, r.id.Index)
	switch {
	case r.leader == nil && source == r.copy.Leader.Broker && offer.Fence == r.copy.Fence:
		return decide.Follow(r.log.History(), offer.History, offer.Term), nil
	case r.leader != nil && !r.leader.active && slices.Contains(active.Replicas, source):
		// Any leader of this term will do, even a deposed one: it sends only what was committed.
		return decide.Mirror(r.log.History(), offer.History, offer.Term, r.view.OutOfSync(r.copy.Region, r.id))
	}
	return decide.Cut{}, errStale
}

func (r *replica) cutLocked(cut decide.Cut) error {
	end := r.log.End()
	if cut.To == end {
		return nil
	}
	if l := r.leader; l != nil {
		for _, f := range l.feeds {
			f.closeLocked()
		}
		defer func() {
			l.state.Rewind(r.log.Durable(), r.log.End(), r.m.now())
			l.routeLocked()
		}()
	}
	if !cut.SetAside {
		return r.log.Truncate(cut.To)
	}
	r.m.cfg.Logger.Info("setting a tail aside", "topic", r.copy.Topic.Name, "partition", r.id.Index, "from", cut.To, "to", end)
	return r.log.SetAside(cut.To)
}

// appended takes an Append. One of any stream but the present is dropped: that has had its End.
func (r *replica) appended(from *pump, m link.Message) {
	err := checkBatches(m.Data)
	r.mu.Lock()
	defer r.mu.Unlock()
	in := r.intake
	if in == nil || in.ended || in.link != from || in.stream != m.Stream {
		return
	}
	switch {
	case err != nil:
	case r.leader != nil:
		err = r.leader.appendLocked(m.Data)
	default:
		err = r.log.Append(m.Data)
	}
	if err != nil {
		r.m.cfg.Logger.Error("cannot take a peer's batches", "topic", r.copy.Topic.Name, "partition", r.id.Index, "error", err)
		in.endLocked(err)
	}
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
		in.link.enqueue(refusal(in.r.id, in.stream, reason))
	}
}

func refusal(p stream.Partition, id int64, reason error) note {
	return note{Kind: link.End, Partition: p, Stream: id, Data: []byte(reason.Error())}
}

// newsLocked is the offset to acknowledge, if the source has not been told it: what a follower has
// synced, or what a standby has committed.
func (in *intake) newsLocked() (stream.Offset, bool) {
	if l := in.r.leader; l != nil {
		at := l.state.Committed()
		return at, !in.ended && at > in.acked && l.state.Confirmable()
	}
	at := in.r.log.Durable()
	return at, !in.ended && at > in.acked
}

func (in *intake) scheduleLocked() {
	if _, ok := in.newsLocked(); ok && !in.queued {
		in.queued = true
		in.link.enqueue(in)
	}
}

// send writes one Ack for all that has happened since the last.
func (in *intake) send(p *pump) error {
	r := in.r
	r.mu.Lock()
	at, ok := in.newsLocked()
	if in.queued = false; !ok {
		r.mu.Unlock()
		return nil
	}
	in.acked = at
	ack := link.Message{Kind: link.Ack, Partition: r.id, Stream: in.stream, Offset: at, Incarnation: r.copy.Incarnation}
	r.mu.Unlock()
	return p.conn.Send(ack)
}
