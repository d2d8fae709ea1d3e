package trend

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/measure"
)

func TestASampleIsWhatTheActiveBrokersDidBetweenTwoPolls(t *testing.T) {
	type brokers = map[string]measure.Traffic
	did := func(quick, slow uint64) measure.Traffic {
		all := quick + slow
		return measure.Traffic{Records: all, Bytes: 10 * all, Acks: []measure.Bucket{{Seconds: 1, Count: quick}, {Seconds: 2, Count: all}}}
	}
	before := counters{time.UnixMilli(0), brokers{"a": did(10, 0), "b": did(10, 10), "standby": did(0, 0)}}
	for name, c := range map[string]struct {
		now  brokers
		want string
	}{
		"busy":          {brokers{"a": did(60, 0), "b": did(10, 60), "standby": did(0, 999)}, `{"at":2000,"records":50,"bytes":500,"median":1,"p99":1.98}`},
		"idle":          {before.brokers, `{"at":2000,"records":0,"bytes":0}`},
		"one restarted": {brokers{"a": did(110, 0), "b": did(1, 0)}, `{"at":2000,"records":50,"bytes":500,"silent":1,"median":0.5,"p99":0.99}`},
		"all gone":      {brokers{"standby": did(0, 0)}, `{"at":2000,"silent":2}`},
	} {
		got, err := json.Marshal(between(before, counters{time.UnixMilli(2000), c.now}, []string{"a", "b"}, Standing{}))
		if err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestOnlyTheLatestSamplesAreKept(t *testing.T) {
	var r Recorder
	const added = 2*maxSamples + 7
	for i := range int64(added) {
		r.add(Sample{At: i})
	}
	samples := r.Samples()
	if len(samples) != maxSamples {
		t.Fatalf("%d are kept, not %d", len(samples), maxSamples)
	}
	for i, s := range samples {
		if want := int64(added - maxSamples + i); s.At != want {
			t.Fatalf("sample %d is of %d, not %d", i, s.At, want)
		}
	}
}
