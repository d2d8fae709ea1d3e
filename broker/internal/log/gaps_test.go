package log

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

func TestGapsOutliveRestartsAndGoWithTruncation(t *testing.T) {
	const to = 1<<40 + 7
	fs, second := vfs.NewMem(), stream.Term(2).Epoch(0)
	f := open(t, fs, tiny())
	l := f.Log(partition(0))
	wantGaps := func(when string, want ...stream.Gap) {
		t.Helper()
		if got := l.Gaps(); !slices.Equal(got, want) {
			t.Fatalf("%s the gaps are %+v, want %+v", when, got, want)
		}
	}
	fill(t, l, 1, 3, small)
	marker := batch.Gap(6, to, second)
	must(t, l.Append(marker[:batch.HeaderSize]))
	wantGaps("with part of the marker", stream.Gap{Term: 2, From: 6, To: l.End(), Unfinished: true})
	for rest := range slices.Chunk(marker[batch.HeaderSize:], 16*batch.HeaderSize) {
		must(t, l.Append(rest))
	}
	fill(t, l, second, 10, large)
	must(t, f.Close())

	l = open(t, fs, tiny()).Log(partition(0))
	wantGaps("after a restart", stream.Gap{Term: 2, From: 6, To: to})
	if found, ok, err := l.OffsetForTime(6, l.End()); err != nil || !ok || found.Offset != to {
		t.Fatalf("the first record after the gap is %+v, %t, %v", found, ok, err)
	}
	must(t, l.Truncate(to))
	wantGaps("after a cut at its end", stream.Gap{Term: 2, From: 6, To: to})
	must(t, l.Truncate(6))
	wantGaps("after a cut at its start")
}

func TestEachProducerMaySkipSequencesOnceAfterAGap(t *testing.T) {
	l := open(t, vfs.NewMem(), tiny()).Log(partition(0))
	send := func(producer int64, sequence int32, want error) {
		t.Helper()
		b := makeBatch(l.End(), max(l.History().Last(), 1), small)
		batch.SetProducer(b, producer, 0, sequence)
		h, err := batch.Check(b)
		must(t, err)
		if _, _, err = l.CheckSequence(h); !errors.Is(err, want) {
			t.Fatalf("producer %d, sequence %d: got %v, want %v", producer, sequence, err, want)
		} else if err == nil {
			must(t, l.Append(b))
		}
	}
	send(1, 100, nil)
	send(2, 0, nil)
	send(1, 200, kerr.OutOfOrderSequenceNumber)
	must(t, l.Append(batch.Gap(l.End(), 50, stream.Term(2).Epoch(0))))
	send(1, 50, kerr.OutOfOrderSequenceNumber)
	send(1, 200, nil)
	send(1, 300, kerr.OutOfOrderSequenceNumber)
	send(2, 300, nil)
}
