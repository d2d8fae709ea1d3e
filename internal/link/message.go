// Package link is the protocol between Holdfast's own processes. One link carries the streams of
// all the partitions that a leader has for one peer, be it a follower or, through a mirror worker,
// a standby's leader. Probes use it too.
//
// Every frame is a big-endian uint32 length, then a kind byte, then the kind's fields. A link opens
// with a [Hello] each way, which carries the version. A partition's stream then goes:
//
//	source                    sink
//	Offer   ───────────────►          the leader's term, fence and history
//	        ◄───────────────  Accept  the sink's log end, once it has cut what diverged
//	Append  ───────────────►          whole batches, without waiting for acks
//	Seed    ───────────────►          in place of batches that retention has deleted
//	Marks   ───────────────►          where the log starts, and how far it may be cleaned and shown
//	        ◄───────────────  Ack     what a follower has synced, or a standby has committed
//	        ◄───────────────  End     the sink refuses, or no longer takes, this stream
package link

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/holdfast/holdfast/internal/stream"
)

// Kind is a frame's type.
type Kind uint8

// The kinds. Those before Offer belong to no stream.
const (
	hello Kind = iota + 1
	Heartbeat
	Report
	Receipt
	Offer
	Accept
	Append
	Ack
	End
	Seed
	Marks
	// Forwarded belongs to no stream either. Its Data is package forward's.
	Forwarded
)

func (k Kind) streamed() bool { return Offer <= k && k <= Marks }

// Message is one frame. Which fields it uses depends on its kind.
type Message struct {
	Kind      Kind
	Partition stream.Partition
	// Stream rises with each Offer of one source process, so that a late frame can be told apart.
	Stream int64

	// Revision is that of the sender's view, in a Heartbeat to a probe.
	Revision stream.Revision
	// Bytes is how much Append data the sink has read since its last Receipt. A Receipt of none from
	// the source is a ping: the sink sends one like it, and a Receipt for the next Append at once.
	Bytes int

	Term    stream.Term    // Offer
	Fence   stream.Fence   // Offer
	History stream.History // Offer

	Offset      stream.Offset      // Accept, Ack
	Incarnation stream.Incarnation // Ack
	Marks       stream.Marks       // Ack, Marks

	// Data is an Append's batches, a Seed's origin, an End's reason, or a Report's JSON.
	Data []byte
}

var errMalformed = errors.New("malformed link frame")

// appendFields encodes all but Data, which is the rest of the frame.
func (m *Message) appendFields(b []byte) []byte {
	b = append(b, byte(m.Kind))
	if m.Kind.streamed() {
		b = kbin.AppendUuid(b, m.Partition.Topic)
		b = kbin.AppendInt32(b, m.Partition.Index)
		b = kbin.AppendInt64(b, m.Stream)
	}
	switch m.Kind {
	case Heartbeat:
		b = kbin.AppendInt64(b, int64(m.Revision))
	case Receipt:
		b = kbin.AppendUint32(b, uint32(m.Bytes))
	case Offer:
		b = kbin.AppendInt32(b, int32(m.Term))
		b = kbin.AppendInt64(b, int64(m.Fence))
		b = kbin.AppendInt64(b, int64(m.History.End))
		b = kbin.AppendArrayLen(b, len(m.History.Epochs))
		for _, e := range m.History.Epochs {
			b = kbin.AppendInt32(b, int32(e.Epoch))
			b = kbin.AppendInt64(b, int64(e.Start))
		}
	case Accept, Ack:
		b = kbin.AppendInt64(b, int64(m.Offset))
		b = kbin.AppendInt64(b, int64(m.Incarnation))
	}
	if m.Kind == Ack || m.Kind == Marks {
		for _, mark := range m.Marks.All() {
			b = kbin.AppendInt64(b, int64(*mark))
		}
	}
	return b
}

// parse decodes a frame without its length. Data points into it.
func parse(frame []byte) (Message, error) {
	r := kbin.Reader{Src: frame}
	m := Message{Kind: Kind(r.Int8())}
	if m.Kind < hello || m.Kind > Forwarded {
		return Message{}, fmt.Errorf("%w: unknown kind %d", errMalformed, m.Kind)
	}
	if m.Kind.streamed() {
		m.Partition = stream.Partition{Topic: r.Uuid(), Index: r.Int32()}
		m.Stream = r.Int64()
	}
	switch m.Kind {
	case Heartbeat:
		m.Revision = stream.Revision(r.Int64())
	case Receipt:
		m.Bytes = int(r.Uint32())
	case Offer:
		m.Term, m.Fence = stream.Term(r.Int32()), stream.Fence(r.Int64())
		m.History.End = stream.Offset(r.Int64())
		last := stream.EpochStart{Epoch: stream.NoEpoch, Start: -1}
		for range r.ArrayLen() {
			e := stream.EpochStart{Epoch: stream.Epoch(r.Int32()), Start: stream.Offset(r.Int64())}
			if e.Epoch <= last.Epoch || e.Start <= last.Start || e.Start >= m.History.End {
				return Message{}, fmt.Errorf("%w: the history does not rise", errMalformed)
			}
			m.History.Epochs, last = append(m.History.Epochs, e), e
		}
	case Accept, Ack:
		m.Offset, m.Incarnation = stream.Offset(r.Int64()), stream.Incarnation(r.Int64())
	}
	if m.Kind == Ack || m.Kind == Marks {
		for _, mark := range m.Marks.All() {
			if *mark = stream.Offset(r.Int64()); *mark < 0 {
				return Message{}, errMalformed
			}
		}
	}
	if !r.Ok() || m.Partition.Index < 0 || m.Offset < 0 || m.History.End < 0 {
		return Message{}, errMalformed
	}
	if len(r.Src) > 0 {
		m.Data = r.Src
	}
	return m, nil
}
