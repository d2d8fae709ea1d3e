package metrics

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

var reader = Reader{"User:billing", "10.0.0.1", "consumer-billing-1"}

// healthyRequests does all the counting of one Produce and of one Fetch.
func healthyRequests() (produce, fetch func()) {
	m, arrived := New(), time.Now()
	produced := &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{Partitions: make([]kmsg.ProduceResponseTopicPartition, 1)}}}
	fetched := &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Partitions: make([]kmsg.FetchResponseTopicPartition, 1)}}}
	produce = func() {
		m.Requested(produced.Key())
		m.Shown(time.Since(arrived), time.Since(arrived))
		m.Produced(1, 100)
		m.Acked(arrived)
		m.Answered(produced, time.Millisecond)
	}
	fetch = func() {
		m.Requested(fetched.Key())
		m.Fetched(reader, stream.Partition{}, 0, 1, 100)
		m.Answered(fetched, time.Millisecond)
	}
	return produce, fetch
}

func TestHealthyRequestsAllocateNothing(t *testing.T) {
	produce, fetch := healthyRequests()
	if n := testing.AllocsPerRun(100, func() { produce(); fetch() }); n != 0 {
		t.Errorf("%v allocations", n)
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
	s, other := newSent(), reader
	other.ClientID = "consumer-audit-1"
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
		if got := s.add(reading{step.Reader, stream.Partition{Index: step.index}}, step.from, step.to); got != step.again {
			t.Errorf("step %d: %d were sent again, want %d", i, got, step.again)
		}
	}
}
