package replica

import (
	"bytes"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/internal/link"
)

// send writes the feed's offer, which needs no room. It runs on the link's writer.
func (f *feed) send(p *peerLink) error {
	r := f.leader.r
	r.mu.Lock()
	if !f.offering || f.link.peerLink != p {
		r.mu.Unlock()
		return nil
	}
	f.offering, f.offered = false, true
	m := link.Message{Kind: link.Offer, Partition: r.id, Stream: f.stream, Term: r.view.Term(), Fence: r.copy.Fence, History: r.log.History()}
	r.mu.Unlock()
	return p.conn.Send(m)
}

// ship writes the feed's next frame, if it still holds the ticket. It too runs on that goroutine.
func (f *feed) ship(out *sourceLink, ticket int64, room int) error {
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
