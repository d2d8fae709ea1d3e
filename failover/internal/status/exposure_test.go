package status

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/failover/internal/recall"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
)

// written is a view's records, for states that are over too soon to catch on real servers.
type written map[decide.Key]any

func (w written) Revision() stream.Revision { return 1 }

func (w written) Get(key decide.Key) decide.Record {
	if w[key] == nil {
		return decide.Record{}
	}
	return decide.Record{Key: key, Value: w[key], Revision: 1}
}

func (w written) Under(prefix decide.Key) iter.Seq[decide.Record] {
	return func(yield func(decide.Record) bool) {
		for _, key := range slices.Sorted(maps.Keys(w)) {
			if key.Under(prefix) && !yield(w.Get(key)) {
				return
			}
		}
	}
}

var eastAndWest = []decide.Region{{Name: "east"}, {Name: "west"}}

func TestTheLastMeasurementIsBroughtUpToDate(t *testing.T) {
	id := stream.Partition{Topic: stream.TopicID{1}}
	const noAnswer = -1
	for name, c := range map[string]struct {
		standbyEnd stream.Offset
		change     func(written, *recall.Reading)
		want       string // records, bytes, seconds and the bound
	}{
		"the standby has got nothing since": {100, nil, "[40,4000,2,1000]"},
		"it has got some":                   {130, nil, "[10,1000,2,1000]"},
		"it has got more than was measured": {150, nil, "[0,0,0,1000]"},
		"it does not answer":                {noAnswer, nil, "[40,4000,2,1000]"},
		"a gap is no records": {100, func(_ written, r *recall.Reading) {
			r.Gaps, r.Visible = stream.Gaps{{Term: 2, From: 110, To: 610}}, 640
		}, "[40,4000,2,1000]"},
		"a reservation widens the bound": {100, func(w written, _ *recall.Reading) {
			w[decide.PartitionKey("east", id)] = decide.Partition{Reserved: 5000}
		}, "[40,4000,2,4900]"},
		"it has lost its copy since": {0, func(w written, _ *recall.Reading) {
			w[decide.PartitionKey("west", id)] = decide.Partition{Incarnation: 1}
			w[decide.ExceptionKey("west", id)] = decide.Exception{Reason: decide.ReasonReset}
		}, "[null,null,null,null]"},
		"its log may end in a tail of its own": {150, func(w written, r *recall.Reading) {
			w[decide.BlanketKey("west")], r.Standby.Known = decide.Exception{Reason: decide.ReasonDemoted}, false
		}, "[null,null,null,null]"},
	} {
		t.Run(name, func(t *testing.T) {
			records := written{
				decide.ReignKey: decide.Reign{Term: 2, Active: "east", Regions: eastAndWest},
				decide.TopicKey("clicks"): &decide.Topic{
					ID: id.Topic, Name: "clicks", Mirroring: decide.Mirroring{Protection: decide.Async}, Reach: 1000,
					Replicas: map[string][][]stream.BrokerID{"east": {{1}}, "west": {{2}}},
				},
			}
			r := recall.Reading{Visible: 140, Age: time.Second, Standby: measure.Standby{Known: true, Confirmed: 100, Records: 40, Bytes: 4000, Age: 2 * time.Second}}
			if c.change != nil {
				c.change(records, &r)
			}
			found := &findings{recalled: map[recall.Key]recall.Reading{{Partition: id, Standby: "west"}: r}}
			if c.standbyEnd != noAnswer {
				found.leaders = map[string]accounts{"west": {id: {Term: 2, End: c.standbyEnd}}}
			}
			e := expose(decide.View{Records: records}, "west", found)
			if got, _ := json.Marshal([]any{e.Records, e.Bytes, e.Seconds, e.AtMost}); string(got) != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestAnAsyncLagIsHealthyUntilItSlowsProducers(t *testing.T) {
	topic := &decide.Topic{Name: "clicks", Mirroring: decide.Mirroring{Protection: decide.Async}, Replicas: map[string][][]stream.BrokerID{"east": {{1}}, "west": {{2}}}}
	v := decide.View{Records: written{decide.ReignKey: decide.Reign{Term: 1, Active: "east", Regions: eastAndWest}, decide.TopicKey("clicks"): topic}}
	for _, slowing := range []bool{false, true} {
		standby := measure.Standby{Region: "west", Known: true, Linked: true, Records: 900, Age: time.Hour, Slowing: slowing}
		lag := sumLag(v, "west", decide.Async, accounts{{}: {Term: 1, End: 900, Standbys: []measure.Standby{standby}}}, false)
		if *lag.Records != 900 || *lag.Seconds != 3600 || lag.Unlinked != 0 || lag.Holding != tally.One(slowing) {
			t.Errorf("with slowing %t the lag is %+v", slowing, lag)
		}
	}
}

func TestOnlyUnsettledRangesArePending(t *testing.T) {
	records := written{decide.ReignKey: decide.Reign{Term: 2, Active: "west", Former: "east", Regions: eastAndWest}}
	for i, state := range []decide.SalvageState{decide.SalvageFound, decide.SalvageCopied, decide.SalvageHeld, decide.SalvageProtected, decide.SalvageDiscarded} {
		s := decide.Stranded{Index: int32(i), Run: stream.Run{From: 5, To: 5 + 1<<i}, State: state}
		records[s.Key()] = s
	}
	if got := *Pending(decide.View{Records: records}); got != (PendingSalvage{Ranges: 3, Records: 7, Held: 1}) {
		t.Errorf("got %+v", got)
	}
}

func TestAFullListOfGapsMayLackTheOldest(t *testing.T) {
	topic := &decide.Topic{Replicas: map[string][][]stream.BrokerID{"west": {{1}}}}
	record := decide.Partition{GapsTerm: 50}
	for i := range stream.Offset(32) {
		record.Gaps = append(record.Gaps, stream.Gap{From: 1000 + 10*i, To: 1005 + 10*i})
	}
	for term, want := range map[stream.Term][2]bool{50: {false, true}, 51: {false, false}} {
		v := decide.View{Records: written{decide.ReignKey: decide.Reign{Term: term, Active: "west", Regions: eastAndWest}, decide.PartitionKey("west", stream.Partition{}): record}}
		_, below := v.GapsFrom(topic, 0, 999)
		if _, within := v.GapsFrom(topic, 0, 1000); [2]bool{below, within} != want {
			t.Errorf("in term %d it is complete below the list: %t, and within it: %t", term, below, within)
		}
	}
}

func TestATailOutlastsThePromotionAfterTheOneThatStrandedIt(t *testing.T) {
	for name, c := range map[string]struct {
		stranded   int
		away, want bool
	}{
		"east is still away":              {1, true, true},
		"it has caught up":                {1, false, false},
		"its deposition stranded nothing": {0, true, false},
	} {
		records := written{
			decide.ReignKey:           decide.Reign{Term: 3, Active: "south", Former: "west", Regions: []decide.Region{{Name: "east"}, {Name: "west"}, {Name: "south"}}},
			decide.TopicKey("clicks"): &decide.Topic{Name: "clicks", Mirroring: decide.Mirroring{Protection: decide.Async}, Replicas: map[string][][]stream.BrokerID{"east": {{1}}, "west": {{2}}, "south": {{3}}}},
			decide.HistoryKey(1):      decide.Entry{Seq: 1, Term: 2, From: "east", To: "west", Stranding: &decide.Stranding{Partitions: c.stranded}},
			decide.HistoryKey(2):      decide.Entry{Seq: 2, Term: 3, From: "west", To: "south", Stranding: &decide.Stranding{}},
		}
		if c.away {
			records[decide.BlanketKey("east")] = decide.Exception{Reason: decide.ReasonDemoted}
		}
		if got := MayHoldStranded(decide.View{Records: records}, "east"); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
