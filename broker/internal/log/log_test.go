package log

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

func TestBadCallsChangeNothing(t *testing.T) {
	l := open(t, vfs.NewMem(), tiny()).Log(partition(0))
	want := fill(t, l, 5, 2, small)
	good := makeBatch(4, 5, small)
	for name, err := range map[string]error{
		"nothing":             l.Append(nil),
		"a gap":               l.Append(makeBatch(5, 5, small)),
		"an overlap":          l.Append(makeBatch(3, 5, small)),
		"a falling epoch":     l.Append(makeBatch(4, 4, small)),
		"a short batch":       l.Append(good[:len(good)-1]),
		"a bad second batch":  l.Append(slices.Concat(good, good)),
		"a cut in a batch":    l.Truncate(1),
		"a cut past the end":  l.Truncate(6),
		"a negative cut":      l.Truncate(-2),
		"an aside in a batch": l.SetAside(3, stream.Tail{}),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	if _, err := l.Read(5, 9, 100); !errors.Is(err, kerr.OffsetOutOfRange) {
		t.Errorf("a read past the end gave %v", err)
	}
	wantContents(t, l, want)
}

func TestIdlePartitionsHoldNothing(t *testing.T) {
	mem := vfs.NewMem()
	s := open(t, mem, tiny())
	mem.SetHook(func(op vfs.Op, path string) error {
		t.Errorf("an empty log did %s %s", op, path)
		return nil
	})
	l := s.Log(partition(0))
	r, err := l.Read(0, 9, 100)
	must(t, errors.Join(err, l.Truncate(0), s.Delete(partition(0))))
	if n, err := r.WriteTo(io.Discard); n != 0 || err != nil || len(s.Partitions()) > 0 || l != s.Log(partition(0)) {
		t.Fatalf("sent %d bytes (%v) of %v", n, err, s.Partitions())
	}
	r.Close()
	mem.SetHook(nil)

	want := fill(t, l, 1, 1, small)
	r, err = l.Read(0, 2, 100)
	must(t, err)
	for i := 1; i < 20; i++ {
		fill(t, s.Log(partition(i)), 1, 1, small)
	}
	must(t, s.Delete(partition(19)))
	if names, err := mem.List(s.Log(partition(19)).dir()); err == nil || len(s.Partitions()) != 19 {
		t.Errorf("a deleted partition left %v, among %d", names, len(s.Partitions()))
	}
	must(t, s.Close())
	if got, err := r.Bytes(); err != nil || !bytes.Equal(got, want) {
		t.Errorf("a pinned range gave %d bytes: %v", len(got), err)
	}
	r.Close()
	r.Close()
	if err := l.Append(makeBatch(2, 1, small)); !errors.Is(err, ErrClosed) || mem.OpenFiles() != 0 {
		t.Errorf("a closed store has %d files open and answers %v", mem.OpenFiles(), err)
	}

	s = open(t, mem, tiny())
	if n := mem.OpenFiles(); n != 1 {
		t.Errorf("%d files are open besides the journal", n-1)
	}
	for i := range 19 {
		wantContents(t, s.Log(partition(i)), want)
	}
	if n := mem.OpenFiles() - 1; n != tiny().OpenFiles {
		t.Errorf("the cache holds %d files", n)
	}
}

func TestATailReadReadsTheFileOnce(t *testing.T) {
	mem := vfs.NewMem()
	l := open(t, mem, Options{JournalBytes: 1 << 20}).Log(partition(0))
	fill(t, l, 1, 5*recentBatches, small)
	var reads atomic.Int64
	mem.SetHook(func(op vfs.Op, _ string) error {
		if op == vfs.OpRead && reads.Add(1) > 1 {
			return errors.New("a second read")
		}
		return nil
	})
	r, err := l.Read(l.End()-2*recentBatches, l.End()-10, 1<<20)
	must(t, err)
	defer r.Close()
	if r.End() != l.End()-10 {
		t.Fatalf("the range ends at %d", r.End())
	}
}

func TestSequences(t *testing.T) {
	l := open(t, vfs.NewMem(), Options{JournalBytes: 1 << 20}).Log(partition(0))
	send := func(id int64, epoch int16, sequence int32) (stream.Offset, error) {
		b := makeBatch(l.End(), 1, 0)
		batch.SetProducer(b, id, epoch, sequence)
		h, err := batch.Check(b)
		must(t, err)
		original, duplicate, err := l.CheckSequence(h)
		if err != nil || duplicate {
			return original.Base, err
		}
		return h.Base, l.Append(b)
	}
	for i, step := range []struct {
		id       int64
		epoch    int16
		sequence int32
		base     stream.Offset
		err      error
	}{
		{1, 3, math.MaxInt32 - 2, 0, nil}, // unknown, so it may begin anywhere
		{1, 3, math.MaxInt32, 2, nil},     // wraps inside the batch
		{1, 3, 0, 0, kerr.OutOfOrderSequenceNumber},
		{1, 3, 2, 0, kerr.OutOfOrderSequenceNumber},
		{1, 3, 1, 4, nil},
		{1, 3, 3, 6, nil},
		{1, 3, 5, 8, nil},
		{1, 3, math.MaxInt32 - 2, 0, nil}, // five back
		{1, 3, 7, 10, nil},
		{1, 3, math.MaxInt32 - 2, 0, kerr.OutOfOrderSequenceNumber}, // six back
		{1, 3, math.MaxInt32, 2, nil},
		{1, 2, 9, 0, kerr.InvalidProducerEpoch},
		{1, 4, 9, 0, kerr.OutOfOrderSequenceNumber},
		{1, 4, 0, 12, nil},
		{1, 4, 7, 0, kerr.OutOfOrderSequenceNumber},
		{1, 3, 7, 0, kerr.InvalidProducerEpoch},
		{-1, -1, -1, 14, nil},
		{-1, -1, -1, 16, nil},
		{2, 0, -1, 0, kerr.InvalidRecord},
		{2, 0, 0, 18, nil},
		{1, 4, 2, 20, nil},
	} {
		if base, err := send(step.id, step.epoch, step.sequence); base != step.base || !errors.Is(err, step.err) {
			t.Fatalf("step %d gave offset %d and %v", i, base, err)
		}
	}
	for id := range int64(maxProducers - 1) {
		_, err := send(100+id, 0, 0)
		must(t, err)
	}
	if _, err := send(1, 4, 50); err == nil {
		t.Error("producer 1 was forgotten before one that had written less recently")
	}
	if _, err := send(2, 0, 50); err != nil {
		t.Errorf("producer 2 was not forgotten: %v", err)
	}
}

func TestSetAsideKeepsEachTailOnce(t *testing.T) {
	mem := vfs.NewMem()
	l := open(t, mem, tiny()).Log(partition(0))
	head := fill(t, l, 1, 2, small)
	var tails [][]byte
	for _, tail := range []struct{ batches, size int }{{8, large}, {3, large}, {2, small}} {
		tails = append(tails, fill(t, l, 7, tail.batches, tail.size))
		must(t, l.SetAside(4, stream.Tail{}))
	}
	wantContents(t, l, head)
	mem = mem.Crash(0)
	dir := testDir + "/aside/" + partition(0).String()
	if names, _ := mem.List(dir); len(names) != 4 ||
		!bytes.Equal(load(t, mem, dir+"/00000000000000000004-7.log"), tails[0]) ||
		!bytes.Equal(load(t, mem, dir+"/00000000000000000004-7.1.log"), tails[2]) {
		t.Fatalf("the aside folder has %v, or the wrong bytes", names)
	}
}

func socketPair(t *testing.T) (sender, receiver net.Conn) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer ln.Close()
	sender, err = net.Dial("tcp", ln.Addr().String())
	must(t, err)
	receiver, err = ln.Accept()
	must(t, err)
	t.Cleanup(func() { _, _ = sender.Close(), receiver.Close() })
	return sender, receiver
}

