package forward

// A link of batches carries frames one way and acks the other, each as the Data of a [link.Forwarded].
// Integers are big-endian, and strings and bytes have their lengths before them, as in Kafka.
//
//	frame   count of ended runs, their ids, then batches to the end
//	batch   id, run, flags, timeout, sender, topic, partition, records
//	sender  principal, role, host, client id, transactional id, the request's version and acks
//	acks    id, fate, flags, code, message, base offset, log start, append time, throttle; to the end

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
)

const (
	// Window is the weight of unanswered batches from which a gateway sends no more on a link.
	Window = 64 << 20
	// MaxRecordBytes is above any topic's max.message.bytes, and leaves a batch room in a link's frame.
	MaxRecordBytes = 16<<20 + 256<<10
	// LargeBytes is the size from which a batch neither waits for others nor is copied to join them.
	LargeBytes = 16 << 10

	// batchOverhead is what a batch weighs besides its bytes.
	batchOverhead = 512
)

// ErrMalformed means that a frame, a sender or an ack cannot be read.
var ErrMalformed = errors.New("malformed frame of forwarded batches")

// BatchID names one sending of a batch on a link.
type BatchID int64

// RunID names batches of one client connection to one partition, each sent while the one before was
// unanswered. A broker appends them in order, and none after one has had an ack that [Ack.Halts].
type RunID int64

// Sender is what the batches of one Produce request share.
type Sender struct {
	Caller
	ClientID        string
	TransactionalID *string
	Version, Acks   int16
}

// Encode returns what [Batch.Sender] holds. Its strings must be within Kafka's limit.
func (s Sender) Encode() []byte {
	b := kbin.AppendCompactString(nil, s.Principal)
	b = kbin.AppendInt8(b, int8(s.Role))
	b = kbin.AppendCompactString(b, s.Host)
	b = kbin.AppendCompactString(b, s.ClientID)
	b = kbin.AppendCompactNullableString(b, s.TransactionalID)
	return kbin.AppendInt16(kbin.AppendInt16(b, s.Version), s.Acks)
}

// ParseSender keeps no reference to b.
func ParseSender(b []byte) (Sender, error) {
	r := kbin.Reader{Src: b}
	s := Sender{
		Caller:   Caller{Principal: r.CompactString(), Role: trust.Role(r.Int8()), Host: r.CompactString()},
		ClientID: r.CompactString(), TransactionalID: r.CompactNullableString(), Version: r.Int16(), Acks: r.Int16(),
	}
	if !r.Ok() || len(r.Src) > 0 {
		return Sender{}, ErrMalformed
	}
	return s, nil
}

// Batch is what a Produce request has for one partition.
type Batch struct {
	ID  BatchID
	Run RunID
	// First is set for one batch of each request that a broker gets a part of, which counts requests by it.
	First bool
	// InTurn says that the client has sat out all of its last throttle, and sent nothing else since.
	InTurn bool
	// TimeoutMillis is what is left of the request's.
	TimeoutMillis int32
	Sender        []byte
	Topic         string
	Partition     int32
	Records       []byte
}

// Weight is what the batch takes of the [Window].
func (b *Batch) Weight() int { return batchOverhead + len(b.Sender) + len(b.Topic) + len(b.Records) }

// Frame builds one frame, and is then a [link.Payload].
type Frame struct {
	fields []byte
	// large are the records that were not copied, each with its place in fields.
	large []insert
	size  int
}

type insert struct {
	at      int
	records []byte
}

// Begin empties the frame. The broker may forget the ended runs, of which no batch is to come.
func (f *Frame) Begin(ended []RunID) {
	clear(f.large)
	f.fields, f.large, f.size = kbin.AppendArrayLen(f.fields[:0], len(ended)), f.large[:0], 0
	for _, id := range ended {
		f.fields = kbin.AppendInt64(f.fields, int64(id))
	}
}

// Add keeps a reference to large records, until the next Begin.
func (f *Frame) Add(b *Batch) {
	out := kbin.AppendInt64(kbin.AppendInt64(f.fields, int64(b.ID)), int64(b.Run))
	out = kbin.AppendInt32(kbin.AppendBool(kbin.AppendBool(out, b.First), b.InTurn), b.TimeoutMillis)
	out = kbin.AppendString(kbin.AppendBytes(out, b.Sender), b.Topic)
	out = kbin.AppendInt32(kbin.AppendInt32(out, b.Partition), int32(len(b.Records)))
	if len(b.Records) < LargeBytes {
		f.fields = append(out, b.Records...)
		return
	}
	f.fields, f.large, f.size = out, append(f.large, insert{len(out), b.Records}), f.size+len(b.Records)
}

