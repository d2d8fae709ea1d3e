package log

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/holdfast/holdfast/internal/stream"
)

// The checkpoint, each summary and the journal's header are wrapped in an envelope, which is the
// same in every version. In all formats, numbers are big-endian and sizes are in bytes.
//
//	| magic 4 | version 4 | body | CRC-32C of all before it 4 |
const (
	formatVersion = 1
	envelopeBytes = 12
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errVersion = errors.New("unknown format version")
)

type encoder []byte

func newEnvelope(magic string) encoder {
	e := encoder(magic)
	e.int32(formatVersion)
	return e
}

func (e *encoder) byte(v byte)   { *e = append(*e, v) }
func (e *encoder) int32(v int32) { *e = binary.BigEndian.AppendUint32(*e, uint32(v)) }
func (e *encoder) int64(v int64) { *e = binary.BigEndian.AppendUint64(*e, uint64(v)) }
func (e *encoder) count(n int)   { e.int32(int32(n)) }

func (e *encoder) flag(set bool) {
	if e.byte(0); set {
		(*e)[len(*e)-1] = 1
	}
}

func (e *encoder) offset(o stream.Offset) { e.int64(int64(o)) }

func (e *encoder) partition(p stream.Partition) {
	*e = append(*e, p.Topic[:]...)
	e.int32(p.Index)
}

// seal closes the envelope.
func (e *encoder) seal() []byte {
	return binary.BigEndian.AppendUint32(*e, crc32.Checksum(*e, castagnoli))
}

// decoder yields zeros once it has run out, and remembers that it did.
type decoder struct {
	rest  []byte
	short bool
}

// openEnvelope returns a decoder of the body, or ErrCorrupt, or errVersion.
func openEnvelope(b []byte, magic string) (*decoder, error) {
	end := len(b) - 4
	if len(b) < envelopeBytes || string(b[:4]) != magic ||
		crc32.Checksum(b[:end], castagnoli) != binary.BigEndian.Uint32(b[end:]) {
		return nil, ErrCorrupt
	}
	d := &decoder{rest: b[4:end]}
	if v := d.int32(); v != formatVersion {
		return nil, fmt.Errorf("%w %d: this release reads version %d, so run the one that wrote it", errVersion, v, formatVersion)
	}
	return d, nil
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.rest, d.short = nil, true
		return make([]byte, n)
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) byte() byte            { return d.take(1)[0] }
func (d *decoder) flag() bool            { return d.byte() != 0 }
func (d *decoder) int32() int32          { return int32(binary.BigEndian.Uint32(d.take(4))) }
func (d *decoder) int64() int64          { return int64(binary.BigEndian.Uint64(d.take(8))) }
func (d *decoder) offset() stream.Offset { return stream.Offset(d.int64()) }

// count is never more than the bytes that are left.
func (d *decoder) count() int {
	n := int(d.int32())
	if n < 0 || n > len(d.rest) {
		d.rest, d.short = nil, true
		return 0
	}
	return n
}

func (d *decoder) partition() (p stream.Partition) {
	copy(p.Topic[:], d.take(len(p.Topic)))
	p.Index = d.int32()
	return p
}

// finish is ErrCorrupt unless exactly all was read.
func (d *decoder) finish() error {
	if d.short || len(d.rest) > 0 {
		return ErrCorrupt
	}
	return nil
}
