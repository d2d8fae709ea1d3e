package tier

import (
	"context"
	"fmt"
	"io"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/stream"
)

// Open reads the batches of a run, whether or not any log still has it. It is for tails. It fails at once
// if the first cannot be had.
func (t *Tier) Open(ctx context.Context, p stream.Partition, run stream.Run) (io.Reader, error) {
	r := &runReader{ctx: ctx, shelf: t.Shelf(p, func() {}), rest: run}
	return r, r.refill()
}

type runReader struct {
	ctx   context.Context
	shelf *Shelf
	// ready comes before the rest.
	ready []byte
	rest  stream.Run
}

func (r *runReader) Read(into []byte) (int, error) {
	if len(r.ready) == 0 {
		if err := r.refill(); err != nil {
			return 0, err
		}
	}
	n := copy(into, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

func (r *runReader) refill() error {
	if r.rest.From >= r.rest.To {
		return io.EOF
	}
	h := stream.History{Epochs: []stream.EpochStart{{Epoch: r.rest.Epoch, Start: r.rest.From}}, End: r.rest.To}
	var found log.Range
	err := r.shelf.Await(r.ctx, func() (err error) {
		found, err = r.shelf.Read(h, r.rest.From, r.rest.To, 1<<20)
		return err
	})
	if err != nil {
		return err
	}
	defer found.Close()
	if found.Len() == 0 {
		return fmt.Errorf("no batch of partition %s ends at offset %d", r.shelf.partition, r.rest.To)
	}
	r.rest.From = found.End()
	r.ready, err = found.Bytes()
	return err
}
