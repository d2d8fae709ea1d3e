package salvage

import (
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/tails"
	"github.com/holdfast/holdfast/regions"
)

func TestResendsAreMatchedByRecord(t *testing.T) {
	const last = math.MaxInt32
	lost := []int32{last - 1, last, 0, 1}
	sent := func(id int64, epoch int16, first, records int32) batch.Header {
		return batch.Header{ProducerID: id, ProducerEpoch: epoch, BaseSequence: first, LastOffsetDelta: records - 1} // As compaction may leave it.
	}
	for name, c := range map[string]struct {
		log     []batch.Header
		want    []int32
		awaited bool
	}{
		"silence":                 {nil, nil, true},
		"another producer":        {[]batch.Header{sent(8, 3, 0, 2)}, nil, true},
		"it goes on":              {[]batch.Header{sent(7, 3, 2, 5)}, nil, false},
		"it takes a new epoch":    {[]batch.Header{sent(7, 4, 0, 2)}, nil, false},
		"some so far":             {[]batch.Header{sent(7, 3, last, 2)}, []int32{last, 0}, true},
		"in other batches":        {[]batch.Header{sent(7, 3, last, 1), sent(7, 3, 0, 9)}, []int32{last, 0, 1}, false},
		"a whole turn afterwards": {[]batch.Header{sent(7, 3, 2, 1), sent(7, 3, last, 1)}, nil, false},
	} {
		s := newResends()
		record := func(sequence int32) stranded.Record {
			return stranded.Record{Sender: stranded.Producer{ID: 7, Epoch: 3}, Sequence: sequence}
		}
		for _, sequence := range lost {
			s.expect(record(sequence))
		}
		for _, h := range c.log {
			s.observe(h)
		}
		got := slices.DeleteFunc(slices.Clone(lost), func(sequence int32) bool { return !s.has(record(sequence)) })
		if !slices.Equal(got, c.want) || (len(s.awaited) > 0) != c.awaited {
			t.Errorf("%s: %v were resent, and %d producers are awaited", name, got, len(s.awaited))
		}
	}
}

func TestTheMapOfCopiesIsBounded(t *testing.T) {
	l := copier{origin: "orders"}
	for i := range stream.Offset(decide.MaxCopyRuns + 5) {
		c := stranded.Record{Record: batch.Record{Offset: 2 * i}, Topic: "orders"}.AsCopy()
		c.Offset = 100 + i
		if err := l.enter(c); err != nil {
			t.Fatal(err)
		}
	}
	got := l.mapOf(stream.Run{From: 2, To: 1000})
	if got.Records != decide.MaxCopyRuns+4 || len(got.Runs) != decide.MaxCopyRuns || !got.Abridged || got.From != 101 || got.To != 105+decide.MaxCopyRuns {
		t.Errorf("got %+v", got)
	}
}

// serveTail stands for a broker whose tail has a batch for each offset, and that breaks off at one.
func serveTail(t *testing.T, from, to, breaksAt stream.Offset) kept {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := json.NewDecoder(r.Body).Decode(new(tails.Place)); err != nil {
			t.Error(err)
		}
		for offset := from; offset < min(to, breaksAt); offset++ {
			b := batch.Build(batch.Record{})
			batch.Stamp(b, offset, 1)
			_, _ = w.Write(b)
		}
	}))
	t.Cleanup(server.Close)
	return kept{
		stream.Tail{Runs: []stream.TailRun{{Run: stream.Run{Epoch: 1, From: from, To: to}}}},
		regions.Broker{Node: regions.Node{Name: "flaky", HTTP: strings.TrimPrefix(server.URL, "http://")}},
		nil,
	}
}

