package tier

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/objects"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

var partition = stream.Partition{Topic: stream.TopicID{1}}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// slowed is a folder whose reads wait for a gate, and whose uploads can land and yet fail.
type slowed struct {
	objects.Store
	gate   sync.RWMutex
	unsure atomic.Bool
	gets   atomic.Int64
}

func (s *slowed) Get(ctx context.Context, key string, offset int64, p []byte) error {
	s.gate.RLock()
	defer s.gate.RUnlock()
	s.gets.Add(1)
	return s.Store.Get(ctx, key, offset, p)
}

func (s *slowed) Put(ctx context.Context, key string, r io.Reader, size int64) error {
	if err := s.Store.Put(ctx, key, r, size); err != nil || !s.unsure.Load() {
		return err
	}
	return objects.ErrUnavailable
}

func newStore(t *testing.T) *slowed {
	store, err := objects.Open(objects.Config{Folder: t.TempDir()})
	check(t, err)
	return &slowed{Store: store}
}

// replica is a log, and a broker's view of the store.
type replica struct {
	*testing.T
	*Shelf
	log *log.Log
}

func newReplica(t *testing.T, store objects.Store, segmentBytes, cacheBytes int64) *replica {
	quiet := slog.New(slog.DiscardHandler)
	logs, err := log.Open(vfs.NewMem(), "log", log.Options{SegmentBytes: segmentBytes, JournalBytes: 64 << 10, Logger: quiet})
	check(t, err)
	tier := New(Config{Store: store, Cluster: "c", CacheBytes: cacheBytes, Metrics: metrics.New().Tier, Logger: quiet})
	t.Cleanup(func() { tier.Close(); _ = logs.Close() })
	return &replica{t, tier.Shelf(partition, func() {}), logs.Log(partition)}
}

// add appends a batch with a record for each timestamp.
func (r *replica) add(epoch stream.Epoch, size int, timestamps ...int64) []byte {
	var records []batch.Record
	for _, timestamp := range timestamps {
		records = append(records, batch.Record{Timestamp: timestamp, Value: bytes.Repeat([]byte{byte(epoch), byte(r.log.End())}, size/2)})
	}
	b := batch.Build(records...)
	batch.Stamp(b, r.log.End(), epoch)
	check(r.T, r.log.Append(b))
	return b
}

func (r *replica) duty() Duty {
	_, cuts := r.log.Cleaning()
	return Duty{
		Log: r.log, History: r.log.History(), Cuts: cuts, Start: r.log.Start(), Stored: max(r.log.Start(), r.log.Origin()),
		Upload: r.log.End(), Expired: r.log.Start(), Salvaged: func(stream.Run) bool { return false },
	}
}

func (r *replica) tend(d Duty) {
	for more := true; more; {
		more = r.Tend(r.Context(), d)
	}
}

func (r *replica) read(from stream.Offset) (found log.Range, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	err = r.Await(ctx, func() (err error) {
		found, err = r.Read(r.log.History(), from, r.log.End(), 1<<20)
		return err
	})
	return found, err
}

// stored is the whole log, as the store gives it.
func (r *replica) stored() (all []byte) {
	r.Helper()
	for at := stream.Offset(0); at < r.log.End(); {
		found, err := r.read(at)
		check(r.T, err)
		b, err := found.Bytes()
		found.Close()
		check(r.T, err)
		all, at = append(all, b...), found.End()
	}
	return all
}

func (r *replica) wantObjects(want ...log.Span) {
	r.Helper()
	check(r.T, r.list(r.Context()))
	var got []log.Span
	for _, o := range r.catalog.all() {
		got = append(got, o.Span)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the store has %v, want %v", got, want)
	}
}

func TestLeadersThatKnowNothingOfEachOtherKeepTheWholeLog(t *testing.T) {
	for seed := range uint64(5) {
		random, store := rand.New(rand.NewPCG(seed, 0)), newStore(t)
		leaders := []*replica{newReplica(t, store, 1<<20, 1<<20), newReplica(t, store, 1<<20, 1<<20), newReplica(t, store, 1<<20, 1<<20)}
		var want []byte
		for i := range 24 {
			for n, r := range leaders {
				if b := r.add(stream.Epoch(i/10), 10, 1); n == 0 {
					want = append(want, b...)
				}
				if random.IntN(4) == 0 || i == 23 {
					r.log.Seal()
					r.steward.doubtful = random.IntN(2) == 0
					r.tend(r.duty())
				}
			}
		}
		for _, r := range leaders {
			r.steward.doubtful = true
			r.tend(r.duty())
		}
		last := leaders[2]
		if check(t, last.list(t.Context())); len(last.catalog.redundant) > 0 || !bytes.Equal(last.stored(), want) {
			t.Fatalf("seed %d: the store has %+v", seed, last.catalog)
		}
	}
}

