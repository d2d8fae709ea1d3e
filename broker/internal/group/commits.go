package group

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// Commit is one offset that a group committed, even if it has committed another since.
type Commit struct {
	Group     string
	Partition stream.Partition
	Offset    stream.Offset
	// Term is the one in which it was written.
	Term stream.Term
}

// CommitsIn calls each for the commits in whole batches of the offsets topic.
func CommitsIn(batches []byte, each func(Commit)) error {
	for len(batches) > 0 {
		h, err := batch.Check(batches)
		if err != nil {
			return err
		}
		err = eachRecord(batches[:h.Size], func(r record) {
			if r.snapshot == nil {
				each(Commit{Group: r.group, Partition: r.partition, Offset: r.position.Offset, Term: h.Epoch.Term()})
			}
		})
		if err != nil {
			return err
		}
		batches = batches[h.Size:]
	}
	return nil
}

// Commits calls each for every commit in a partition of the offsets topic.
func Commits(ctx context.Context, l *replica.Leader, each func(Commit)) error {
	b := l.Bounds()
	if !b.Settled {
		return fmt.Errorf("only %d of the log's %d offsets are visible yet", b.Visible, b.End)
	}
	for from := b.Start; from < b.Visible && ctx.Err() == nil; {
		batches, next, err := replicaLeader{l}.read(from, loadChunkBytes)
		if err == nil && next <= from {
			err = fmt.Errorf("the log ends early, at offset %d", from)
		}
		if err == nil {
			err = CommitsIn(batches, each)
		}
		if err != nil {
			return err
		}
		from = next
	}
	return ctx.Err()
}
