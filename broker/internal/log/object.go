package log

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/holdfast/holdfast/internal/stream"
)

// An object is consecutive batches of one epoch, as the object store keeps them. An epoch and an offset
// name a record for good, so a log's history alone says how much of an object is part of that log.
// Its name has all that retention needs, and differs if any of its bytes do:
//
//	<base offset>.<end offset>.<epoch>.<largest timestamp>.<bytes of batches>.<CRC of the summary>.v1
//
//	| batch | batch | ... | summary |
//
// The summary is version 1, in an envelope. A block is whole batches, and is what a reader fetches. The
// aborted transactions are all that have records here, wherever their markers are.
//
//	| topic id 16 | partition 4 | base offset 8 | epoch 4 |
//	| count 4 | blocks:  end offset 8 | bytes 4 | largest timestamp 8 | CRC-32C 4 | ...
//	| count 4 | aborted: as in a segment's summary
const (
	objectMagic      = "HFOB"
	objectNameFormat = "%020d.%020d.%d.%d.%d.%08x.v1"

	// blockBytes is exceeded only by a block of one batch.
	blockBytes = 1 << 20
	// An object ends at either limit. They bound its upload's time and its summary's size.
	maxObjectBytes, maxObjectMarkers = 256 << 20, 1 << 16
	// maxObjectSummary is more than those limits allow.
	maxObjectSummary = 4 << 20
	// maxBlockBytes is more than any batch.
	maxBlockBytes = 64 << 20
)

// Object is what an object's name and size say of it.
type Object struct {
	Span
	Epoch stream.Epoch
	// MaxTimestamp is negative if no record has one.
	MaxTimestamp int64
	// Bytes is the size of the batches, which the summary follows.
	Bytes, SummaryBytes int64
	sum                 uint32
}

// Name is unique among a partition's objects.
func (o Object) Name() string {
	return fmt.Sprintf(objectNameFormat, o.Base, o.End, o.Epoch, o.MaxTimestamp, o.Bytes, o.sum)
}

// Hollow reports whether it has no record.
func (o Object) Hollow() bool { return o.MaxTimestamp == noTimestamp }

// ParseObject is false for a name of another version, and for a size that does not fit the name.
func ParseObject(name string, size int64) (o Object, ok bool) {
	_, err := fmt.Sscanf(name, objectNameFormat, &o.Base, &o.End, &o.Epoch, &o.MaxTimestamp, &o.Bytes, &o.sum)
	o.SummaryBytes = size - o.Bytes
	return o, err == nil && name == o.Name() && 0 <= o.Base && o.Base < o.End && o.Epoch >= 0 &&
		o.Bytes > 0 && envelopeBytes <= o.SummaryBytes && o.SummaryBytes <= maxObjectSummary
}

// Block is a part of an object.
type Block struct {
	Span
	Position, Bytes int64
	MaxTimestamp    int64
	sum             uint32
}

// Contents is an object's summary.
type Contents struct {
	Blocks  []Block
	epoch   stream.Epoch
	aborted []Aborted
}

func (c *Contents) encode(p stream.Partition) []byte {
	e := newEnvelope(objectMagic)
	e.partition(p)
	e.offset(c.Blocks[0].Base)
	e.int32(int32(c.epoch))
	e.count(len(c.Blocks))
	for _, b := range c.Blocks {
		e.offset(b.End)
		e.int32(int32(b.Bytes))
		e.int64(b.MaxTimestamp)
		e.int32(int32(b.sum))
	}
	encodeAborted(&e, c.aborted)
	return e.seal()
}

func sumOf(envelope []byte) uint32 { return binary.BigEndian.Uint32(envelope[len(envelope)-4:]) }

// Open decodes the object's summary. The error wraps ErrCorrupt unless that is of this very object.
func (o Object) Open(p stream.Partition, summary []byte) (*Contents, error) {
	d, err := openEnvelope(summary, objectMagic)
	if err != nil {
		return nil, fmt.Errorf("the summary of object %s: %w", o.Name(), err)
	}
	owner, at := d.partition(), boundary{offset: d.offset()}
	c := &Contents{epoch: stream.Epoch(d.int32())}
	sound := owner == p && at.offset == o.Base && c.epoch == o.Epoch && sumOf(summary) == o.sum
	for n := d.count(); n > 0 && sound; n-- {
		b := Block{Span{at.offset, d.offset()}, at.position, int64(d.int32()), d.int64(), uint32(d.int32())}
		sound = b.Base < b.End && 0 < b.Bytes && b.Bytes <= maxBlockBytes
		c.Blocks, at = append(c.Blocks, b), boundary{b.End, b.Position + b.Bytes}
	}
	if sound {
		c.aborted = decodeAborted(d)
	}
	if !sound || d.finish() != nil || at != (boundary{o.End, o.Bytes}) {
		return nil, fmt.Errorf("%w: the summary of object %s describes something else", ErrCorrupt, o.Name())
	}
	return c, nil
}

