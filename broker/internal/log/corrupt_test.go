package log

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// rotting is a log of ten large batches, two to a segment, whose last segment has no summary. Its
// epochs are far enough apart that many a flipped one still lies between its neighbours.
type rotting struct {
	t       *testing.T
	mem     *vfs.Mem
	store   *fixture
	log     *Log
	batches [][]byte
	found   chan Corruption
}

func newRotting(t *testing.T) *rotting {
	r := &rotting{t: t, mem: vfs.NewMem()}
	r.open()
	for i := range 10 {
		r.batches = append(r.batches, fill(t, r.log, stream.Epoch(i/3*200+65), 1, large))
	}
	r.store.awaitDurable(r.log)
	return r
}

func (r *rotting) open(recheck ...Segment) {
	o, found := tiny(), make(chan Corruption, 10)
	o.SummaryBytes, o.CheckpointBytes, o.JournalBytes, o.Recheck = 1<<20, 1<<20, 32<<10, recheck
	o.OnCorrupt = func(c Corruption) { found <- c }
	r.store, r.found = open(r.t, r.mem, o), found
	r.log = r.store.Log(partition(0))
}

func (r *rotting) path(i int) string { return r.log.path(stream.Offset(i/2*4), segmentSuffix) }

// flip changes a byte of batch i.
func (r *rotting) flip(i, at int) { edit(r.t, r.mem, r.path(i), flip(i%2*len(r.batches[0])+at)) }

// wantRefused holds that no read returns anything but the right bytes, and none batch bad.
func (r *rotting) wantRefused(bad int) {
	r.t.Helper()
	for i := range r.batches {
		for _, limit := range []int{i + 1, len(r.batches)} {
			got, err := r.log.Read(stream.Offset(2*i), stream.Offset(2*limit), 1<<20)
			if i == bad && !errors.Is(err, ErrCorrupt) || err != nil && (i < bad || i/2 != bad/2) {
				r.t.Fatalf("batch %d is corrupt, and reading batch %d gave %v", bad, i, err)
			}
			b, _ := got.Bytes()
			got.Close()
			if err == nil && (len(b) == 0 || !bytes.Equal(b, slices.Concat(r.batches[i:got.End()/2]...))) {
				r.t.Fatalf("batch %d is corrupt, and reading batch %d gave %d wrong bytes", bad, i, len(b))
			}
		}
	}
	if _, _, err := r.log.OffsetForTime(int64(2*bad), r.log.End()); !errors.Is(err, ErrCorrupt) {
		r.t.Fatalf("a search for corrupt batch %d gave %v", bad, err)
	}
}

// recheck reopens the store as a broker does, after exactly one report.
func (r *rotting) recheck() {
	r.t.Helper()
	if len(r.found) != 1 {
		r.t.Fatalf("%d reports", len(r.found))
	}
	must(r.t, r.store.Close())
	r.open((<-r.found).Segment)
}

func (r *rotting) wantCutAt(bad int) {
	r.t.Helper()
	if !slices.Equal(r.store.Damaged(), []stream.Partition{partition(0)}) {
		r.t.Fatalf("damaged: %v", r.store.Damaged())
	}
	wantContents(r.t, r.log, slices.Concat(r.batches[:bad]...))
	for _, b := range r.batches[bad:] {
		must(r.t, r.log.Append(b))
	}
	wantContents(r.t, r.log, slices.Concat(r.batches...))
}

func TestNoFlippedByteIsServed(t *testing.T) {
	for name, harm := range map[string]func(r *rotting, flip func()){
		"while open":   func(_ *rotting, flip func()) { flip() },
		"while closed": func(r *rotting, flip func()) { must(r.t, r.store.Close()); flip(); r.open() },
		"while killed": func(r *rotting, flip func()) { r.mem = r.mem.Kill(); flip(); r.open() },
	} {
		// The first and the last batch of a sealed segment, and of the open one.
		for _, bad := range []int{2, 3, 8, 9} {
			t.Run(fmt.Sprintf("%s, batch %d", name, bad), func(t *testing.T) {
				for at := range batch.HeaderSize + 2 {
					r := newRotting(t)
					if at > batch.HeaderSize {
						at = len(r.batches[bad]) - 1
					}
					t.Log("byte", at)
					harm(r, func() { r.flip(bad, at) })
					if len(r.store.Damaged()) == 0 {
						r.wantRefused(bad)
						r.recheck()
					}
					r.wantCutAt(bad)
					must(t, r.store.Close())
				}
			})
		}
	}
}

func TestEveryUseOfALogReportsCorruption(t *testing.T) {
	scrub := func(r *rotting) error {
		r.store.scrub(func(float64) bool { return true })
		return ErrCorrupt
	}
	read := func(r *rotting) error { _, err := contents(r.log); return err }
	setAside := func(r *rotting) error { return r.log.SetAside(2, stream.Tail{}) }
	epoch := func(r *rotting) { r.flip(2, 15) }
	short := func(r *rotting) { edit(r.t, r.mem, r.path(2), func(b []byte) []byte { return b[:100] }) }
	missing := func(r *rotting) { must(r.t, r.mem.Remove(r.path(2))) }
	closedAndMissing := func(r *rotting) { r.store.files.closeIdle(); missing(r) }
	for name, c := range map[string]struct {
		harm func(*rotting)
		use  func(*rotting) error
	}{
		"reading a short file":     {short, read},
		"reading a missing file":   {closedAndMissing, read},
		"scrubbing an epoch":       {epoch, scrub},
		"scrubbing a short file":   {short, scrub},
		"scrubbing a missing file": {func(r *rotting) { r.wantFirst(2); missing(r) }, scrub},
		"truncating":               {epoch, func(r *rotting) error { return r.log.Truncate(6) }},
		"setting aside":            {epoch, setAside},
		"setting aside too little": {short, setAside},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRotting(t)
			must(t, r.store.Checkpoint())
			c.harm(r)
			for range 2 {
				if err := c.use(r); !errors.Is(err, ErrCorrupt) || r.log.End() != 20 {
					t.Fatalf("got %v, and the log ends at %d", err, r.log.End())
				}
			}
			r.recheck()
			r.wantCutAt(2)
		})
	}
}

