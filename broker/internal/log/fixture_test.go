package log

import (
	"bytes"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

const (
	testDir = "logs"
	// patience only turns a hang into a failure.
	patience = time.Minute
	// The sizes of values that make an append small or large under tiny.
	small, large = 20, 600
)

func tiny() Options {
	return Options{
		SegmentBytes: 2000, JournalBytes: minJournalBytes, LargeBytes: 500, CheckpointBytes: 6000,
		SummaryBytes: 1000, IndexBytes: 200, OpenFiles: 3, Logger: slog.New(slog.DiscardHandler),
	}
}

func partition(i int) stream.Partition {
	return stream.Partition{Topic: stream.TopicID{7}, Index: int32(i)}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// fixture is a store whose OnDurable wakes awaitDurable.
type fixture struct {
	*Store
	t     testing.TB
	risen chan struct{}
}

func open(t testing.TB, fs vfs.FS, o Options) *fixture { return openIn(t, fs, testDir, o) }

func openIn(t testing.TB, fs vfs.FS, dir string, o Options) *fixture {
	t.Helper()
	f, err := tryOpen(t, fs, dir, o)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func tryOpen(t testing.TB, fs vfs.FS, dir string, o Options) (f *fixture, err error) {
	f = &fixture{t: t, risen: make(chan struct{}, 1)}
	o.OnDurable = func(stream.Partition) { signal(f.risen) }
	f.Store, err = Open(fs, dir, o)
	return f, err
}

// awaitDurable returns once all of l is durable or the store has stopped.
func (f *fixture) awaitDurable(l *Log) {
	f.t.Helper()
	for l.Durable() < l.End() {
		select {
		case <-f.risen:
		case <-f.stopped:
			return
		case <-time.After(patience):
			f.t.Fatalf("durable up to %d of %d", l.Durable(), l.End())
		}
	}
}

// makeBatch has two records, whose timestamps are their offsets.
func makeBatch(base stream.Offset, epoch stream.Epoch, size int) []byte {
	b := batch.Build(
		batch.Record{Timestamp: int64(base), Value: bytes.Repeat([]byte{byte(base) + byte(epoch)}, size)},
		batch.Record{Timestamp: int64(base) + 1})
	batch.Stamp(b, base, epoch)
	return b
}

// fill appends n batches one by one, and returns them.
func fill(t testing.TB, l *Log, epoch stream.Epoch, n, size int) (all []byte) {
	t.Helper()
	for range n {
		b := makeBatch(l.End(), epoch, size)
		must(t, l.Append(b))
		all = append(all, b...)
	}
	return all
}

func contents(l *Log) (all []byte, err error) {
	for at := l.Start(); at < l.End(); {
		r, err := l.Read(at, l.End(), 1<<20)
		if err != nil {
			return nil, err
		}
		b, err := r.Bytes()
		r.Close()
		if err != nil {
			return nil, err
		}
		all, at = append(all, b...), r.End()
	}
	return all, nil
}

func wantContents(t testing.TB, l *Log, want []byte) {
	t.Helper()
	got, err := contents(l)
	must(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("the log has %d bytes up to offset %d, which are not the %d expected", len(got), l.End(), len(want))
	}
}

func load(t testing.TB, fs vfs.FS, path string) []byte {
	t.Helper()
	b, err := (&Store{fs: fs}).readFile(path)
	must(t, err)
	return b
}

// edit durably changes a file's contents.
func edit(t testing.TB, fs vfs.FS, path string, change func([]byte) []byte) {
	t.Helper()
	b := change(load(t, fs, path))
	f, err := fs.Create(path)
	must(t, err)
	_, err = f.WriteAt(b, 0)
	must(t, err)
	must(t, f.Sync())
	must(t, f.Close())
}

func flip(at int) func([]byte) []byte {
	return func(b []byte) []byte {
		b[(at+len(b))%len(b)] ^= 0x40
		return b
	}
}

// filesIn lists the paths of a folder's files with a suffix, in order.
func filesIn(t testing.TB, fs vfs.FS, suffix string, dir ...string) (paths []string) {
	t.Helper()
	folder := filepath.Join(testDir, filepath.Join(dir...))
	names, err := (&Store{fs: fs}).list(folder)
	must(t, err)
	for _, name := range names {
		if filepath.Ext(name) == suffix {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}

// gate holds up the operations that match, until it is opened.
type gate struct {
	reached chan struct{}
	open    func()
}

func newGate(t testing.TB, mem *vfs.Mem, match func(vfs.Op, string) bool) gate {
	opened := make(chan struct{})
	g := gate{make(chan struct{}, 1), sync.OnceFunc(func() { close(opened) })}
	t.Cleanup(g.open)
	mem.SetHook(func(op vfs.Op, path string) error {
		if match(op, path) {
			signal(g.reached)
			<-opened
		}
		return nil
	})
	return g
}

func segmentSync(op vfs.Op, path string) bool {
	return op == vfs.OpSync && filepath.Ext(path) == segmentSuffix
}

func journalSync(op vfs.Op, path string) bool {
	return op == vfs.OpSync && filepath.Base(path) == journalName
}
