// Package contents reads partitions as hashes of their records, and compares two through an offset map.
package contents

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// maxPageEntries ends a page, at the end of a batch, however well its records were compressed.
	maxPageEntries = 1 << 17
	// maxFailures is how many fetches in a row may bring nothing, as during an election.
	maxFailures = 30
)

// Kind is what occupies an offset. An offset that compaction or retention has emptied has no entry.
type Kind uint8

// The kinds. Applications are shown only the first.
const (
	Committed Kind = iota
	Aborted
	Marker
)

// Hash has a meaning only within one process.
type Hash = [16]byte

// Entry stands for one record.
type Entry struct {
	Offset    stream.Offset
	Timestamp int64
	// Sum covers the key, value, headers and timestamp.
	Key, Sum           Hash
	Size               int32
	Kind               Kind
	Keyless, Tombstone bool
}

// Page is the entries of a stretch of a log.
type Page struct {
	Entries []Entry
	// Next is where the stretch ends.
	Next stream.Offset
	// Trimmed means that the log has deleted all below Next.
	Trimmed bool
}

// Log is a partition, as read_committed sees it.
type Log interface {
	// Read returns a page that begins at one offset, and ends above that, but not above another.
	Read(ctx context.Context, from, to stream.Offset) (Page, error)
	// Stable is where the first open transaction begins, or else the end.
	Stable(ctx context.Context) (stream.Offset, error)
}

// Open is a cluster's partition. Reading fails once the topic has another id. It is not safe for concurrent use.
func Open(c *kafka.Cluster, p kafka.Partition, id stream.TopicID) Log {
	return &remote{cluster: c, partition: p, id: id}
}

type remote struct {
	cluster   *kafka.Cluster
	partition kafka.Partition
	id        stream.TopicID
	address   kafka.Address
	hasher    Hasher
}

func (r *remote) Stable(ctx context.Context) (stream.Offset, error) {
	stable, err := r.cluster.Offset(ctx, kafka.Stable, r.partition)
	if err != nil {
		return 0, fmt.Errorf("ask %s where %s ends: %w", r.cluster.Name, r.partition, err)
	}
	return stable, nil
}

func (r *remote) Read(ctx context.Context, from, to stream.Offset) (Page, error) {
	for failures := 1; ; failures++ {
		page, err := r.fetch(ctx, from, to)
		if err == nil && page.Next > from {
			return page, nil
		}
		r.address = kafka.Address{}
		if errors.Is(err, kafka.ErrOpenTransaction) || !kafka.Passing(err) || failures == maxFailures || !kafka.Pause(ctx, kafka.RetryAfter) {
			return Page{}, fmt.Errorf("read %s of %s at offset %d: %w", r.partition, r.cluster.Name, from, cmp.Or(err, ctx.Err(), error(kerr.OffsetNotAvailable)))
		}
	}
}

func (r *remote) fetch(ctx context.Context, from, to stream.Offset) (page Page, err error) {
	if r.address.Topic == "" {
		if r.address, err = r.cluster.Locate(ctx, r.partition); err != nil {
			return page, err
		}
		if r.address.ID != r.id {
			return page, fmt.Errorf("the topic has been created anew: %w", kerr.InvalidTopicException)
		}
	}
	f := r.cluster.Fetch(ctx, kafka.Stable, 0, kafka.Want{Address: r.address, From: from, After: stream.NoEpoch})[0]
	if errors.Is(f.Err, kerr.OffsetOutOfRange) {
		if start, err := r.cluster.Offset(ctx, kafka.Start, r.partition); err != nil || start > from {
			return Page{Next: min(start, to), Trimmed: true}, err
		}
	}
	if f.Err != nil {
		return page, f.Err
	}
	page.Next = from
	err = f.Each(func(b kafka.Batch) error {
		if page.Next == to || b.End() <= from || len(page.Entries) >= maxPageEntries {
			return nil
		}
		page.Next = min(b.End(), to)
		if b.Records == 0 || b.InGap() {
			return nil
		}
		return batch.Records(b.Bytes, func(record batch.Record) error {
			if from <= record.Offset && record.Offset < to {
				page.Entries = append(page.Entries, r.hasher.Entry(record, kindOf(b)))
			}
			return nil
		})
	})
	if err == nil && page.Next == from && f.Stable <= from && from < f.End {
		err = kafka.ErrOpenTransaction
	}
	return page, err
}

func kindOf(b kafka.Batch) Kind {
	switch {
	case b.EndsTransaction():
		return Marker
	case b.Aborted:
		return Aborted
	}
	return Committed
}

var seeds = [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func hash(b []byte) (h Hash) {
	binary.BigEndian.PutUint64(h[:], maphash.Bytes(seeds[0], b))
	binary.BigEndian.PutUint64(h[8:], maphash.Bytes(seeds[1], b))
	return h
}

// Hasher makes entries. Its zero value is ready.
type Hasher struct{ buffer []byte }

// Entry tells a nil key, value or header from an empty one, and headers in one order from another.
func (h *Hasher) Entry(r batch.Record, kind Kind) Entry {
	b := appendField(appendField(binary.AppendVarint(h.buffer[:0], r.Timestamp), r.Key), r.Value)
	for name, value := range r.Headers.All() {
		b = appendField(append(binary.AppendVarint(b, int64(len(name))), name...), value)
	}
	h.buffer = b
	return Entry{
		Offset: r.Offset, Timestamp: r.Timestamp, Key: hash(r.Key), Sum: hash(b),
		Size: int32(len(r.Key) + len(r.Value) + r.Headers.Size()), Kind: kind, Keyless: r.Key == nil, Tombstone: r.Value == nil,
	}
}

func appendField(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}
