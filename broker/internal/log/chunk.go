package log

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// Chunk is one block of an object, verified and in memory. It reads like a segment.
type Chunk struct {
	extent
	history stream.History
	data    memory
}

// Load takes over the bytes of a block. The error wraps ErrCorrupt unless they are those that were packed.
func (c *Contents) Load(block int, data []byte) (*Chunk, error) {
	b := c.Blocks[block]
	if err := b.check(data); err != nil {
		return nil, err
	}
	chunk := &Chunk{
		extent:  emptyExtent(b.Base),
		history: stream.History{Epochs: []stream.EpochStart{{Epoch: c.epoch, Start: b.Base}}, End: b.End},
	}
	chunk.data.bytes.Store(&data)
	chunk.aborted = overlapping(c.aborted, b.Span)
	return chunk, scan(&chunk.data, chunk.end, b.Bytes, func(s *scanner) (bool, error) {
		chunk.add(s.header, scanBytes)
		return true, nil
	})
}

func overlapping(aborted []Aborted, s Span) (found []Aborted) {
	for _, a := range aborted {
		if a.First < s.End && a.Marker >= s.Base {
			found = append(found, a)
		}
	}
	return found
}

func (c *Chunk) view(done func()) view {
	return view{extent: c.extent, pin: &pin{file: newSegmentFile("an object"), open: &c.data, chunk: c, done: done}, history: c.history}
}

// Read is like a log's. It calls done once nothing refers to the chunk on its behalf.
func (c *Chunk) Read(from, limit stream.Offset, maxBytes int, done func()) (Range, error) {
	return c.view(done).read(from, limit, int64(maxBytes))
}

// Records shows each those of the batches that end within a span, from its base on. It may leave out any
// that are older than a timestamp.
func (c *Chunk) Records(within Span, timestamp int64, each func(Found) (more bool)) error {
	more := true
	return c.view(nil).scan(boundary{offset: c.base}, func(s *scanner) (bool, error) {
		if end := s.header.End(); end <= within.Base || end > within.End || s.header.MaxTimestamp < timestamp {
			return end < within.End, nil
		}
		err := s.records(within.Base, func(r Found) { more = more && each(r) })
		return more, err
	})
}

// Drop frees the bytes at once. Reading a Range of them then fails.
func (c *Chunk) Drop() { c.data.bytes.Store(nil) }

var errDropped = errors.New("the offloaded records were not taken in time, and have left the cache")

// memory is as much of a file as reading takes.
type memory struct {
	vfs.File
	bytes atomic.Pointer[[]byte]
}

func (m *memory) ReadAt(b []byte, at int64) (int, error) {
	data := m.bytes.Load()
	if data == nil {
		return 0, errDropped
	}
	return bytes.NewReader(*data).ReadAt(b, at)
}

// Send goes by way of a buffer, so that a peer that has stalled does not keep the bytes from being freed.
func (m *memory) Send(w io.Writer, at, n int64) (int64, error) {
	buf := scanBuffers.Get().(*[scanBytes]byte)
	defer scanBuffers.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(m, at, n), buf[:])
}
