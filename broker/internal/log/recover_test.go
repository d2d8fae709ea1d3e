package log

import (
	"bytes"
	"errors"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast/internal/vfs"
)

// closedStore has the same ten large batches in two partitions, two to a segment, and no summaries.
func closedStore(t *testing.T) (mem *vfs.Mem, want []byte, segments []string) {
	mem = vfs.NewMem()
	s := open(t, mem, tiny())
	for i := range 2 {
		want = fill(t, s.Log(partition(i)), 1, 10, large)
	}
	must(t, s.Close())
	for _, path := range filesIn(t, mem, summarySuffix, partition(0).String()) {
		must(t, mem.Remove(path))
	}
	must(t, mem.SyncDir(s.Log(partition(0)).dir()))
	return mem, want, filesIn(t, mem, segmentSuffix, partition(0).String())
}

func totalSize(t *testing.T, fs vfs.FS, paths []string) (n int) {
	for _, path := range paths {
		n += len(load(t, fs, path))
	}
	return n
}

// recoverThroughCrashes calls check on what comes of a crash at each operation of a recovery.
func recoverThroughCrashes(t *testing.T, disk *vfs.Mem, check func(*vfs.Mem, *fixture)) {
	for ops, finished := int64(0), false; !finished; ops++ {
		mem := disk.Snapshot()
		crash := sync.OnceValue(func() *vfs.Mem { return mem.Crash(uint64(ops)) })
		var done atomic.Int64
		mem.SetHook(func(op vfs.Op, _ string) error {
			if op != vfs.OpRead && op != vfs.OpOpen && done.Add(1) > ops {
				crash()
			}
			return nil
		})
		s, err := tryOpen(t, mem, testDir, tiny())
		after := crash()
		if finished = err == nil; finished {
			_ = s.Close()
		} else if !errors.Is(err, vfs.ErrCrashed) {
			t.Fatal(err)
		}
		check(after, open(t, after, tiny()))
	}
}

func TestLostDataIsDamage(t *testing.T) {
	for name, c := range map[string]struct {
		harm func(t *testing.T, mem *vfs.Mem, segments []string)
		kept int // batches
	}{
		"a flipped byte":     {func(t *testing.T, m *vfs.Mem, s []string) { edit(t, m, s[1], flip(-9)) }, 3},
		"a flipped offset":   {func(t *testing.T, m *vfs.Mem, s []string) { edit(t, m, s[2], flip(7)) }, 4},
		"a flipped length":   {func(t *testing.T, m *vfs.Mem, s []string) { edit(t, m, s[0], flip(8)) }, 0},
		"a short segment":    {func(t *testing.T, m *vfs.Mem, s []string) { edit(t, m, s[4], halve) }, 9},
		"a missing segment":  {func(t *testing.T, m *vfs.Mem, s []string) { must(t, m.Remove(s[3])) }, 6},
		"no last segment":    {func(t *testing.T, m *vfs.Mem, s []string) { must(t, m.Remove(s[4])) }, 8},
		"no first segment":   {func(t *testing.T, m *vfs.Mem, s []string) { must(t, m.Remove(s[0])) }, 0},
		"no folder, no data": {func(t *testing.T, m *vfs.Mem, s []string) { removeFolder(t, m, s) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			mem, want, segments := closedStore(t)
			c.harm(t, mem, segments)
			_ = mem.SyncDir(filepath.Dir(segments[0])) // It may be gone.
			p := partition(0)
			kept := want[:c.kept*len(want)/10]
			rest := totalSize(t, mem, filesIn(t, mem, segmentSuffix, p.String())) - len(kept)
			recoverThroughCrashes(t, mem, func(mem *vfs.Mem, s *fixture) {
				if d := s.Damaged(); len(d) != 1 || d[0] != p || !slices.Contains(s.Partitions(), p) {
					t.Fatalf("damaged: %v of %v", d, s.Partitions())
				}
				wantContents(t, s.Log(p), kept)
				wantContents(t, s.Log(partition(1)), want)
				if n := totalSize(t, mem, filesIn(t, mem, damagedSuffix, asideName, p.String())); n != rest {
					t.Fatalf("%d bytes were set aside, of %d", n, rest)
				}
				must(t, s.ClearDamage(p))
				if d := open(t, mem.Crash(0), tiny()).Damaged(); len(d) > 0 {
					t.Fatalf("still damaged: %v", d)
				}
			})
		})
	}
}

func halve(b []byte) []byte { return b[:len(b)/2] }

func removeFolder(t *testing.T, mem *vfs.Mem, files []string) {
	for _, path := range slices.Concat(files, []string{filepath.Dir(files[0])}) {
		must(t, mem.Remove(path))
	}
	must(t, mem.SyncDir(testDir))
}

