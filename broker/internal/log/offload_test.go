package log

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

// TestCrashesWhileOffloading is TestCrashes for a log that starts below its files.
func TestCrashesWhileOffloading(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &offloadedWorld{cleanedWorld: cleanedWorld{world: world{t: t, random: rand.New(rand.NewPCG(seed, 4)), mem: vfs.NewMem()}}}
			for range 12 {
				w.live()
			}
		})
	}
}

// packed is an object, as a store would keep it.
type packed struct {
	Object
	data []byte
}

func pack(l *Log, from stream.Offset) (*packed, error) {
	_, cuts := l.Cleaning()
	parcel, err := l.Pack(from, l.Durable(), cuts)
	if parcel == nil {
		return nil, err
	}
	defer parcel.Close()
	data, err := io.ReadAll(parcel)
	return &packed{parcel.Object, data}, err
}

// unpack verifies all of an object, as a reader of each of its blocks would.
func unpack(name string, data []byte) (batches []byte, err error) {
	o, ok := ParseObject(name, int64(len(data)))
	if !ok {
		return nil, ErrCorrupt
	}
	c, err := o.Open(partition(0), data[o.Bytes:])
	if err != nil {
		return nil, err
	}
	for i, b := range c.Blocks {
		chunk, err := c.Load(i, data[b.Position:][:b.Bytes])
		if err != nil {
			return nil, err
		}
		r, err := chunk.Read(b.Base, b.End, int(b.Bytes), func() {})
		if err != nil {
			return nil, err
		}
		part, err := r.Bytes()
		if batches = append(batches, part...); err != nil {
			return nil, err
		}
	}
	return batches, nil
}

// offloadedWorld adds a store, which no crash touches and from which nothing is deleted.
type offloadedWorld struct {
	cleanedWorld
	objects []*packed
}

func (w *offloadedWorld) live() {
	faults := w.planFaults()
	o := tiny()
	o.SegmentBytes = int64(300 + w.random.IntN(2000))
	if s, err := tryOpen(w.t, w.mem, testDir, o); err == nil {
		l := s.Log(partition(0))
		l.SetTiered(true)
		if len(s.Damaged()) > 0 || l.End() < w.durable || l.Start() < min(w.durableStart, l.End()) || l.Start() > w.start {
			w.t.Fatalf("it runs from %d to %d; it was durable from %d to %d, and started at %d", l.Start(), l.End(), w.durableStart, w.durable, w.start)
		}
		w.forget(l.End())
		w.start = l.Start()
		w.epoch++
		err = w.compare(l)
		for n := w.random.IntN(100); n > 0 && err == nil; n-- {
			w.durable, w.durableStart = l.Durable(), l.DurableStart()
			err = w.step(s, l)
		}
		if err != nil && !faults.struck() {
			w.t.Fatal(err)
		}
		if faults.struck() {
			w.durable, w.durableStart = 0, 0 // The disk that comes next may be from before they were read.
		}
		faults.end()
		_ = s.Close()
	} else if !faults.struck() {
		w.t.Fatal(err)
	}
	w.mem = faults.end()
}

func (w *offloadedWorld) step(s *fixture, l *Log) error {
	switch n := w.random.IntN(100); {
	case n < 60:
		return l.Append(w.next())
	case n < 68:
		s.awaitDurable(l)
	case n < 74:
		return w.compare(l)
	case n < 77:
		w.start += stream.Offset(w.random.Int64N(int64(w.end()-w.start)/4 + 1))
		return errors.Join(l.Trim(w.start), l.Reclaim())
	case n < 80:
		l.Seal()
	case n < 96:
		return w.offload(l)
	case n < 97:
		return w.reseed(l)
	default:
		return w.cut(s, l)
	}
	return nil
}

func (w *offloadedWorld) offload(l *Log) error {
	for at := l.Origin(); ; {
		p, err := pack(l, at)
		if err != nil {
			return err
		} else if p == nil {
			_, cuts := l.Cleaning()
			return l.Offload(at-stream.Offset(w.random.IntN(2)), cuts)
		}
		w.objects, at = append(w.objects, p), p.End
	}
}

