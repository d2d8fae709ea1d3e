package metrics

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

var reader = ReaderOf("User:billing", "10.0.0.1", "consumer-billing-1")

// healthyRequests does all the counting of one Produce and of one Fetch.
func healthyRequests() (produce, fetch func()) {
	m := New().Tally()
	produced := &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{Partitions: make([]kmsg.ProduceResponseTopicPartition, 1)}}}
	fetched := &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Partitions: make([]kmsg.FetchResponseTopicPartition, 1)}}}
	produce = func() {
		m.Shown(time.Millisecond, time.Millisecond)
		m.Produced(1, 100)
		m.Answered(produced, time.Millisecond, 1)
	}
	fetch = func() {
		m.Fetched(reader, stream.Partition{}, 0, 1, 100)
		m.Answered(fetched, time.Millisecond, 0)
	}
	return produce, fetch
}

func TestHealthyRequestsAllocateNothing(t *testing.T) {
	produce, fetch := healthyRequests()
	if n := testing.AllocsPerRun(100, func() { produce(); fetch() }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestABoundBelongsToItsBucket(t *testing.T) {
	m := New()
	for _, took := range []time.Duration{0, ms, ms + 1, time.Hour} {
		m.Tally().Answered(new(kmsg.ProduceResponse), took, 2)
	}
	want := map[float64]uint64{0.0005: 2, 0.001: 4, 0.0025: 6, 10: 6, 30: 8}
	for _, b := range m.Traffic().Acks {
		if want[b.Seconds] == b.Count {
			delete(want, b.Seconds)
		}
	}
	if sum := m.totals().ack.micros; len(want) > 0 || sum != uint64(2*(time.Hour+2*ms)/us) {
		t.Errorf("the sum is %d µs, and these buckets are wrong: %v", sum, want)
	}
}

func BenchmarkCounting(b *testing.B) {
	produce, fetch := healthyRequests()
	for name, count := range map[string]func(){"produce": produce, "fetch": fetch} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				count()
			}
		})
	}
}

func TestOnlyWhatAReaderWasSentBeforeIsReread(t *testing.T) {
	s, other := newSent(), ReaderOf("User:billing", "10.0.0.1", "consumer-audit-1")
	for i, step := range []struct {
		Reader
		index           int32
		from, to, again stream.Offset
	}{
		{reader, 0, 10, 20, 0},
		{reader, 0, 20, 30, 0},
		{reader, 0, 15, 35, 15},
		{reader, 0, 5, 12, 2},
		{reader, 0, 12, 35, 23},
		{reader, 0, 1 << 40, 1<<40 + 5, 0},
		{reader, 0, 100, 110, 0}, // It skipped these.
		{reader, 1, 100, 110, 0},
		{other, 0, 100, 110, 0},
	} {
		if got := s.add(step.Reader, stream.Partition{Index: step.index}, step.from, step.to); got != step.again {
			t.Errorf("step %d: %d were sent again, want %d", i, got, step.again)
		}
	}
}
