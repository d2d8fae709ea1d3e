package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var sample = []Record{
	{Offset: 0, Timestamp: 1000, Key: []byte("k"), Value: bytes.Repeat([]byte("value "), 50)},
	{Offset: 1, Timestamp: 3000, Key: nil, Value: []byte{}},
	{Offset: 2, Timestamp: 500, Key: []byte{}, Value: nil},
}

type packing struct {
	name  string
	codec Codec
	pack  func([]byte) []byte
}

var packings = []packing{
	{"none", None, slices.Clone[[]byte]},
	{"gzip", Gzip, through(func(w io.Writer) io.WriteCloser { return must(gzip.NewWriterLevel(w, gzip.BestSpeed)) })},
	{"snappy", Snappy, func(b []byte) []byte { return snappy.Encode(nil, b) }},
	{"xerial", Snappy, xerial},
	{"lz4", LZ4, through(func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) })},
	{"zstd", Zstd, through(func(w io.Writer) io.WriteCloser {
		return must(zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)))
	})},
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func through(compressor func(io.Writer) io.WriteCloser) func([]byte) []byte {
	return func(b []byte) []byte {
		var out bytes.Buffer
		w := compressor(&out)
		must(w.Write(b))
		must(0, w.Close())
		return out.Bytes()
	}
}

