package log

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

var seeds = flag.Int("seeds", 30, "how many seeds the crash test runs")

// TestCrashes runs random work on a disk that loses power, is left by a killed process, fails a sync
// or fills up, at any operation, those of recovery included. The seed fixes the work and the
// faults; how the store's goroutines interleave with them is up to the scheduler.
func TestCrashes(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &world{t: t, random: rand.New(rand.NewPCG(seed, 1)), mem: vfs.NewMem(), models: make([]model, 3)}
			for range 25 {
				w.live()
			}
		})
	}
}

type world struct {
	t      *testing.T
	random *rand.Rand
	mem    *vfs.Mem
	id     stream.DiskID
	epoch  stream.Epoch
	models []model
}

// live is one run of a process.
func (w *world) live() {
	faults := w.planFaults()
	o := tiny()
	o.JournalBytes *= int64(1 + w.random.IntN(8)/7)
	o.SegmentBytes = int64(500 + w.random.IntN(4000))
	if s, err := tryOpen(w.t, w.mem, testDir, o); err == nil {
		faults.recovered()
		w.check(s, faults)
		for n := w.random.IntN(120); n > 0 && s.err() == nil && !faults.struck(); n-- {
			w.step(s, faults)
		}
		if w.random.IntN(8) > 0 {
			faults.end()
		}
		closed := s.Close() == nil
		for i := range w.models {
			m := &w.models[i]
			if m.durable = min(s.Log(partition(i)).Durable(), m.cutting); closed {
				m.durable = m.end()
			}
		}
	} else if !faults.struck() {
		w.t.Fatal(err)
	}
	w.mem = faults.end()
}

// faults ends a process at a chosen operation.
type faults struct {
	mu      sync.Mutex
	random  *rand.Rand
	mem     *vfs.Mem
	next    *vfs.Mem
	left    int
	failed  bool // a sync has
	canFill bool
}

func (w *world) planFaults() *faults {
	f := &faults{random: rand.New(rand.NewPCG(w.random.Uint64(), 2)), mem: w.mem}
	f.left = w.random.IntN([]int{100, 300, 1500}[w.random.IntN(3)])
	failSync, fill := w.random.IntN(5) == 0, w.random.IntN(4) == 0
	w.mem.SetHook(func(op vfs.Op, path string) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		switch f.left--; {
		case f.left < 0 && !failSync:
			f.endLocked()
		case f.left < 0 && op == vfs.OpSync && !f.failed:
			f.failed = true
			return syscall.EIO
		case fill && f.canFill && op == vfs.OpWrite && filepath.Ext(path) == segmentSuffix && f.random.IntN(8) == 0:
			return syscall.ENOSPC
		}
		return nil
	})
	return f
}

func (f *faults) recovered() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.canFill = true
}

func (f *faults) struck() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.next != nil || f.failed
}

func (f *faults) end() *vfs.Mem {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.endLocked()
	return f.next
}

func (f *faults) endLocked() {
	switch n := f.random.IntN(6); {
	case f.next != nil:
	case n < 2:
		f.next = f.mem.Kill()
	case n == 2:
		f.next = f.mem.Crash(0)
	default:
		f.next = f.mem.Crash(f.random.Uint64())
	}
}

// step does one thing to a log and its model. What a fault interrupts may or may not have happened.
func (w *world) step(s *fixture, f *faults) {
	i := w.random.IntN(len(w.models))
	m, l := &w.models[i], s.Log(partition(i))
	var err error
	switch n := w.random.IntN(100); {
	case n < 65:
		before := len(m.batches)
		for range 1 + w.random.IntN(5)/3 {
			m.add(w.batch(m.end()))
		}
		data := m.bytes(before, len(m.batches))
		if err = l.Append(data); vfs.IsFull(err) && !errors.Is(err, ErrFailed) {
			m.batches, err = m.batches[:before], nil
		}
		clear(data)
	case n < 80:
		s.awaitDurable(l)
	case n < 90:
		err = m.compare(l, w.random)
	default:
		err = w.cut(s, i, n)
	}
	if err != nil && !f.struck() {
		w.t.Fatal(err)
	}
	if err == nil && (l.End() != m.end() || l.Durable() > m.end()) {
		w.t.Fatalf("the log ends at %d, durable to %d; the model at %d", l.End(), l.Durable(), m.end())
	}
}