// Parcel reads as an object's bytes. It pins their segment until Close.
type Parcel struct {
	Object
	view view
	// What is still to be read: ready, then the blocks, which begin at a position of the segment, then the summary.
	ready, buffer []byte
	blocks        []Block
	position      int64
	summary       []byte
}

// Pack verifies the batches from the one that holds an offset to the end of its segment or its epoch, and
// makes an object of them. It returns nil unless the segment is sealed and they end at or below limit,
// which must be committed and stable for as long as the log's Cuts stay the same.
func (l *Log) Pack(from, limit stream.Offset, cuts Cuts) (*Parcel, error) {
	if from >= min(limit, l.sealedEnd()) {
		return nil, nil
	}
	v, err := l.view(from)
	if v.pin == nil {
		return nil, err
	}
	p, err := v.pack(from, limit)
	if _, now := l.Cleaning(); now != cuts {
		p, err = nil, ErrTruncated
	}
	if p == nil {
		v.release()
	}
	return p, err
}

// sealedEnd is where the segments that take no more appends end.
func (l *Log) sealedEnd() stream.Offset {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if last := l.last(); last != nil && !last.closed() {
		return last.base
	}
	return l.state.history.End
}

func (v view) pack(from, limit stream.Offset) (*Parcel, error) {
	epoch, end := v.history.EndOf(v.history.At(from))
	if end = min(end, v.end.offset); end > limit {
		return nil, nil
	}
	start, err := v.seek(from)
	if err != nil {
		return nil, err
	}
	c, reached, markers := &Contents{epoch: epoch}, start, 0
	o := Object{Epoch: epoch, MaxTimestamp: noTimestamp}
	err = v.scan(start, func(s *scanner) (bool, error) {
		data, err := s.at(s.from.position, s.header.Size)
		if err != nil {
			return false, err
		}
		if n := len(c.Blocks); n == 0 || c.Blocks[n-1].Bytes+int64(len(data)) > blockBytes {
			c.Blocks = append(c.Blocks, Block{Span: Span{Base: s.from.offset}, Position: o.Bytes, MaxTimestamp: noTimestamp})
		}
		b := &c.Blocks[len(c.Blocks)-1]
		b.End, b.Bytes, b.sum = s.header.End(), b.Bytes+int64(len(data)), crc32.Update(b.sum, castagnoli, data)
		if s.header.Records > 0 {
			b.MaxTimestamp = max(b.MaxTimestamp, s.header.MaxTimestamp, -1)
		}
		if s.header.EndsTransaction() {
			markers++
		}
		reached, o.Bytes, o.MaxTimestamp = s.to(), b.Position+b.Bytes, max(o.MaxTimestamp, b.MaxTimestamp)
		return reached.offset < end && o.Bytes < maxObjectBytes && markers < maxObjectMarkers, nil
	})
	if err == nil {
		c.aborted, err = v.log.AbortedIn(Range{pin: v.pin, from: start, to: reached})
	}
	if err != nil {
		return nil, err
	}
	summary := c.encode(v.log.partition)
	o.Span, o.SummaryBytes, o.sum = Span{start.offset, reached.offset}, int64(len(summary)), sumOf(summary)
	return &Parcel{Object: o, view: v, blocks: c.Blocks, position: start.position, summary: summary}, nil
}

// Read gives no byte that differs from what Pack verified.
func (p *Parcel) Read(into []byte) (int, error) {
	switch {
	case len(p.ready) > 0:
	case len(p.blocks) > 0:
		b := p.blocks[0]
		if int64(cap(p.buffer)) < b.Bytes {
			p.buffer = make([]byte, max(b.Bytes, min(blockBytes, p.Bytes)))
		}
		data := p.buffer[:b.Bytes]
		err := readAt(p.view.open, data, p.position+b.Position)
		if err == nil {
			err = b.check(data)
		}
		if err != nil {
			return 0, p.view.explain(err)
		}
		p.ready, p.blocks = data, p.blocks[1:]
	case p.summary != nil:
		p.ready, p.summary = p.summary, nil
	default:
		return 0, io.EOF
	}
	n := copy(into, p.ready)
	p.ready = p.ready[n:]
	return n, nil
}

// Close releases the segment.
func (p *Parcel) Close() { p.view.release() }

func (b Block) check(data []byte) error {
	if int64(len(data)) != b.Bytes || crc32.Checksum(data, castagnoli) != b.sum {
		return fmt.Errorf("%w: the batches from offset %d to %d do not match their checksum", ErrCorrupt, b.Base, b.End)
	}
	return nil
}