// Len is the frame's size in bytes.
func (f *Frame) Len() int { return len(f.fields) + f.size }

// WriteTo writes the frame, to a socket in one call.
func (f *Frame) WriteTo(w io.Writer) (int64, error) {
	parts, from := make(net.Buffers, 0, 2*len(f.large)+1), 0
	for _, l := range f.large {
		parts, from = append(parts, f.fields[from:l.at], l.records), l.at
	}
	parts = append(parts, f.fields[from:])
	return parts.WriteTo(w)
}

// ParseFrame calls its functions in the frame's order, until one fails or the rest is malformed. A
// batch's bytes point into data.
func ParseFrame(data []byte, ended func(RunID), each func(Batch) error) error {
	r := kbin.Reader{Src: data}
	for range r.ArrayLen() {
		if id := RunID(r.Int64()); r.Ok() {
			ended(id)
		}
	}
	for topic := ""; r.Ok() && len(r.Src) > 0; {
		b := Batch{ID: BatchID(r.Int64()), Run: RunID(r.Int64()), First: r.Bool(), InTurn: r.Bool(), TimeoutMillis: r.Int32(), Sender: r.Span(int(r.Int32()))}
		if name := r.Span(int(r.Int16())); string(name) != topic {
			topic = string(name)
		}
		b.Topic, b.Partition, b.Records = topic, r.Int32(), r.Span(int(r.Int32()))
		if !r.Ok() {
			break
		}
		if err := each(b); err != nil {
			return err
		}
	}
	if !r.Ok() {
		return ErrMalformed
	}
	return nil
}

// Fate says what a gateway may do with a batch.
type Fate int8

// The fates.
const (
	// Settled is an ack, or an error that its producer does not retry.
	Settled Fate = iota
	// Refused is an error that its producer retries.
	Refused
	// Unwritten is a batch to send again: this broker does not lead, or the run has halted.
	Unwritten
	// Unknown is a batch whose leader was deposed after the append. It may or may not be kept.
	Unknown
)

// Ack is a broker's answer to a batch. One with acks=0 gets it too, once it is appended.
type Ack struct {
	ID   BatchID
	Fate Fate
	// InTurn says that the batch was charged to a quota, and that Throttle covers all the debt.
	InTurn         bool
	Code           int16
	Message        *string
	Base, LogStart stream.Offset
	AppendTime     int64
	// Throttle is how long the client is to be left unread.
	Throttle time.Duration
}

// Halts reports whether the batch may come again, so that no later one of its run may be appended.
func (a *Ack) Halts() bool { return a.Fate != Settled }

// AppendTo adds the ack to a frame of them.
func (a *Ack) AppendTo(b []byte) []byte {
	b = kbin.AppendBool(kbin.AppendInt8(kbin.AppendInt64(b, int64(a.ID)), int8(a.Fate)), a.InTurn)
	b = kbin.AppendNullableString(kbin.AppendInt16(b, a.Code), a.Message)
	b = kbin.AppendInt64(kbin.AppendInt64(b, int64(a.Base)), int64(a.LogStart))
	return kbin.AppendInt64(kbin.AppendInt64(b, a.AppendTime), int64(a.Throttle))
}

// ParseAcks appends a frame's acks to acks. They keep no reference to data.
func ParseAcks(acks []Ack, data []byte) ([]Ack, error) {
	for r := (kbin.Reader{Src: data}); len(r.Src) > 0; {
		a := Ack{
			ID: BatchID(r.Int64()), Fate: Fate(r.Int8()), InTurn: r.Bool(), Code: r.Int16(), Message: r.NullableString(),
			Base: stream.Offset(r.Int64()), LogStart: stream.Offset(r.Int64()), AppendTime: r.Int64(), Throttle: time.Duration(r.Int64()),
		}
		if !r.Ok() || a.Fate < Settled || a.Fate > Unknown || a.Halts() && a.Code == 0 {
			return nil, ErrMalformed
		}
		acks = append(acks, a)
	}
	return acks, nil
}