func (w *world) cut(s *fixture, i, choice int) (err error) {
	m, l := &w.models[i], s.Log(partition(i))
	keep := max(0, len(m.batches)-w.random.IntN(12))
	if choice == 99 {
		keep = 0
	}
	to, tail := m.offset(keep), m.bytes(keep, len(m.batches))
	m.cutting = to
	switch {
	case choice == 99:
		err = s.Delete(partition(i))
	case choice < 95:
		err = l.Truncate(to)
	default:
		m.leaving, m.leavingDurable = tail, l.Durable()
		err = l.SetAside(to, stream.Tail{})
	}
	if err != nil {
		return err
	}
	if len(tail) > 0 && l.Durable() != to {
		w.t.Fatalf("durable to %d after a cut at %d", l.Durable(), to)
	}
	if len(m.leaving) > 0 {
		m.aside = append(m.aside, tail)
	}
	m.batches, m.cutting, m.leaving = m.batches[:keep], never, nil
	return nil
}

func (w *world) batch(base stream.Offset) []byte {
	w.epoch += stream.Epoch(w.random.IntN(8) / 7)
	records := make([]batch.Record, 1+w.random.IntN(3))
	for i := range records {
		records[i] = batch.Record{Timestamp: w.random.Int64N(1000), Key: fmt.Append(nil, w.random.Uint32())}
	}
	if w.random.IntN(5) == 0 {
		records[0].Value = bytes.Repeat([]byte{1}, large)
	}
	b := batch.Build(records...)
	if w.random.IntN(2) == 0 {
		batch.SetProducer(b, w.random.Int64N(3), 0, w.random.Int32())
	}
	batch.Stamp(b, base, w.epoch)
	return b
}

// check holds a recovered store to the models, and then makes them agree with it.
func (w *world) check(s *fixture, f *faults) {
	if damaged := s.Damaged(); len(damaged) > 0 {
		w.t.Fatalf("a crash damaged %v", damaged)
	}
	if w.id != 0 && s.ID() != w.id {
		w.t.Fatal("a crash changed the id")
	}
	w.id = s.ID()
	disk := w.mem.Snapshot()
	for i := range w.models {
		m, l := &w.models[i], s.Log(partition(i))
		if l.End() < m.durable || l.Durable() != l.End() {
			w.t.Fatalf("partition %d was durable to %d, but now to %d of %d", i, m.durable, l.Durable(), l.End())
		}
		if len(m.leaving) > 0 && l.End() < m.leavingDurable {
			m.aside = append(m.aside, m.leaving)
		}
		m.batches = slices.DeleteFunc(m.batches, func(b journaled) bool { return b.End() > l.End() })
		m.durable, m.cutting, m.leaving = l.End(), never, nil
		if m.end() != l.End() {
			w.t.Fatalf("partition %d ends at %d, but the model at %d", i, l.End(), m.end())
		}
		if err := m.compare(l, w.random); err != nil && !f.struck() {
			w.t.Fatalf("partition %d: %v", i, err)
		}
		var saved [][]byte
		for _, path := range filesIn(w.t, disk, descriptionSuffix, asideName, partition(i).String()) {
			name := strings.TrimSuffix(filepath.Base(path), descriptionSuffix)
			described, err := (&Store{fs: disk, dir: testDir}).readDescription(partition(i), name)
			must(w.t, err)
			saved = append(saved, load(w.t, disk, filepath.Join(filepath.Dir(path), name+segmentSuffix))[:described.Bytes])
		}
		for _, tail := range m.aside {
			if !slices.ContainsFunc(saved, func(b []byte) bool { return bytes.HasPrefix(b, tail) }) {
				w.t.Fatalf("partition %d has lost a tail that was set aside", i)
			}
		}
	}
}
