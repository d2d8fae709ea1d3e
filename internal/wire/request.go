// Package wire is the server's side of Kafka's framing: it reads requests within limits, and writes
// responses. Message bodies are kmsg's, except where kmsg would cost too much memory or a copy.
package wire

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrProtocol marks a request that is malformed or over a limit. Its connection must be closed.
var ErrProtocol = errors.New("bad request")

// MaxEntries is the most topics, partitions, names and the like, counted together, in one request.
const MaxEntries = 1 << 17

// maxStringBytes is Kafka's limit, though flexible versions could encode more. Handlers look a topic's
// name up for each of its partitions, so one of megabytes would keep a core busy for many seconds.
const maxStringBytes = 32_767

var (
	errMalformed      = errors.New("its fields do not fit in its frame")
	errTooManyEntries = fmt.Errorf("it lists more than %d topics, partitions and the like; split it", MaxEntries)
	errLongString     = fmt.Errorf("it has a name or other string of over %d bytes", maxStringBytes)
)

// Header is the part of a request's header that every version of every request has.
type Header struct {
	Key, Version  int16
	CorrelationID int32
}

const headerSize = 8

// Frame is one request that has been read whole.
type Frame struct {
	Header
	// Size is the request's length in bytes.
	Size int
	// Decode sets Entries, which counts the elements of all arrays, and NameBytes, which counts the
	// bytes of its strings.
	Entries, NameBytes int

	data  []byte // what follows Header
	claim claim
}

// Decode parses the rest of the frame, and returns the request and the id that its client gave.
// The records of a Produce request point into the frame, and must not be used after Handled.
func (f *Frame) Decode() (req kmsg.Request, clientID string, err error) {
	req = kmsg.RequestForKey(f.Key)
	if req == nil || f.Version < 0 || f.Version > req.MaxVersion() {
		return nil, "", fmt.Errorf("%w: version %d of key %d is unknown", ErrProtocol, f.Version, f.Key)
	}
	req.SetVersion(f.Version)
	r := &kbin.Reader{Src: f.data}
	if id := r.NullableString(); id != nil {
		clientID = *id
	}
	if req.IsFlexible() {
		skipTags(r)
	}
	var size extent
	produce, isProduce := req.(*kmsg.ProduceRequest)
	switch {
	case !r.Ok():
		err = r.Complete()
	case isProduce:
		err = decodeProduce(r, produce)
		size.addProduce(produce)
	default:
		if err = req.ReadFrom(r.Src); err == nil {
			size.add(reflect.ValueOf(req))
		}
	}
	f.Entries, f.NameBytes = size.entries, size.textBytes
	switch {
	case size.entries > MaxEntries || errors.Is(err, errTooManyEntries):
		err = errTooManyEntries
	case err != nil:
		err = errMalformed // kmsg's own words are about responses.
	case size.longest > maxStringBytes:
		err = errLongString
	}
	if err != nil {
		return nil, "", fmt.Errorf("%w: %s v%d: %w", ErrProtocol, kmsg.NameForKey(f.Key), f.Version, err)
	}
	return req, clientID, nil
}

// Token is the whole of a frame from [Reader.NextToken].
func (f *Frame) Token() []byte { return f.data }

// Handled frees the frame's memory for the next request, while it is still in the processor's cache. The
// frame counts against the budget all the same, which therefore bounds what awaits an ack.
func (f *Frame) Handled() {
	// Other requests' bytes may be kept by their handlers, as a group keeps its assignments.
	if f.Key == kmsg.Produce.Int16() {
		recycle(f.data)
	}
	f.data = nil
}

// Release returns the frame's bytes to the budget. Call it once, when the request has been answered.
func (f *Frame) Release() {
	f.Handled()
	f.claim.release()
}

// Charged reports whether the frame counts against the budget.
func (f *Frame) Charged() bool { return f.claim.lane != nil }

// Uncharge takes the frame off the budget early, for a wait that must not hold back other clients. The
// caller then bounds its memory.
func (f *Frame) Uncharge() { f.claim.release() }

// decodeProduce stands in for kmsg, which trusts an array's length and keeps unknown tags, and so
// may allocate 40 times the size of a request. Only Produce is large enough for that to matter.
func decodeProduce(r *kbin.Reader, req *kmsg.ProduceRequest) error {
	flexible := req.IsFlexible()
	nullable, str, bytes, arrayLen, endStruct := r.NullableString, r.String, r.NullableBytes, r.ArrayLen, func() {}
	if flexible {
		nullable, str, bytes, arrayLen = r.CompactNullableString, r.CompactString, r.CompactNullableBytes, r.CompactArrayLen
		endStruct = func() { skipTags(r) }
	}
	entries := 0
	count := func() int {
		n := int(max(arrayLen(), 0))
		if entries += n; entries > MaxEntries {
			return 0
		}
		return n
	}

	if req.Version >= 3 {
		req.TransactionID = nullable()
	}
	req.Acks, req.TimeoutMillis = r.Int16(), r.Int32()
	req.Topics = make([]kmsg.ProduceRequestTopic, count())
	for i := range req.Topics {
		t := &req.Topics[i]
		if req.Version >= 13 {
			t.TopicID = r.Uuid()
		} else {
			t.Topic = str()
		}
		t.Partitions = make([]kmsg.ProduceRequestTopicPartition, count())
		for j := range t.Partitions {
			t.Partitions[j].Partition, t.Partitions[j].Records = r.Int32(), bytes()
			endStruct()
		}
		endStruct()
	}
	endStruct()
	if entries > MaxEntries {
		return errTooManyEntries
	}
	return r.Complete()
}

func skipTags(r *kbin.Reader) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}
