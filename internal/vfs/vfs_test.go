package vfs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, disk FS, path string, data []byte) File {
	t.Helper()
	f, err := disk.Create(path)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	_, err = f.WriteAt(data, 0)
	must(t, err)
	return f
}

// read gives "missing" for a file that is not there.
func read(t *testing.T, disk FS, path string) string {
	t.Helper()
	f, err := disk.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "missing"
	}
	must(t, err)
	size, err := f.Size()
	must(t, err)
	var b strings.Builder
	_, err = f.Send(&b, 0, size)
	must(t, err, f.Close())
	return b.String()
}

func TestMemActsLikeTheRealDisk(t *testing.T) {
	for root, disk := range map[string]FS{t.TempDir(): OS(), "/": NewMem()} {
		dir := root + "/d"
		must(t, disk.Mkdir(dir))
		f := create(t, disk, dir+"/a", []byte("hello"))
		create(t, disk, dir+"/c", []byte("old"))
		create(t, disk, dir+"/c", nil)
		must(t, f.Truncate(2), f.Truncate(3), f.Sync(), disk.Rename(dir+"/a", dir+"/b"), disk.SyncDir(dir))
		names, err := disk.List(dir)
		must(t, err)
		if b, c := read(t, disk, dir+"/b"), read(t, disk, dir+"/c"); b != "he\x00" || c != "" || !slices.Equal(names, []string{"b", "c"}) {
			t.Errorf("%T has %v, holding %q and %q", disk, names, b, c)
		}
		must(t, disk.Remove(dir+"/b"))
		n, short := f.ReadAt(make([]byte, 9), 1)
		_, unsent := f.Send(io.Discard, 1, 9)
		if n != 2 || !errors.Is(short, io.EOF) || !errors.Is(unsent, io.ErrUnexpectedEOF) ||
			!errors.Is(disk.Mkdir(dir), fs.ErrExist) || !errors.Is(disk.Mkdir(dir+"/x/y"), fs.ErrNotExist) || disk.Remove(dir) == nil {
			t.Errorf("%T gives the wrong errors", disk)
		}
	}
}

func TestCrashKeepsWhatWasSyncedAndAnyOfTheRest(t *testing.T) {
	unsynced := strings.Repeat("x", 3*sectorBytes)
	crash := func(seed uint64) (grown, named, moved string) {
		m := NewMem()
		must(t, m.Mkdir("d"))
		f := create(t, m, "grown", []byte("kept"))
		must(t, f.Sync(), create(t, m, "moved", []byte("m")).Sync(), m.SyncDir("."))
		must(t, create(t, m, "named", []byte("n")).Sync(), m.Rename("moved", "d/moved"))
		_, err := f.WriteAt([]byte(unsynced), 4)
		must(t, err)
		next := m.Kill()
		if !errors.Is(f.Sync(), ErrCrashed) || read(t, next, "grown") != "kept"+unsynced {
			t.Fatal("a kill left the old process running, or lost data")
		}
		next = next.Crash(seed)
		return read(t, next, "grown"), read(t, next, "named"), read(t, next, "moved") + " " + read(t, next, "d/moved")
	}
	if grown, named, moved := crash(0); grown != "kept" || named != "missing" || moved != "m missing" {
		t.Errorf("seed 0 left %q, %q and %q", grown, named, moved)
	}
	seen := map[string]bool{}
	for seed := range uint64(200) {
		grown, named, moved := crash(seed)
		if again, _, _ := crash(seed); again != grown || !strings.HasPrefix(grown, "kept") || strings.Count(moved, "missing") != 1 {
			t.Fatalf("seed %d left %q, then %q, and %q", seed, grown, again, moved)
		}
		seen[grown], seen[named], seen[moved] = true, true, true
		seen["a hole"] = seen["a hole"] || strings.Contains(grown, "\x00x")
	}
	for _, outcome := range []string{"kept" + unsynced, "a hole", "n", "missing m"} {
		if !seen[outcome] {
			t.Errorf("no seed left %q", outcome)
		}
	}
}

func TestFailedSyncLosesItsWrites(t *testing.T) {
	m := NewMem()
	f := create(t, m, "a", []byte("data"))
	m.SetHook(func(Op, string) error { return syscall.ENOSPC })
	if err := f.Sync(); !IsFull(err) {
		t.Fatalf("the sync gave %v", err)
	}
	m.SetHook(nil)
	must(t, f.Sync(), m.SyncDir("."))
	if cached, stored := read(t, m, "a"), read(t, m.Snapshot(), "a"); cached != "data" || stored != "" {
		t.Fatalf("%q is cached and %q stored", cached, stored)
	}
}

func TestSendOverSockets(t *testing.T) {
	data := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	f := create(t, OS(), t.TempDir()+"/a", data)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer ln.Close()
	connect := func() (sender, receiver net.Conn) {
		sender, err := net.Dial("tcp", ln.Addr().String())
		must(t, err, sender.(*net.TCPConn).SetWriteBuffer(64<<10))
		receiver, err = ln.Accept()
		must(t, err)
		t.Cleanup(func() { _, _ = sender.Close(), receiver.Close() })
		return sender, receiver
	}

	// Two sends share the file, and each fills its socket. The second runs past the end.
	results := make([]chan error, 2)
	receivers := make([]net.Conn, 2)
	for i := range receivers {
		sender, receiver := connect()
		results[i], receivers[i] = make(chan error, 1), receiver
		go func() {
			_, err := f.Send(sender, int64(1+i), int64(len(data)-1))
			results[i] <- errors.Join(err, sender.Close())
		}()
	}
	for i, want := range []error{nil, io.ErrUnexpectedEOF} {
		got, err := io.ReadAll(receivers[i])
		must(t, err)
		if err := <-results[i]; !errors.Is(err, want) || !bytes.Equal(got, data[1+i:]) {
			t.Errorf("send %d delivered %d bytes and gave %v", i, len(got), err)
		}
	}

	sender, _ := connect()
	must(t, sender.SetWriteDeadline(time.Now().Add(10*time.Millisecond)))
	if _, err := f.Send(sender, 0, int64(len(data))); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a send that nobody reads gave %v", err)
	}
}