func TestAnObjectCountsAsFarAsItAgreesWithTheHistory(t *testing.T) {
	store := newStore(t)
	r := newReplica(t, store, 1<<20, 1<<20)
	want := r.add(1, 10, 1)
	for range 2 {
		r.add(1, 10, 1)
		r.log.Seal()
	}
	r.tend(r.duty())
	check(t, r.log.Truncate(1))
	want = slices.Concat(want, r.add(2, 10, 1), r.add(2, 10, 1))
	r.log.Seal()
	if r.tend(r.duty()); !bytes.Equal(r.stored(), want) {
		t.Fatal("the records that were cut are served")
	}

	// What was cut outlives retention, and goes once it is salvaged.
	cut := []log.Span{{Base: 0, End: 2}, {Base: 2, End: 3}}
	d := r.duty()
	d.Start, d.Stored, d.Expired = 3, 3, 3
	r.tend(d)
	r.wantObjects(cut...)
	tail, err := r.t.Open(t.Context(), partition, stream.Run{Epoch: 1, From: 1, To: 3})
	check(t, err)
	if b, err := io.ReadAll(tail); err != nil || len(b) != 2*len(want)/3 {
		t.Fatalf("the tail has %d bytes: %v", len(b), err)
	}
	d.Expired, d.Salvaged = 0, func(stream.Run) bool { return true }
	r.tend(d)
	r.wantObjects(cut[0])
	d.Expired = 1
	r.tend(d)
	r.wantObjects()
}

func TestAStandbyThatIsCopiedAnewKeepsAndReusesItsObjects(t *testing.T) {
	store := newStore(t)
	old, wiped := newReplica(t, store, 1, 1<<20), newReplica(t, store, 1<<20, 1<<20)
	for range 3 {
		old.add(1, 10, 1)
	}
	old.tend(old.duty())
	for range 2 {
		wiped.add(1, 10, 1)
		wiped.tend(wiped.duty())
	}
	if wiped.wantObjects(log.Span{End: 1}, log.Span{Base: 1, End: 2}); wiped.Standing().Offloaded != 2 {
		t.Fatalf("it stands at %+v", wiped.Standing())
	}
}

func TestOnlyWhatIsSealedAllowedAndConfirmedIsOffloaded(t *testing.T) {
	store := newStore(t)
	r := newReplica(t, store, 1, 1<<20)
	for range 4 {
		r.add(1, 10, 1)
	}
	d := r.duty()
	d.Upload = 2
	store.unsure.Store(true)
	if r.tend(d); r.Standing().Offloaded != 0 || r.Standing().Backlog == 0 {
		t.Fatalf("after an upload that was not confirmed it stands at %+v", r.Standing())
	}
	store.unsure.Store(false)
	r.steward.retryAt = time.Time{}
	for _, step := range [][2]stream.Offset{{2, 2}, {4, 3}} {
		d.Upload = step[0]
		if r.tend(d); r.Standing().Offloaded != step[1] || r.Standing().Backlog != 0 {
			t.Fatalf("with a limit of %d it stands at %+v", d.Upload, r.Standing())
		}
	}
}

func TestATopicThatARecoveryDidNotKnowKeepsItsObjects(t *testing.T) {
	r := newReplica(t, newStore(t), 1, 1<<20)
	r.add(stream.Term(1).Epoch(0), 10, 1)
	r.add(stream.Term(2).Epoch(0), 10, 1)
	r.log.Seal()
	r.tend(r.duty())
	check(t, r.t.DeleteTopic(t.Context(), partition.Topic, 3))
	r.wantObjects(log.Span{End: 1}, log.Span{Base: 1, End: 2})
	check(t, r.t.DeleteTopic(t.Context(), partition.Topic, 2))
	r.wantObjects()
}

// hurried has time to list only one object.
type hurried struct{ objects.Store }

func (h hurried) List(ctx context.Context, prefix string) ([]objects.Object, error) {
	if listed, err := h.Store.List(ctx, prefix); len(listed) <= 1 {
		return listed, err
	}
	return nil, objects.ErrUnavailable
}