func TestLossSinceTheCheckpoint(t *testing.T) {
	mem := vfs.NewMem()
	s := open(t, mem, tiny())
	journaled, direct := s.Log(partition(0)), s.Log(partition(1))
	want := fill(t, journaled, 1, 3, small)
	fill(t, direct, 1, 1, large)
	orphan := fill(t, direct, 1, 1, small)
	s.awaitDurable(journaled)
	s.awaitDurable(direct)
	mem = mem.Kill()
	for i := range 2 {
		removeFolder(t, mem, filesIn(t, mem, segmentSuffix, partition(i).String()))
	}
	s = open(t, mem, tiny())
	wantContents(t, s.Log(partition(0)), want)
	if d := s.Damaged(); len(d) != 1 || d[0] != partition(1) {
		t.Fatalf("damaged: %v", d)
	}
	if saved := filesIn(t, mem, damagedSuffix, asideName, partition(1).String()); len(saved) != 1 || !bytes.Equal(load(t, mem, saved[0]), orphan) {
		t.Fatalf("the journal's copy is not in %v", saved)
	}
	must(t, s.Delete(partition(1)))
	if s = open(t, mem.Crash(0), tiny()); len(s.Damaged()) > 0 || len(s.Partitions()) != 1 {
		t.Fatalf("after a deletion, %v of %v are damaged", s.Damaged(), s.Partitions())
	}
}

func TestTornTailAndBadSummaryAreNotDamage(t *testing.T) {
	mem, want, segments := closedStore(t)
	edit(t, mem, segments[4], func(b []byte) []byte { return append(b, halve(makeBatch(20, 1, large))...) })
	for i, path := range filesIn(t, mem, summarySuffix, partition(1).String()) {
		edit(t, mem, path, flip(i*17))
	}
	s := open(t, mem, tiny())
	if aside, _ := s.list(s.path(asideName)); len(s.Damaged()) > 0 || len(aside) > 0 {
		t.Fatalf("damaged: %v; set aside: %v", s.Damaged(), aside)
	}
	for i := range 2 {
		wantContents(t, s.Log(partition(i)), want)
		if n := len(filesIn(t, mem, summarySuffix, partition(i).String())); n != len(segments) {
			t.Errorf("%d summaries were rebuilt", n)
		}
	}
}

func TestIDChangesWithTheStoresOwnFiles(t *testing.T) {
	for _, name := range []string{journalName, checkpointName} {
		for _, change := range []func([]byte) []byte{nil, flip(5), flip(10), halve} {
			mem, want, _ := closedStore(t)
			s := open(t, mem, tiny())
			must(t, s.Close())
			if change == nil {
				must(t, errors.Join(mem.Remove(s.path(name)), mem.SyncDir(testDir)))
			} else {
				edit(t, mem, s.path(name), change)
			}
			recoverThroughCrashes(t, mem, func(_ *vfs.Mem, after *fixture) {
				if after.ID() == s.ID() || after.ID() == 0 {
					t.Fatalf("without its %s, store %x became %x", name, s.ID(), after.ID())
				}
				wantContents(t, after.Log(partition(0)), want)
			})
		}
	}
}

func TestCorruptFrameIsNotATornTail(t *testing.T) {
	mem := vfs.NewMem()
	s := open(t, mem, tiny())
	l := s.Log(partition(0))
	for range 3 {
		fill(t, l, 1, 1, small)
		s.awaitDurable(l)
	}
	mem = mem.Crash(0)
	edit(t, mem, s.path(journalName), flip(2*sectorBytes+frameHeaderBytes))
	if open(t, mem, tiny()).ID() == s.ID() {
		t.Fatal("a durable frame was lost, and the id stayed")
	}
}

func TestUnknownVersionIsRefused(t *testing.T) {
	for _, name := range []string{journalName, checkpointName} {
		mem, _, _ := closedStore(t)
		edit(t, mem, filepath.Join(testDir, name), func(b []byte) []byte {
			end := len(b) - 4
			if name == journalName {
				end = journalHeaderBytes - 4
			}
			b[7]++
			e := encoder(b[:end])
			e.int32(int32(crc32.Checksum(e, castagnoli)))
			return b
		})
		if _, err := Open(mem, testDir, tiny()); !errors.Is(err, errVersion) || !strings.Contains(err.Error(), name) {
			t.Errorf("a later %s gave %v", name, err)
		}
	}
}

func TestRestartRereadsOnlyTheTail(t *testing.T) {
	mem := vfs.NewMem()
	s := open(t, mem, tiny())
	l := s.Log(partition(0))
	want := fill(t, l, 1, 100, large)
	must(t, s.checkpoint())
	want = append(want, fill(t, l, 2, 2, large)...)
	mem = mem.Kill()
	newest := filesIn(t, mem, segmentSuffix, partition(0).String())[50]
	mem.SetHook(func(op vfs.Op, path string) error {
		if op == vfs.OpRead && filepath.Ext(path) == segmentSuffix && path != newest {
			t.Errorf("%s was reread", path)
		}
		return nil
	})
	s = open(t, mem, tiny())
	mem.SetHook(nil)
	wantContents(t, s.Log(partition(0)), want)
}

func TestRestartRereadsNoMoreOfManySmallLogs(t *testing.T) {
	mem := vfs.NewMem()
	s := open(t, mem, tiny())
	// Each is under SummaryBytes, and together they are well over what they may share.
	want := make([][]byte, 3*sharingLogs)
	for i := range want {
		want[i] = fill(t, s.Log(partition(i)), 1, 1, large)
	}
	must(t, s.checkpoint())
	mem = mem.Kill()
	mem.SetHook(func(op vfs.Op, path string) error {
		if op == vfs.OpRead && filepath.Ext(path) == segmentSuffix {
			t.Errorf("%s was reread", path)
		}
		return nil
	})
	s = open(t, mem, tiny())
	mem.SetHook(nil)
	for i := range want {
		wantContents(t, s.Log(partition(i)), want[i])
	}
}