// The bytes that sendfile has queued are the file's own pages, so they would show later writes.
func TestSocketNeverGetsWhatFollowsATruncation(t *testing.T) {
	l := openIn(t, vfs.OS(), t.TempDir()+"/a/b", Options{JournalBytes: 1 << 20}).Log(partition(0))
	want := fill(t, l, 1, 4, large)
	whole, err := l.Read(0, 8, 1<<20)
	must(t, err)
	defer whole.Close()
	first, err := l.Read(0, 2, 1<<20)
	must(t, err)
	defer first.Close()
	sender, receiver := socketPair(t)
	_, err = whole.WriteTo(sender)
	must(t, err)

	must(t, l.Truncate(2))
	fill(t, l, 100, 4, large)
	if n, err := whole.WriteTo(sender); n != 0 || !errors.Is(err, ErrTruncated) {
		t.Fatalf("a truncated range sent %d bytes: %v", n, err)
	}
	_, err = first.WriteTo(sender)
	must(t, errors.Join(err, sender.Close()))

	got, err := io.ReadAll(receiver)
	must(t, err)
	if want = append(want, want[:first.Len()]...); len(got) != len(want) {
		t.Fatalf("received %d bytes of %d", len(got), len(want))
	}
	for i := range got {
		if cut := i >= first.Len() && i < whole.Len(); got[i] != want[i] && (!cut || got[i] != 0) {
			t.Fatalf("byte %d is %d, where the range had %d", i, got[i], want[i])
		}
	}
}

func TestReadsRaceWithMutations(t *testing.T) {
	s := open(t, vfs.NewMem(), tiny())
	l := s.Log(partition(0))
	done := make(chan struct{})
	var reader sync.WaitGroup
	defer reader.Wait()
	defer close(done)
	reader.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
			}
			r, err := l.Read(l.End()/2, never, 1000)
			b, readErr := r.Bytes()
			r.Close()
			_, _, findErr := l.MaxTimestamp(l.End() - 2)
			for _, err := range []error{err, readErr, findErr} {
				if err != nil && !errors.Is(err, ErrTruncated) && !errors.Is(err, kerr.OffsetOutOfRange) {
					t.Error(err)
				}
			}
			for len(b) > 0 {
				h, err := batch.Check(b)
				if err != nil {
					t.Error(err)
					return
				}
				b = b[h.Size:]
			}
		}
	})
	for epoch := range stream.Epoch(100) {
		fill(t, l, epoch, 12, small*int(1+epoch%30))
		must(t, l.Truncate(l.End()/2/6*2))
	}
}
