package lane

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/stream"
)

// Kafka shows records before it has synced them, so a former active that lost power may return without
// some that were copied from it, and may have given their offsets to others.

// flips reports whether the head to go on with is that of the other direction.
func (o origins) flips() bool {
	return o.theirs != nil && o.theirs.Series != 0 && (o.own == nil || o.own.Series == 0 || o.theirs.Term > o.own.Term)
}

// findFork asks a former active from which offset its log is not the one that was copied. It is nil if
// there is none, or if no leader epoch is known to tell by.
func (o origins) findFork(ctx context.Context, target *kafka.Cluster) (*stream.Offset, error) {
	if !o.flips() || o.theirs.SourceID != o.at.ID || o.theirs.Epoch < 0 {
		return nil, nil
	}
	cut := o.theirs.Done.Source
	f := target.Fetch(ctx, kafka.End, 0, kafka.Want{Address: o.at, From: cut, After: o.theirs.Epoch})[0]
	switch {
	case f.Diverged != nil:
		return new(min(*f.Diverged, cut-1)), nil
	case errors.Is(f.Err, kerr.OffsetOutOfRange):
		// Retention has passed the cut, or else a look finds the log too short.
		return nil, nil
	}
	return nil, f.Err
}

// cutAt is a sealed head as it was before its source's offset fork was copied. Flipped, it copies back
// what that source has lost, and takes what it has there now for a tail.
func cutAt(theirs ledger.Copy, fork stream.Offset) *ledger.Copy {
	chunks, end := theirs.Map().Before(fork)
	below := func(tails []ledger.Tail, end stream.Offset) []ledger.Tail {
		return slices.DeleteFunc(slices.Clone(tails), func(t ledger.Tail) bool { return t.To > end })
	}
	theirs.Stored, theirs.Recent = chunks, offsetmap.Chunk{}
	theirs.Done = offsetmap.Position{Source: fork, Target: end}
	theirs.SourceTails, theirs.TargetTails = below(theirs.SourceTails, fork), below(theirs.TargetTails, end)
	return &theirs
}
