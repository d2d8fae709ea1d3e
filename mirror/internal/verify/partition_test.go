package verify

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/verdict"
	"github.com/holdfast/holdfast/regions"
)

// These tests need leaders that misbehave as no real one can be made to.

func fakeSummer(t *testing.T, handle http.HandlerFunc) *summer {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return newSummer(regions.Broker{Node: regions.Node{Name: "fake", HTTP: server.Listener.Addr().String()}}, nil)
}

// leaderOf has so many records, which are the same as every other's.
func leaderOf(t *testing.T, end stream.Offset) *summer { return trimmedLeaderOf(t, 0, end) }

func trimmedLeaderOf(t *testing.T, start, end stream.Offset) *summer {
	return fakeSummer(t, func(w http.ResponseWriter, r *http.Request) {
		var q checksum.Question
		if err := json.NewDecoder(r.Body).Decode(&q); err != nil {
			t.Error(err)
		}
		answer := checksum.Answer{End: q.To, Sum: fmt.Sprint(q.From, q.To)}
		if q.From == q.To {
			answer.Log = &checksum.Log{Start: start, Committed: end, History: stream.History{Epochs: []stream.EpochStart{{Epoch: 1}}, End: end}}
		}
		_ = json.NewEncoder(w).Encode(answer)
	})
}

func partitionOf(active, standby *summer) *partition {
	return &partition{
		known: &agreement{goal: -1}, brokers: map[stream.BrokerID]*summer{1: active, 2: standby},
		active:  decide.Copy{Region: "east", Partition: decide.Partition{Leader: decide.Member{Broker: 1}}},
		standby: decide.Copy{Region: "west", Partition: decide.Partition{Leader: decide.Member{Broker: 2}}},
	}
}

func TestAStandbyThatLacksWhatItConfirmedIsNotMerelyBehind(t *testing.T) {
	for _, c := range []struct {
		confirmed stream.Offset
		outOfSync bool
		want      verdict.Verdict
	}{{7, false, verdict.Behind}, {8, false, verdict.Differs}, {8, true, verdict.Behind}} {
		p := partitionOf(leaderOf(t, 10), leaderOf(t, 7))
		p.outOfSync = c.outOfSync
		active := measure.Partition{End: 10, Standbys: []measure.Standby{{Region: "west", Known: true, Confirmed: c.confirmed}}}
		if p.compare(t.Context(), active, measure.Partition{End: 7}); p.Verdict != c.want || p.Offset != 7 {
			t.Errorf("%+v: got %+v", c, p.Comparison)
		}
	}
}

func TestStartsMustConverge(t *testing.T) {
	for _, c := range []struct {
		standby      stream.Offset
		linked       bool
		first, later verdict.Verdict
		offset       int64
	}{{4, true, verdict.Same, verdict.Same, 10}, {6, true, verdict.Differs, verdict.Differs, 4}, {2, true, verdict.Behind, verdict.Differs, 2}, {2, false, verdict.Behind, verdict.Behind, 10}} {
		p := partitionOf(trimmedLeaderOf(t, 4, 10), trimmedLeaderOf(t, c.standby, 10))
		active := measure.Partition{Start: 4, End: 10, Standbys: []measure.Standby{{Region: "west", Known: true, Linked: c.linked}}}
		for _, want := range []verdict.Verdict{c.first, c.later} {
			if p.compare(t.Context(), active, measure.Partition{Start: c.standby, End: 10}); p.Verdict != want {
				t.Errorf("%+v: got %+v, want %s", c, p.Comparison, want)
			}
			p.known.trimDueSince = p.known.trimDueSince.Add(-2 * trimLimit)
		}
		if p.Offset != c.offset {
			t.Errorf("%+v: got %+v", c, p.Comparison)
		}
	}
}

func TestALeaderThatFreezesIsWaitedForOnce(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	active, frozen := leaderOf(t, 10), fakeSummer(t, func(_ http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the caller has gone.
		<-r.Context().Done()
	})
	var comparing sync.WaitGroup
	for range 3 * checksum.MaxCalls {
		comparing.Go(func() {
			p := partitionOf(active, frozen)
			if p.compare(t.Context(), measure.Partition{End: 10}, measure.Partition{End: 10}); p.Verdict != verdict.Unchecked {
				t.Errorf("got %+v", p.Comparison)
			}
		})
	}
	if comparing.Wait(); calls.Load() > checksum.MaxCalls {
		t.Errorf("it was asked %d times", calls.Load())
	}
}