// reseed has a peer with the same batches go on, and offload them all.
func (w *offloadedWorld) reseed(l *Log) error {
	w.next()
	s := open(w.t, vfs.NewMem(), Options{JournalBytes: 1 << 20})
	peer := s.Log(partition(0))
	for _, b := range w.batches {
		must(w.t, peer.Append(b.data))
	}
	peer.Seal()
	s.awaitDurable(peer)
	for peer.Origin() < peer.End() {
		must(w.t, w.offload(peer))
	}
	must(w.t, peer.Trim(w.start))
	seed, _, err := peer.Seed()
	must(w.t, errors.Join(err, s.Close()))
	return l.Reseed(seed)
}

// cut checks that the tail has just the records that the log loses.
func (w *offloadedWorld) cut(s *fixture, l *Log) error {
	if len(w.batches) == 0 {
		return nil
	}
	to := w.batches[w.random.IntN(len(w.batches))].Base
	from, offloaded, id := max(to, w.start), l.Offloaded(), fmt.Sprint(w.random.Uint64())
	w.durable, w.durableStart = min(w.durable, to), min(w.durableStart, to)
	if err := l.SetAside(to, stream.Tail{Topic: id}); err != nil {
		return err
	}
	tails, unreadable, err := s.Tails()
	if err != nil || len(unreadable) > 0 {
		return errors.Join(err, fmt.Errorf("cannot read %v", unreadable))
	}
	for _, tail := range slices.DeleteFunc(tails, func(t stream.Tail) bool { return t.Topic != id }) {
		for _, r := range tail.Runs {
			// What an interrupted cut has described stays, and may go further.
			if from < w.end() && r.From != from {
				w.t.Fatalf("a cut at %d of a log from %d to %d, offloaded below %d, leaves %+v", to, w.start, w.end(), offloaded.End, tail.Runs)
			}
			if from = r.To; r.Offloaded {
				w.wantStored(Span{r.From, min(r.To, w.end())})
			}
		}
	}
	if from < w.end() {
		w.t.Fatalf("the tail of a cut at %d ends at %d, and not at %d", to, from, w.end())
	}
	w.forget(to)
	w.epoch++
	return nil
}

func (w *offloadedWorld) wantStored(s Span) {
	for _, b := range w.batches {
		if b.End() > s.Base && b.Base < s.End && !slices.ContainsFunc(w.objects, func(p *packed) bool {
			if p.Epoch != b.Epoch || b.Base < p.Base || b.Base >= p.End {
				return false
			}
			batches, err := unpack(p.Name(), p.data)
			if must(w.t, err); !bytes.Contains(batches, b.data) {
				w.t.Fatalf("object %s lacks the batch at %d", p.Name(), b.Base)
			}
			return true
		}) {
			w.t.Fatalf("the batch at %d is in no file and no object", b.Base)
		}
	}
}

func (w *offloadedWorld) compare(l *Log) error {
	if l.End() != w.end() || l.Start() != w.start {
		return fmt.Errorf("it runs from %d to %d, not from %d to %d", l.Start(), l.End(), w.start, w.end())
	}
	offloaded, history := l.Offloaded(), l.History()
	if offloaded.Base < offloaded.End {
		w.wantStored(offloaded)
	}
	for _, b := range w.batches {
		if history.At(b.Base) != b.Epoch {
			return fmt.Errorf("the history has offset %d in epoch %d, not %d", b.Base, history.At(b.Base), b.Epoch)
		} else if b.Base < offloaded.End {
			continue
		}
		r, err := l.Read(b.Base, never, 1)
		if err != nil {
			return err
		}
		data, err := r.Bytes()
		if r.Close(); err != nil || !bytes.Equal(data, b.data) {
			return errors.Join(err, fmt.Errorf("the batch at %d differs", b.Base))
		}
	}
	return nil
}

// offloadedLog has ten batches, of which the first are trimmed and most are offloaded.
func offloadedLog(t *testing.T, fs vfs.FS) (*fixture, *Log) {
	s := open(t, fs, tiny())
	l := s.Log(partition(0))
	l.SetTiered(true)
	fill(t, l, 1, 10, large)
	must(t, errors.Join(l.Offload(12, 0), l.Trim(7), s.Checkpoint()))
	return s, l
}

