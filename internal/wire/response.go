package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// DirectBytes is the size from which records go straight to the connection. Below it, a copy
	// costs less than the system calls that it saves.
	DirectBytes = 32 << 10

	bufferBytes = 64 << 10
	// copyBytes is about what a file's range and TLS take to copy records.
	copyBytes           = 52 << 10
	maxPooledEncodeSize = 256 << 10
)

// A connection holds these only while it writes.
var (
	encodings = sync.Pool{New: func() any { return new([]byte) }}
	writers   = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, bufferBytes) }}
)

// Records is a run of record batches that can write itself, as a range of a file does by sendfile.
type Records interface {
	Len() int
	io.WriterTo
}

// Answer is one whole frame, encoded but for its records. It keeps nothing else of its response.
type Answer struct {
	pooled  *[]byte
	bytes   []byte
	splices []splice
}

// errUnencodable closes the connection, since the answers after this one would be taken for it.
var errUnencodable = errors.New("an answer has a field that is too long for the protocol")

// Encode takes a response whose version is set.
func Encode(correlationID int32, resp kmsg.Response) Answer {
	a := Answer{pooled: encodings.Get().(*[]byte)}
	if a.bytes = resp.AppendTo(appendHeader((*a.pooled)[:0], correlationID, resp)); a.bytes == nil {
		return a
	}
	return a.sized()
}

// EncodeToken answers a frame from [Reader.NextToken].
func EncodeToken(token []byte) Answer {
	return Answer{pooled: new([]byte), bytes: append(make([]byte, 4), token...)}.sized()
}

// EncodeFetch is Encode for Fetch v4 to v12, without kmsg's copy of the records. records has one
// element, which may be nil, for each partition of resp in order. Of the tagged fields it writes
// only a partition's current leader.
func EncodeFetch(correlationID int32, resp *kmsg.FetchResponse, records []Records) Answer {
	a := Answer{pooled: encodings.Get().(*[]byte)}
	a.bytes, a.splices = appendFetch(appendHeader((*a.pooled)[:0], correlationID, resp), resp, records)
	return a.sized()
}

func (a Answer) sized() Answer {
	size := len(a.bytes) - 4
	for _, s := range a.splices {
		size += s.records.Len()
	}
	binary.BigEndian.PutUint32(a.bytes, uint32(size))
	return a
}

// Memory is about the most that sending to w holds, for as long as its client does not read.
func (a Answer) Memory(w io.Writer) int {
	_, bySendfile := w.(*net.TCPConn)
	buffers := 0
	for _, s := range a.splices {
		if s.records.Len() < DirectBytes {
			return cap(a.bytes) + bufferBytes + copyBytes
		} else if !bySendfile {
			buffers = copyBytes
		}
	}
	return cap(a.bytes) + buffers
}

// Send may be called once. Large records are handed w itself, so that they can see that it is a socket.
func (a Answer) Send(w io.Writer) error {
	defer keepEncoding(a.pooled, a.bytes)
	if a.bytes == nil {
		return errUnencodable
	}
	for from, rest := 0, a.splices; ; {
		small, to := 0, len(a.bytes)
		for small < len(rest) && rest[small].records.Len() < DirectBytes {
			small++
		}
		if small < len(rest) {
			to = rest[small].at
		}
		if err := a.sendTogether(w, from, to, rest[:small]); err != nil || small == len(rest) {
			return err
		}
		if err := writeRecords(w, rest[small].records); err != nil {
			return err
		}
		from, rest = to, rest[small+1:]
	}
}

// sendTogether sends a stretch of the bytes, and the small records within it, in as few writes as it can.
func (a Answer) sendTogether(w io.Writer, from, to int, within []splice) error {
	if len(within) == 0 {
		if from == to {
			return nil
		}
		_, err := w.Write(a.bytes[from:to])
		return err
	}
	out := writers.Get().(*bufio.Writer)
	out.Reset(w)
	defer func() {
		out.Reset(nil)
		writers.Put(out)
	}()
	for _, s := range within {
		if _, err := out.Write(a.bytes[from:s.at]); err != nil {
			return err
		}
		if err := writeRecords(out, s.records); err != nil {
			return err
		}
		from = s.at
	}
	if _, err := out.Write(a.bytes[from:to]); err != nil {
		return err
	}
	return out.Flush()
}

