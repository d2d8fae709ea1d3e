package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// DirectBytes is the size from which records go straight to the connection. Below it, a copy
	// costs less than the system calls that it saves.
	DirectBytes = 32 << 10

	bufferBytes         = 128 << 10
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

// WriteResponse writes one whole frame. The response's version must be set.
func WriteResponse(w io.Writer, correlationID int32, resp kmsg.Response) error {
	buf := encodings.Get().(*[]byte)
	b := resp.AppendTo(appendHeader((*buf)[:0], correlationID, resp))
	defer keepEncoding(buf, b)
	binary.BigEndian.PutUint32(b, uint32(len(b)-4))
	_, err := w.Write(b)
	return err
}

// WriteToken answers a frame from [Reader.NextToken].
func WriteToken(w io.Writer, token []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
	return err
}

// WriteFetch is WriteResponse for Fetch v4 to v12, without kmsg's copy of the records. records has
// one element, which may be nil, for each partition of resp in order. Of the tagged fields it
// writes only a partition's current leader. Large records are handed w itself, so that they can
// see that it is a socket.
func WriteFetch(w io.Writer, correlationID int32, resp *kmsg.FetchResponse, records []Records) error {
	buf := encodings.Get().(*[]byte)
	b, splices := appendFetch(appendHeader((*buf)[:0], correlationID, resp), resp, records)
	defer keepEncoding(buf, b)
	size := len(b) - 4
	for _, s := range splices {
		size += s.records.Len()
	}
	binary.BigEndian.PutUint32(b, uint32(size))

	out := writers.Get().(*bufio.Writer)
	out.Reset(w)
	defer func() {
		out.Reset(nil)
		writers.Put(out)
	}()
	written := 0
	for _, s := range splices {
		if _, err := out.Write(b[written:s.at]); err != nil {
			return err
		}
		written = s.at
		if err := writeRecords(w, out, s.records); err != nil {
			return err
		}
	}
	if _, err := out.Write(b[written:]); err != nil {
		return err
	}
	return out.Flush()
}

func writeRecords(direct io.Writer, buffered *bufio.Writer, records Records) error {
	var to io.Writer = buffered
	if records.Len() >= DirectBytes {
		if err := buffered.Flush(); err != nil {
			return err
		}
		to = direct
	}
	n, err := records.WriteTo(to)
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