func xerial(b []byte) []byte {
	out := []byte(xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01")
	for chunk := range slices.Chunk(b, len(b)/3+1) {
		block := snappy.Encode(nil, chunk)
		out = append(be.AppendUint32(out, uint32(len(block))), block...)
	}
	return out
}

// withBody is b's header over other records, with the right length and CRC.
func withBody(b []byte, codec Codec, body []byte) []byte {
	b = slices.Concat(b[:HeaderSize], body)
	be.PutUint32(b[atLength:], uint32(len(b)-atEpoch))
	b[atAttributes+1] = byte(codec)
	seal(b)
	return b
}

func (p packing) of(b []byte) []byte { return withBody(b, p.codec, p.pack(b[HeaderSize:])) }

// patched is the sample with other bytes at one place, and the right CRC.
func patched(at int, with ...byte) []byte {
	b := Build(sample...)
	copy(b[at:], with)
	seal(b)
	return b
}

// single is a batch whose one record has the given varints after its attributes.
func single(fields ...int64) []byte {
	body := []byte{0}
	for _, f := range fields {
		body = binary.AppendVarint(body, f)
	}
	return withBody(Build(Record{}), None, append(binary.AppendVarint(nil, int64(len(body))), body...))
}

func collect(b []byte) (all []Record, err error) {
	err = Records(b, func(r Record) error {
		all = append(all, r)
		return nil
	})
	return all, err
}

func TestHeaderAgreesWithKmsg(t *testing.T) {
	b := Build(sample...)
	SetProducer(b, 77, 3, 40)
	Stamp(b, 100, 9)
	var k kmsg.RecordBatch
	if err := k.ReadFrom(b); err != nil {
		t.Fatal(err)
	}
	if k.FirstOffset != 100 || k.PartitionLeaderEpoch != 9 || k.Magic != 2 || k.ProducerID != 77 || k.ProducerEpoch != 3 ||
		k.FirstSequence != 40 || k.NumRecords != 3 || k.LastOffsetDelta != 2 || k.FirstTimestamp != 1000 || k.MaxTimestamp != 3000 {
		t.Errorf("kmsg reads %+v", k)
	}
	want := Header{
		Base: 100, Size: len(b), Epoch: 9, LastOffsetDelta: 2, FirstTimestamp: 1000, MaxTimestamp: 3000,
		ProducerID: 77, ProducerEpoch: 3, BaseSequence: 40, Records: 3,
	}
	if h, err := Check(append(b, "the next batch"...)); err != nil || h != want || h.End() != 103 {
		t.Errorf("Check gives %+v, %v", h, err)
	}
	if h, err := ParseHeader(b[:HeaderSize]); err != nil || h != want {
		t.Errorf("ParseHeader gives %+v, %v", h, err)
	}
}

func TestEveryCodecIsReadAndLeftAsSent(t *testing.T) {
	for _, p := range packings {
		t.Run(p.name, func(t *testing.T) {
			b := p.of(Build(sample...))
			sent := slices.Clone(b)
			if _, err := Validate(b); err != nil || !bytes.Equal(b, sent) {
				t.Fatalf("Validate failed or changed the batch: %v", err)
			}
			if got, err := collect(b); err != nil || !reflect.DeepEqual(got, sample) {
				t.Errorf("got %+v, %v", got, err)
			}
			if _, err := Validate(withBody(b, p.codec, b[HeaderSize:len(b)-12])); !errors.Is(err, kerr.InvalidRecord) {
				t.Errorf("records that are cut short give %v", err)
			}
			if _, err := Validate(p.of(single(0, 1, -1, -1, 0))); !errors.Is(err, kerr.InvalidRecord) {
				t.Errorf("a skipped offset gives %v", err)
			}
		})
	}
}

func TestRecordsWithHeadersPass(t *testing.T) {
	r := kmsg.Record{Value: []byte("v"), Headers: []kmsg.Header{{Key: "a", Value: []byte("b")}, {Key: "null"}}}
	r.Length = int32(len(r.AppendTo(nil)) - 1)
	if _, err := Validate(withBody(Build(Record{}), None, r.AppendTo(nil))); err != nil {
		t.Fatal(err)
	}
}

func TestRecordsStopsAtTheCallersError(t *testing.T) {
	b, calls := Build(sample...), 0
	Stamp(b, 50, 1)
	err := Records(b, func(r Record) error {
		if calls++; r.Offset == 51 {
			return io.EOF
		}
		return nil
	})
	if !errors.Is(err, io.EOF) || calls != 2 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

type refusal struct {
	name  string
	batch []byte
	want  *kerr.Error
}

func refusals() []refusal {
	good := Build(sample...)
	flipped := slices.Clone(good)
	flipped[len(flipped)/2] ^= 1
	noSequence := slices.Clone(good)
	SetProducer(noSequence, 1, 0, -1)
	repetitive := Build(Record{Value: bytes.Repeat([]byte("abcd"), 10_000)})
	return []refusal{
		{"empty", nil, kerr.CorruptMessage},
		{"short header", good[:HeaderSize-1], kerr.CorruptMessage},
		{"cut short", good[:len(good)-1], kerr.CorruptMessage},
		{"flipped bit", flipped, kerr.CorruptMessage},
		{"negative length", patched(atLength, 0xff), kerr.CorruptMessage},
		{"length within the header", patched(atLength, 0, 0, 0, 10), kerr.CorruptMessage},
		{"format 0", patched(atMagic, 0)[:26], kerr.UnsupportedForMessageFormat},
		{"format 1", patched(atMagic, 1), kerr.UnsupportedForMessageFormat},
		{"format 3", patched(atMagic, 3), kerr.CorruptMessage},
		{"two batches", slices.Concat(good, good), kerr.InvalidRecord},
		{"control", patched(atAttributes+1, controlBit), kerr.InvalidRecord},
		{"transactional", patched(atAttributes+1, transactionalBit), kerr.InvalidRecord},
		{"delete horizon", patched(atAttributes+1, 0x40), kerr.InvalidRecord},
		{"append time", patched(atAttributes+1, appendTimeBit), kerr.InvalidTimestamp},
		{"unknown codec", patched(atAttributes+1, 5), kerr.UnsupportedCompressionType},
		{"no records", patched(atRecords, 0, 0, 0, 0), kerr.InvalidRecord},
		{"count against delta", patched(atLastOffsetDelta, 0, 0, 0, 9), kerr.InvalidRecord},
		{"producer without sequence", noSequence, kerr.InvalidRecord},
		{"fewer records than counted", withBody(good, None, Build(sample[:2]...)[HeaderSize:]), kerr.InvalidRecord},
		{"more records than counted", withBody(Build(sample[:2]...), None, good[HeaderSize:]), kerr.InvalidRecord},
		{"key past the record", single(0, 0, 9, -1, 0), kerr.InvalidRecord},
		{"key of length -2", single(0, 0, -2, -1, 0), kerr.InvalidRecord},
		{"negative header count", single(0, 0, -1, -1, -1), kerr.InvalidRecord},
		{"huge header count", single(0, 0, -1, -1, 1<<31-1), kerr.InvalidRecord},
		{"null header key", single(0, 0, -1, -1, 1, -1, -1), kerr.InvalidRecord},
		{"bytes after the headers", single(0, 0, -1, -1, 0, 0), kerr.InvalidRecord},
		{"padded varint", withBody(Build(Record{}), None, []byte{0x8c, 0x80, 0x80, 0x80, 0x80, 0, 0, 0, 0, 1, 1, 0}), kerr.InvalidRecord},
		{"s2 for snappy", withBody(repetitive, Snappy, s2.Encode(nil, repetitive[HeaderSize:])), kerr.InvalidRecord},
		{"snappy with a false length", withBody(good, Snappy, binary.AppendUvarint(nil, 1<<20)), kerr.InvalidRecord},
		{"snappy over the limit", withBody(good, Snappy, binary.AppendUvarint(nil, MaxDecompressedBytes+1)), kerr.MessageTooLarge},
	}
}

func TestValidateRefuses(t *testing.T) {
	if _, err := Validate(single(0, 0, -1, -1, 0)); err != nil {
		t.Fatalf("the record that the cases alter is refused itself: %v", err)
	}
	for _, c := range refusals() {
		if _, err := Validate(c.batch); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %s", c.name, err, c.want.Message)
		}
	}
}

func TestExpansionIsCapped(t *testing.T) {
	for _, p := range packings {
		var bomb []byte
		switch p.codec {
		case None:
			continue
		case Gzip, Zstd: // Both formats allow one stream after another, which is quicker to make.
			bomb = bytes.Repeat(p.pack(make([]byte, 1<<20)), MaxDecompressedBytes>>20+1)
		default:
			bomb = p.pack(make([]byte, MaxDecompressedBytes+1))
		}
		if _, err := Validate(withBody(Build(Record{}), p.codec, bomb)); !errors.Is(err, kerr.MessageTooLarge) {
			t.Errorf("%s: got %v", p.name, err)
		}
	}
}

func TestValidateCorrectsMaxTimestamp(t *testing.T) {
	b := patched(atMaxTimestamp, bytes.Repeat([]byte{0xff}, 8)...)
	if h, err := Validate(b); err != nil || h.MaxTimestamp != 3000 || !bytes.Equal(b, Build(sample...)) {
		t.Errorf("got %+v, %v", h, err)
	}
}

func TestValidateDoesNotAllocate(t *testing.T) {
	b := Build(slices.Repeat(sample, 100)...)
	if n := testing.AllocsPerRun(10, func() { must(Validate(b)) }); n != 0 {
		t.Errorf("an uncompressed batch costs %v allocations", n)
	}
}

// Whatever Validate takes, an independent decoder must read in the same way.
func FuzzValidate(f *testing.F) {
	for _, p := range packings {
		f.Add(p.of(Build(sample...)))
	}
	for _, c := range refusals() {
		f.Add(c.batch)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		b = slices.Clone(b)
		if _, err := Check(b); err != nil && len(b) >= HeaderSize {
			// A mutation rarely gets past the length and the CRC without help.
			be.PutUint32(b[atLength:], uint32(len(b)-atEpoch))
			seal(b)
		}
		h, err := Validate(b)
		if err != nil {
			if _, ok := errors.AsType[*kerr.Error](err); !ok {
				t.Fatalf("%v has no protocol code", err)
			}
			return
		}
		records, err := collect(b)
		if err != nil || len(records) != int(h.Records) {
			t.Fatalf("a valid batch of %d records gives %d, %v", h.Records, len(records), err)
		}
		data := b[HeaderSize:]
		if h.Codec() != None {
			data = must(decompress(nil, data, h.Codec()))
		}
		for i, r := range records {
			length, n := binary.Varint(data)
			var k kmsg.Record
			err := k.ReadFrom(data[:n+int(length)])
			if err != nil || int(k.OffsetDelta) != i || !bytes.Equal(k.Key, r.Key) || !bytes.Equal(k.Value, r.Value) {
				t.Fatalf("record %d is %+v, but kmsg reads %+v, %v", i, r, k, err)
			}
			data = data[n+int(length):]
		}
	})
}