func TestARunIsPiecedTogetherFromAnyTailsThatHoldIt(t *testing.T) {
	for name, c := range map[string]struct {
		tails   [][3]stream.Offset
		want    []stream.Offset
		missing int64
		fails   bool
	}{
		"none":                {nil, nil, 5, false},
		"a longer one":        {[][3]stream.Offset{{0, 9, 9}}, []stream.Offset{2, 3, 4, 5, 6}, 0, false},
		"holes":               {[][3]stream.Offset{{5, 6, 9}, {3, 4, 9}}, []stream.Offset{3, 5}, 3, false},
		"one breaks off":      {[][3]stream.Offset{{2, 7, 4}, {3, 7, 9}}, []stream.Offset{2, 3, 4, 5, 6}, 0, false},
		"and nothing follows": {[][3]stream.Offset{{2, 7, 4}, {5, 7, 9}}, []stream.Offset{2, 3}, 0, true},
	} {
		s := shelves{tails: make(map[stream.Partition][]kept)}
		for _, tail := range c.tails {
			s.tails[stream.Partition{}] = append(s.tails[stream.Partition{}], serveTail(t, tail[0], tail[1], tail[2]))
		}
		var got []stream.Offset
		missing, err := s.read(t.Context(), stream.Partition{}, stream.Run{Epoch: 1, From: 2, To: 7}, func(r stranded.Record) error {
			got = append(got, r.Offset)
			return nil
		})
		if !slices.Equal(got, c.want) || missing != c.missing || (err != nil) != c.fails {
			t.Errorf("%s: read %v with %d missing: %v", name, got, missing, err)
		}
	}
}

func TestAnUndecidedRecordIsResentOnlyAsItWas(t *testing.T) {
	r := stranded.Record{Record: batch.Record{Timestamp: 100}, Outcome: stranded.Undecided, Sender: stranded.Producer{ID: 7, Epoch: 3}}
	marker, err := batch.ParseHeader(batch.Marker(7, 3, batch.Ending{}, 100))
	if err != nil {
		t.Fatal(err)
	}
	for timestamp, want := range map[int64]bool{100: true, 101: false} {
		s := newResends()
		s.expect(r)
		s.observe(marker)
		if s.observe(batch.Header{ProducerID: 7, ProducerEpoch: 3, FirstTimestamp: timestamp}); s.has(r) != want {
			t.Errorf("a batch of timestamp %d: resent is %t", timestamp, !want)
		}
	}
}

// A marker may be in a later epoch, and in another tail.
func TestAnOutcomeIsFoundBeyondItsRun(t *testing.T) {
	open := func(id int64) []byte {
		b := batch.Build(batch.Record{})
		batch.SetProducer(b, 1<<50+id, 0, 0)
		batch.SetTransactional(b, true)
		return b
	}
	marker := func(id int64, commit bool) []byte { return batch.Marker(1<<50+id, 0, batch.Ending{Commit: commit}, 0) }
	var s shelves
	shelve := func(epoch stream.Epoch, from stream.Offset, batches ...[]byte) {
		for i, b := range batches {
			batch.Stamp(b, from+stream.Offset(i), epoch)
		}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(slices.Concat(batches...)) }))
		t.Cleanup(server.Close)
		tail := stream.Tail{Runs: []stream.TailRun{{Run: stream.Run{Epoch: epoch, From: from, To: from + stream.Offset(len(batches))}}}}
		one := kept{tail, regions.Broker{Node: regions.Node{HTTP: server.Listener.Addr().String()}}, nil}
		s.tails = map[stream.Partition][]kept{{}: append(s.tails[stream.Partition{}], one)}
	}
	shelve(1, 0, open(1), marker(1, false), open(1), open(2), open(3))
	shelve(1, 5, marker(3, true)) // The next leader never had this.
	shelve(2, 5, marker(2, false), open(2), marker(2, true), batch.Filler(0, 1, 2), marker(1, true))
	shelve(2, 11, marker(3, true)) // Another transaction may have ended at the offset that is missing.

	var got []stranded.Outcome
	_, err := s.read(t.Context(), stream.Partition{}, stream.Run{Epoch: 1, To: 5}, func(r stranded.Record) error { got = append(got, r.Outcome); return nil })
	if want := []stranded.Outcome{stranded.Aborted, stranded.Committed, stranded.Aborted, stranded.Undecided}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