func TestATopicTooLargeForOneListingIsDeleted(t *testing.T) {
	store := newStore(t)
	r := newReplica(t, hurried{store}, 1, 1<<20)
	for index, term := range []stream.Term{1, 2, 1} {
		o := log.Object{Span: log.Span{End: 1}, Epoch: term.Epoch(0), Bytes: 1}
		key := r.t.prefix(stream.Partition{Topic: partition.Topic, Index: int32(index)}) + o.Name()
		check(t, store.Put(t.Context(), key, bytes.NewReader(make([]byte, 100)), 100))
	}
	check(t, r.t.DeleteTopic(t.Context(), partition.Topic, 2))
	if left, err := store.List(t.Context(), ""); len(left) > 0 || err != nil {
		t.Fatalf("it leaves %v, %v", left, err)
	}
}

// TestReadsOfManyBlocks has twelve blocks, in objects of four, and a cache for three.
func TestReadsOfManyBlocks(t *testing.T) {
	const batches, cacheBytes = 24, 3 << 20
	store, random := newStore(t), rand.New(rand.NewPCG(1, 0))
	r := newReplica(t, store, 3_400_000, cacheBytes)
	var want []byte
	var times []int64
	for range batches {
		times = append(times, random.Int64N(40), random.Int64N(40))
		want = append(want, r.add(1, 200<<10, times[len(times)-2:]...)...)
	}
	r.log.Seal()
	r.tend(r.duty())
	// age does what time would do to the cache.
	age := func(by time.Duration) {
		r.t.working.Wait()
		r.t.cache.mu.Lock()
		defer r.t.cache.mu.Unlock()
		for _, e := range r.t.cache.entries {
			e.usedAt = e.usedAt.Add(-by)
		}
	}

	t.Run("a store that hangs holds up no read", func(t *testing.T) {
		store.gate.Lock()
		defer store.gate.Unlock()
		if _, err := r.Read(r.log.History(), 0, r.log.End(), 1); !errors.Is(err, ErrPending) {
			t.Fatal(err)
		}
	})

	t.Run("a replay downloads each block once", func(t *testing.T) {
		if !bytes.Equal(r.stored(), want) || store.gets.Load() != 12+3 {
			t.Fatalf("it took %d requests", store.gets.Load())
		}
	})

	t.Run("more readers than there is room for all get on", func(t *testing.T) {
		positions := []stream.Offset{0, 8, 16, 24, 32, 40}
		for left := len(positions); left > 0; r.t.working.Wait() {
			for i, at := range positions {
				if at == stream.Offset(8*i+8) {
					continue
				}
				found, err := r.Read(r.log.History(), at, r.log.End(), 1)
				if found.Close(); errors.Is(err, ErrPending) {
					continue
				} else if err != nil || r.t.CachedBytes() > cacheBytes {
					t.Fatalf("%v, with %d bytes cached", err, r.t.CachedBytes())
				}
				if positions[i] = found.End(); positions[i] == stream.Offset(8*i+8) {
					left--
					age(grace) // It has no use for what was read ahead.
				}
			}
		}
	})

	t.Run("answers that are never read are given up", func(t *testing.T) {
		var stalled []log.Range
		for _, at := range []stream.Offset{12, 28, 44} {
			age(grace)
			found, err := r.read(at)
			check(t, err)
			defer found.Close()
			stalled = append(stalled, found)
		}
		age(grace)
		if _, err := r.Read(r.log.History(), 0, r.log.End(), 1); !errors.Is(err, ErrPending) || r.t.CachedBytes() > cacheBytes {
			t.Fatal(err)
		}
		age(maxPinned)
		found, err := r.read(0)
		check(t, err)
		found.Close()
		if _, err := stalled[0].Bytes(); err == nil || r.t.CachedBytes() > cacheBytes {
			t.Fatalf("the oldest is still held, with %d bytes cached", r.t.CachedBytes())
		}
	})

	t.Run("searches", func(t *testing.T) {
		age(grace)
		for range 10 {
			end := 2 + 2*random.IntN(batches)
			from, timestamp := random.IntN(end), 30+random.Int64N(11)
			span := log.Span{Base: stream.Offset(from), End: stream.Offset(end)}
			i := slices.IndexFunc(times[from:end], func(at int64) bool { return at >= timestamp })
			got, ok, err := r.OffsetForTime(t.Context(), r.log.History(), span, timestamp)
			if err != nil || ok != (i >= 0) || ok && got != (log.Found{Offset: stream.Offset(from + i), Timestamp: times[from+i], Epoch: 1}) {
				t.Fatalf("a search of %v for %d gives %+v, %v", span, timestamp, got, err)
			}
			if got, err := r.MaxTimestamp(t.Context(), r.log.History(), span, math.MinInt64); err != nil || got != slices.Max(times[from:end]) {
				t.Fatalf("the largest timestamp of %v is given as %d, %v", span, got, err)
			}
		}
	})
}