func writeRecords(w io.Writer, records Records) error {
	n, err := records.WriteTo(w)
	if err == nil && n != int64(records.Len()) {
		return fmt.Errorf("records of %d bytes ended after %d: %w", records.Len(), n, io.ErrShortWrite)
	}
	return err
}

// splice is a place in an encoded response where records belong.
type splice struct {
	at      int
	records Records
}

func appendFetch(b []byte, resp *kmsg.FetchResponse, records []Records) ([]byte, []splice) {
	// Arrays and byte strings share one encoding of their length.
	appendLen, appendString, noTags := kbin.AppendArrayLen, kbin.AppendString, ""
	if resp.IsFlexible() {
		appendLen, appendString, noTags = kbin.AppendCompactArrayLen, kbin.AppendCompactString, "\x00"
	}
	var splices []splice
	b = kbin.AppendInt32(b, resp.ThrottleMillis)
	if resp.Version >= 7 {
		b = kbin.AppendInt16(b, resp.ErrorCode)
		b = kbin.AppendInt32(b, resp.SessionID)
	}
	b = appendLen(b, len(resp.Topics))
	for _, t := range resp.Topics {
		b = appendLen(appendString(b, t.Topic), len(t.Partitions))
		for i := range t.Partitions {
			p := &t.Partitions[i]
			b = kbin.AppendInt32(b, p.Partition)
			b = kbin.AppendInt16(b, p.ErrorCode)
			b = kbin.AppendInt64(b, p.HighWatermark)
			b = kbin.AppendInt64(b, p.LastStableOffset)
			if resp.Version >= 5 {
				b = kbin.AppendInt64(b, p.LogStartOffset)
			}
			if p.AbortedTransactions == nil {
				b = appendLen(b, -1)
			} else {
				b = appendLen(b, len(p.AbortedTransactions))
			}
			for _, a := range p.AbortedTransactions {
				b = append(kbin.AppendInt64(kbin.AppendInt64(b, a.ProducerID), a.FirstOffset), noTags...)
			}
			if resp.Version >= 11 {
				b = kbin.AppendInt32(b, p.PreferredReadReplica)
			}
			// No records are an empty string, because some clients cannot read a null here.
			if r := records[i]; r == nil {
				b = appendLen(b, 0)
			} else {
				b = appendLen(b, r.Len())
				splices = append(splices, splice{len(b), r})
			}
			if resp.IsFlexible() {
				b = appendLeaderTag(b, p.CurrentLeader)
			}
		}
		records = records[len(t.Partitions):]
		b = append(b, noTags...)
	}
	return append(b, noTags...), splices
}

// appendLeaderTag writes a partition's tagged fields, which are none unless it names a leader.
func appendLeaderTag(b []byte, l kmsg.FetchResponseTopicPartitionCurrentLeader) []byte {
	if l.LeaderID == -1 && l.LeaderEpoch == -1 {
		return append(b, 0)
	}
	const count, tag, size, ownTags = 1, 1, 9, 0
	b = append(b, count, tag, size)
	return append(kbin.AppendInt32(kbin.AppendInt32(b, l.LeaderID), l.LeaderEpoch), ownTags)
}

// appendHeader leaves room for the frame's length.
func appendHeader(b []byte, correlationID int32, resp kmsg.Response) []byte {
	b = kbin.AppendInt32(append(b, 0, 0, 0, 0), correlationID)
	// A client must be able to read ApiVersions before it knows which version it got.
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		b = append(b, 0) // no tagged fields
	}
	return b
}

func keepEncoding(buf *[]byte, b []byte) {
	if cap(b) <= maxPooledEncodeSize {
		*buf = b
	}
	encodings.Put(buf)
}
