// Package tails is the brokers' routes for what they have set aside. None of them changes anything:
// a broker deletes a tail by its own view of etcd.
package tails

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/wire"
)

// The routes.
const (
	// ListPath answers with a [Listing].
	ListPath = "/internal/v1/tails"
	// BatchesPath takes a [Place], and answers with plain batches.
	BatchesPath = "/internal/v1/tails/batches"
	// ReadersPath takes up to MaxSpans of [Span], and answers with a [Census].
	ReadersPath = "/internal/v1/tails/readers"

	MaxSpans = 1000
)

// Listing is one broker's tails.
type Listing struct {
	Tails []stream.Tail `json:"tails"`
	// Unreadable says what is wrong with each description that is not among them.
	Unreadable []string `json:"unreadable,omitempty"`
}

// Place is an offset in one of a broker's tails.
type Place struct {
	Topic stream.TopicID `json:"topic"`
	Index int32          `json:"index"`
	Name  string         `json:"name"`
	From  stream.Offset  `json:"from"`
}

// Span is the offsets of a partition from a stranded record up to the end of the gap that a term made.
type Span struct {
	Topic stream.TopicID `json:"topic"`
	Index int32          `json:"index"`
	From  stream.Offset  `json:"from"`
	GapTo stream.Offset  `json:"gap_to"`
	Term  stream.Term    `json:"term"`
}

// Read reports whether a commit that was made in a term shows that the stranded record had been
// read. From the promotion on, every position in the gap becomes the gap's end, which so shows nothing.
func (s Span) Read(commit stream.Offset, in stream.Term) bool {
	return s.From < commit && (commit < s.GapTo || (commit == s.GapTo && in < s.Term))
}

// Census is the commits that one broker has found in its tails of the offsets topic, and in the
// partitions of that topic that it leads.
type Census struct {
	// Led lists the partitions that it has read to their end.
	Led []int32 `json:"led"`
	// Readers has an element for each span.
	Readers []decide.Readers `json:"readers"`
}

// Fetch calls each for the batches of a broker's tail that hold some of a run, in order.
func Fetch(ctx context.Context, as *trust.Identity, address string, t stream.Tail, run stream.Run, each func(batch.Header, []byte) error) error {
	body, err := serve.Open(ctx, as, address, BatchesPath, Place{Topic: t.TopicID, Index: t.Index, Name: t.Name, From: run.From})
	if err != nil {
		return err
	}
	defer body.Close()
	return Scan(body, run, each)
}

// Scan reads batches that begin at or before a run and in its epoch, and calls each for those that hold
// some of it. They have been verified, and are the caller's to keep. It fails unless it finds them all.
func Scan(r io.Reader, run stream.Run, each func(batch.Header, []byte) error) error {
	buffered := bufio.NewReaderSize(r, 64<<10)
	for next, first := run.From, true; next < run.To; first = false {
		h, b, err := readBatch(buffered)
		switch {
		case err != nil:
			return fmt.Errorf("read the tail at offset %d: %w", next, err)
		// The checksum covers neither the offset nor the epoch.
		case h.Epoch != run.Epoch || h.Base > next || (!first && h.Base != next):
			return fmt.Errorf("the tail has offset %d of epoch %d where %d of epoch %d belongs", h.Base, h.Epoch, next, run.Epoch)
		}
		if next = h.End(); next > run.From {
			if err := each(h, b); err != nil {
				return err
			}
		}
	}
	return nil
}

func readBatch(r io.Reader) (batch.Header, []byte, error) {
	b := make([]byte, batch.HeaderSize)
	if _, err := io.ReadFull(r, b); err != nil {
		return batch.Header{}, nil, err
	}
	h, err := batch.ParseHeader(b)
	if err != nil {
		return h, nil, err
	}
	if h.Size > wire.MaxProduceBytes {
		return h, nil, fmt.Errorf("no batch is %d bytes long", h.Size)
	}
	b = slices.Grow(b, h.Size-len(b))[:h.Size]
	if _, err := io.ReadFull(r, b[batch.HeaderSize:]); err != nil {
		return h, nil, err
	}
	h, err = batch.Check(b)
	return h, b, err
}
