package log

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

func TestSyncsDoNotGrowWithPartitions(t *testing.T) {
	mem := vfs.NewMem()
	o := Options{JournalBytes: 1 << 20}
	s := open(t, mem, o)
	var syncs atomic.Int64
	g := newGate(t, mem, func(op vfs.Op, _ string) bool {
		return (op == vfs.OpSync || op == vfs.OpSyncDir) && syncs.Add(1) > 0
	})
	var want []byte
	for i := range 1000 {
		want = fill(t, s.Log(partition(i)), 1, 1, small)
	}
	g.open()
	for i := range 1000 {
		s.awaitDurable(s.Log(partition(i)))
	}
	if n := syncs.Load(); n > 2 {
		t.Errorf("%d syncs, where one was under way and one more would do", n)
	}
	s = open(t, mem.Crash(0), o)
	for i := range 1000 {
		wantContents(t, s.Log(partition(i)), want)
	}
}

func TestSmallAppendWaitsForTheLargeOneBeforeIt(t *testing.T) {
	mem := vfs.NewMem()
	s := open(t, mem, tiny())
	l, other := s.Log(partition(0)), s.Log(partition(1))
	g := newGate(t, mem, segmentSync)
	want := append(fill(t, l, 1, 1, large), fill(t, l, 1, 1, small)...)
	wantContents(t, l, want)
	fill(t, other, 1, 1, small)
	s.awaitDurable(other) // So the journal has synced l's small append too.
	if l.Durable() != 0 {
		t.Fatalf("durable to %d before the segment was synced", l.Durable())
	}
	if after := open(t, mem.Snapshot(), tiny()); len(after.Damaged()) > 0 || after.Log(partition(0)).End() != 0 {
		t.Fatal("a crash now would count as damage, or leave a hole")
	}
	g.open()
	s.awaitDurable(l)
	if journal := load(t, mem, s.path(journalName)); strings.Contains(string(journal), string(want[:large])) {
		t.Error("the large append was written twice")
	}
	wantContents(t, open(t, mem.Crash(0), tiny()).Log(partition(0)), want)
}

func TestSyncFromBeforeATruncationCountsForNothing(t *testing.T) {
	for size, match := range map[int]func(vfs.Op, string) bool{small: journalSync, large: segmentSync} {
		mem := vfs.NewMem()
		l := open(t, mem, tiny()).Log(partition(0))
		g := newGate(t, mem, match)
		fill(t, l, 1, 3, size)
		receive(t, g.reached)
		go g.open()
		must(t, l.Truncate(2))
		newGate(t, mem, match)
		fill(t, l, 2, 3, size)
		if l.Durable() != 2 {
			t.Errorf("durable to %d, with nothing synced above 2", l.Durable())
		}
	}
}

func TestNothingWaitsForACallback(t *testing.T) {
	var partitionMu sync.Mutex
	called := make(chan struct{}, 1)
	o := tiny()
	o.OnDurable = func(stream.Partition) {
		signal(called)
		partitionMu.Lock()
		defer partitionMu.Unlock()
	}
	s, err := Open(vfs.NewMem(), testDir, o)
	must(t, err)
	partitionMu.Lock()
	defer partitionMu.Unlock()
	l := s.Log(partition(0))
	fill(t, l, 1, 1, small)
	receive(t, called)
	fill(t, l, 1, 300, small) // several laps of the journal
	fill(t, l, 1, 3, large)
	must(t, errors.Join(l.Truncate(100), l.SetAside(50, stream.Tail{}), s.Delete(partition(0)), s.Close()))
}

func TestFailedSyncStopsTheStore(t *testing.T) {
	for size, match := range map[int]func(vfs.Op, string) bool{small: journalSync, large: segmentSync} {
		mem, failures, o := vfs.NewMem(), make(chan error, 2), tiny()
		o.OnFailure = func(err error) { failures <- err }
		s := open(t, mem, o)
		var failed atomic.Bool
		mem.SetHook(func(op vfs.Op, path string) error {
			if match(op, path) && !failed.Swap(true) {
				return syscall.EIO
			}
			return nil
		})
		l := s.Log(partition(0))
		want := fill(t, l, 1, 1, size)
		reported := receive(t, failures)
		_, readErr := l.Read(0, 2, 100)
		for _, err := range []error{reported, readErr, l.Append(makeBatch(2, 1, size)), l.Truncate(0), s.Close()} {
			if !errors.Is(err, ErrFailed) || !errors.Is(err, syscall.EIO) {
				t.Errorf("a failed store answered %v", err)
			}
		}
		if l.Durable() != 0 || len(failures) > 0 {
			t.Errorf("durable to %d, with %d more reports", l.Durable(), len(failures))
		}

		// The next process finds the batch in the page cache, and must really write it.
		mem = mem.Kill()
		wantContents(t, open(t, mem, tiny()).Log(partition(0)), want)
		wantContents(t, open(t, mem.Crash(0), tiny()).Log(partition(0)), want)
	}
}

func TestFullDiskRefusesAppendsAndRecovers(t *testing.T) {
	for name, full := range map[string]func(vfs.Op, string) bool{
		"no room for a record": func(op vfs.Op, path string) bool {
			return op == vfs.OpWrite && filepath.Ext(path) == segmentSuffix
		},
		"no room for a segment": func(op vfs.Op, path string) bool {
			return op == vfs.OpCreate && filepath.Ext(path) == segmentSuffix
		},
		"no room for a checkpoint": func(op vfs.Op, path string) bool {
			return op == vfs.OpWrite && filepath.Ext(path) == partialSuffix
		},
	} {
		t.Run(name, func(t *testing.T) {
			mem := vfs.NewMem()
			s := open(t, mem, tiny())
			l := s.Log(partition(0))
			want := fill(t, l, 1, 1, small)
			fill(t, s.Log(partition(1)), 1, 1, small)
			mem.SetHook(func(op vfs.Op, path string) error {
				if full(op, path) {
					return syscall.ENOSPC
				}
				return nil
			})
			for {
				b := append(makeBatch(l.End(), 1, 0), makeBatch(l.End()+2, 1, small)...)
				if err := l.Append(b); vfs.IsFull(err) {
					break
				} else if err != nil || len(want) > minJournalBytes {
					t.Fatalf("after %d bytes: %v", len(want), err)
				}
				want = append(want, b...)
			}
			wantContents(t, l, want)
			must(t, s.Delete(partition(1)))
			s.awaitDurable(l)
			wantContents(t, open(t, mem.Snapshot(), tiny()).Log(partition(0)), want)

			mem.SetHook(nil)
			s.journal.mu.Lock()
			for s.journal.stalled != nil {
				s.journal.changed.Wait()
			}
			s.journal.mu.Unlock()
			want = append(want, fill(t, l, 1, 100, small)...)
			s.awaitDurable(l)
			wantContents(t, open(t, mem.Crash(1), tiny()).Log(partition(0)), want)
		})
	}
}