func TestACutThatIsRepeatedAfterACrashGainsNoExpiredRecords(t *testing.T) {
	mem := vfs.NewMem()
	s, l := offloadedLog(t, mem)
	// The journal has taken the start back by the time that the first segment is removed.
	mem.SetHook(func(op vfs.Op, path string) error {
		if op == vfs.OpRemove && path == l.path(12, segmentSuffix) {
			return errors.New("injected")
		}
		return nil
	})
	if l.SetAside(2, stream.Tail{}) == nil {
		t.Fatal("the cut was not interrupted")
	}
	mem.SetHook(nil)
	_ = s.Close()
	s = open(t, mem, tiny())
	must(t, s.Log(partition(0)).SetAside(2, stream.Tail{}))
	tails, _, err := s.Tails()
	if must(t, err); len(tails) != 1 || tails[0].Runs[0].From != 7 || !tails[0].Runs[0].Offloaded || tails[0].Records() != 13 {
		t.Fatalf("the tails are %+v", tails)
	}
}

func TestSegmentsAreOffloadedOnAFullDisk(t *testing.T) {
	mem, full := vfs.NewMem(), new(atomic.Bool)
	s, l := offloadedLog(t, vfs.Faulty(mem, vfs.Faults{Full: full.Load, SyncFails: new(atomic.Bool).Load}))
	full.Store(true)
	must(t, l.Offload(16, 0))
	full.Store(false)
	must(t, s.Close())
	if got := open(t, mem, tiny()).Log(partition(0)).Offloaded(); got != (Span{7, 16}) {
		t.Fatalf("%v is offloaded", got)
	}
}

func TestAFullDiskOnlyDelaysACutBelowTheOrigin(t *testing.T) {
	mem, full := vfs.NewMem(), new(atomic.Bool)
	_, l := offloadedLog(t, vfs.Faulty(mem, vfs.Faults{Full: full.Load, SyncFails: new(atomic.Bool).Load}))
	end := l.End()
	full.Store(true)
	if err := l.Truncate(10); !LacksSpace(err) || l.End() != end {
		t.Fatalf("the log ends at %d, where it ended at %d, after: %v", l.End(), end, err)
	}
	full.Store(false)
	must(t, l.Truncate(10))
	if l = open(t, mem.Crash(0), tiny()).Log(partition(0)); l.Offloaded() != (Span{7, 10}) || l.End() != 10 {
		t.Fatalf("%v is offloaded, and the log ends at %d", l.Offloaded(), l.End())
	}
}

func TestNothingIsOffloadedOnWhatWasKnownBeforeACut(t *testing.T) {
	_, l := offloadedLog(t, vfs.NewMem())
	must(t, l.Truncate(14))
	fill(t, l, 2, 4, large)
	parcel, err := l.Pack(14, never, 0)
	if parcel != nil || !errors.Is(err, ErrTruncated) || !errors.Is(l.Offload(20, 0), ErrTruncated) || l.Origin() != 12 {
		t.Fatalf("Pack gives %v, and the files begin at %d", err, l.Origin())
	}
}

func sampleObject(t testing.TB) *packed {
	s := open(t, vfs.NewMem(), tiny())
	l := s.Log(partition(0))
	fill(t, l, 1, 2, small)
	l.Seal()
	s.awaitDurable(l)
	p, err := pack(l, 0)
	must(t, err)
	return p
}

func TestNoFlippedByteOfAnObjectIsServed(t *testing.T) {
	p := sampleObject(t)
	for i := range p.data {
		if _, err := unpack(p.Name(), flip(i)(slices.Clone(p.data))); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("with byte %d flipped: %v", i, err)
		}
	}
	if _, err := p.Open(partition(1), p.data[p.Bytes:]); !errors.Is(err, ErrCorrupt) {
		t.Fatalf("as another partition's: %v", err)
	}
}

// A later release must read these names and bytes.
func TestTheObjectFormatIsStable(t *testing.T) {
	p := sampleObject(t)
	const want = "00000000000000000000.00000000000000000004.1.3.190.08737155.v1 48464f42000000010700000000000000000000000000000000000000" +
		"000000000000000000000001000000010000000000000004000000be00000000000000037e70e4ca0000000008737155"
	if got := fmt.Sprintf("%s %x", p.Name(), p.data[p.Bytes:]); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func FuzzObjectSummary(f *testing.F) {
	p := sampleObject(f)
	f.Add(bodyOf(p.data[p.Bytes:]))
	f.Fuzz(func(t *testing.T, body []byte) {
		o, summary := p.Object, enveloped(objectMagic, body)
		o.sum = sumOf(summary)
		got, err := unpack(o.Name(), slices.Concat(p.data[:p.Bytes], summary))
		for rest := got; err == nil && len(rest) > 0; {
			h, err := batch.Check(rest)
			must(t, err)
			rest = rest[h.Size:]
		}
	})
}
