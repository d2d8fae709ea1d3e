package log

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/vfs"
)

// firstBatch is a producer's first, stamped for the end of the log.
func firstBatch(t *testing.T, l *Log, producer int64, transactional bool) ([]byte, batch.Header) {
	b := makeBatch(l.End(), 1, small)
	batch.SetProducer(b, producer, 0, 0)
	batch.SetTransactional(b, transactional)
	h, err := batch.ParseHeader(b)
	must(t, err)
	return b, h
}

func writeFirstBatches(t *testing.T, l *Log, from, n int64, transactional bool) {
	for id := from; id < from+n; id++ {
		b, h := firstBatch(t, l, id, transactional)
		must(t, l.CheckTransaction(h, l.End()))
		must(t, l.Append(b))
	}
}

func abort(t *testing.T, l *Log, producer int64) {
	marker := batch.Marker(producer, 0, batch.Ending{Decision: batch.NoDecision}, 1)
	batch.Stamp(marker, l.End(), 1)
	must(t, l.Append(marker))
}

func roomy() Options {
	o := tiny()
	o.SegmentBytes, o.SummaryBytes, o.CheckpointBytes = 200_000, 200_000, 200_000
	return o
}

func TestAProducerIsRememberedWhileItsTransactionIsOpen(t *testing.T) {
	mem := vfs.NewMem()
	f := open(t, mem, roomy())
	l := f.Log(partition(0))
	wantKnown := func(producer int64, want bool, count int) {
		t.Helper()
		_, h := firstBatch(t, l, producer, true)
		if _, duplicate, err := l.CheckSequence(h); duplicate != want || err != nil || len(l.Producers()) != count {
			t.Fatalf("a retry of producer %d: duplicate %t, %v, among %d producers", producer, duplicate, err, len(l.Producers()))
		}
	}
	writeFirstBatches(t, l, 1, 1, true)
	writeFirstBatches(t, l, 100, 2*maxProducers, false)
	wantKnown(1, true, maxProducers+1)
	wantKnown(100, false, maxProducers+1)

	f.awaitDurable(l)
	must(t, f.Close())
	l = open(t, mem, roomy()).Log(partition(0))
	wantKnown(1, true, maxProducers+1)

	abort(t, l, 1)
	wantKnown(1, true, maxProducers)
	writeFirstBatches(t, l, 100_000, maxProducers, false)
	wantKnown(1, false, maxProducers)
}

func TestOpenTransactionsAreBounded(t *testing.T) {
	l := open(t, vfs.NewMem(), roomy()).Log(partition(0))
	writeFirstBatches(t, l, 1, maxOpenTransactions, true)
	_, newcomer := firstBatch(t, l, 0, true)
	if err := l.CheckTransaction(newcomer, l.End()); !errors.Is(err, kerr.PolicyViolation) {
		t.Errorf("one more transaction gave %v", err)
	}
	_, old := firstBatch(t, l, 1, true)
	must(t, l.CheckTransaction(old, Unverified))
	abort(t, l, 1)
	must(t, l.CheckTransaction(newcomer, l.End()))
}

func TestSearchesByTimeTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, vfs.NewMem(), tiny())
		l := f.Log(partition(0))
		fill(t, l, 1, 1, small)
		for range maxSearches {
			f.searches <- struct{}{}
		}
		found := make(chan bool, 1)
		go func() {
			_, ok, err := l.OffsetForTime(0, l.End())
			found <- ok && err == nil
		}()
		if synctest.Wait(); len(found) > 0 {
			t.Fatal("a search ran while every turn was taken")
		}
		if <-f.searches; !<-found {
			t.Error("the search found nothing")
		}
	})
}