// wantFirst reads batch i alone, which leaves its file open.
func (r *rotting) wantFirst(i int) {
	got, err := r.log.Read(stream.Offset(2*i), r.log.End(), 1)
	must(r.t, err)
	defer got.Close()
	if b, err := got.Bytes(); err != nil || !bytes.Equal(b, r.batches[i]) {
		r.t.Fatalf("batch %d is wrong: %v", i, err)
	}
}

func TestAKnownCorruptionIsNotCutUnasked(t *testing.T) {
	r := newRotting(t)
	r.flip(8, 100)
	r.wantRefused(8)
	must(t, r.store.Close())
	r.open()
	r.wantRefused(8)
	if len(r.store.Damaged()) > 0 {
		t.Fatal("the log was cut")
	}
}

func TestACorruptPartitionCanBeDeleted(t *testing.T) {
	r := newRotting(t)
	r.flip(0, 16)
	must(t, r.store.Delete(partition(0)))
	if left := filesIn(t, r.mem, segmentSuffix, partition(0).String()); len(left) > 0 {
		t.Fatalf("left: %v", left)
	}
}

func TestATruncationIsNotCorruption(t *testing.T) {
	for name, use := range map[string]func(*rotting){
		"read":  func(r *rotting) { r.wantFirst(0) },
		"scrub": func(r *rotting) { r.store.scrub(func(float64) bool { return true }) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRotting(t)
			var raced atomic.Bool
			r.mem.SetHook(func(op vfs.Op, path string) error {
				if op == vfs.OpRead && path == r.path(0) && !raced.Swap(true) {
					must(t, r.log.Truncate(2))
					fill(t, r.log, 900, 9, large+1)
				}
				return nil
			})
			if use(r); !raced.Load() || len(r.found) > 0 {
				t.Fatalf("raced: %v, with %d reports", raced.Load(), len(r.found))
			}
		})
	}
}

func TestScrubbingIsInStepsAndReachesTheEnd(t *testing.T) {
	mem, found := vfs.NewMem(), make(chan Corruption, 1)
	s := open(t, mem, Options{JournalBytes: 1 << 20, OnCorrupt: func(c Corruption) { found <- c }})
	fill(t, s.Log(partition(0)), 1, 10, scrubStepBytes/4)
	var shares []float64
	s.scrub(func(done float64) bool { shares = append(shares, done); return true })
	if len(shares) != 2 || int(shares[0]*10) != 4 || int(shares[1]*10) != 8 || len(found) > 0 {
		t.Fatalf("it paused at %v, and made %d reports", shares, len(found))
	}

	edit(t, mem, s.Log(partition(0)).path(0, segmentSuffix), flip(-100))
	ctx, cancel := context.WithCancel(t.Context())
	var scrubber sync.WaitGroup
	scrubber.Go(func() { s.Scrub(ctx, time.Millisecond) })
	defer scrubber.Wait()
	defer cancel()
	if c := receive(t, found); c.Segment != (Segment{partition(0), 0}) {
		t.Fatalf("it found %v", c)
	}
}

func TestAFullDiskIsLoggedOnceAndLosesNothing(t *testing.T) {
	var full atomic.Bool
	var lines bytes.Buffer
	disk := vfs.Faulty(vfs.NewMem(), vfs.Faults{Full: full.Load, SyncFails: func() bool { return false }})
	o := tiny()
	o.Logger = slog.New(slog.NewTextHandler(&lines, nil))
	s := open(t, disk, o)
	l := s.Log(partition(0))
	want := fill(t, l, 1, 3, large)

	full.Store(true)
	for _, err := range []error{
		l.Append(makeBatch(l.End(), 1, small)), l.Append(makeBatch(l.End(), 1, 2000)),
		s.Log(partition(1)).Append(makeBatch(0, 1, small)), l.SetAside(2, stream.Tail{}), s.Checkpoint(),
	} {
		if !vfs.IsFull(err) || errors.Is(err, ErrFailed) {
			t.Fatalf("a full disk gave %v", err)
		}
	}
	wantContents(t, l, want)
	if err := s.Close(); !vfs.IsFull(err) {
		t.Fatalf("closing gave %v", err)
	}
	if _, err := Open(disk, testDir, o); !vfs.IsFull(err) {
		t.Fatalf("opening gave %v", err)
	}

	full.Store(false)
	again := open(t, disk, o)
	wantContents(t, again.Log(partition(0)), want)
	if again.ID() != s.ID() || strings.Count(lines.String(), "\n") != 1 {
		t.Fatalf("store %x became %x, and logged:\n%s", s.ID(), again.ID(), &lines)
	}
}
