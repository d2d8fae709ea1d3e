package metadata

import (
	"context"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

func after(v *View, records ...decide.Record) *View {
	return newView(v.records.with(v.Revision()+1, records))
}

func topicRecord(name string, partitions int) decide.Record {
	t := &decide.Topic{ID: stream.TopicID{name[0]}, Name: name, Replicas: map[string][][]stream.BrokerID{"us-east": make([][]stream.BrokerID, partitions)}}
	return decide.Record{Key: decide.TopicKey(name), Value: t}
}

func TestSinceNamesThePartitionsThatChanged(t *testing.T) {
	reign := decide.Record{Key: decide.ReignKey, Value: decide.Reign{Term: 1}}
	base := after(newView(emptySnapshot(decide.Era{})), reign, topicRecord("a", 2))
	a0, a1, b0 := stream.Partition{Topic: stream.TopicID{'a'}}, stream.Partition{Topic: stream.TopicID{'a'}, Index: 1}, stream.Partition{Topic: stream.TopicID{'b'}}
	elected := decide.Record{Key: decide.PartitionKey("us-east", a1), Value: decide.Partition{}}
	exception := func(key decide.Key) decide.Record { return decide.Record{Key: key, Value: decide.Exception{}} }
	for name, c := range map[string]struct {
		steps []decide.Record
		want  Changes
	}{
		"nothing":           {nil, Changes{}},
		"two elections":     {[]decide.Record{elected, elected}, Changes{Partitions: []stream.Partition{a1}}},
		"an admission":      {[]decide.Record{elected, {Key: decide.ExceptionKey("us-west", a0)}}, Changes{Partitions: []stream.Partition{a0, a1}}},
		"a new topic":       {[]decide.Record{reign, topicRecord("b", 1)}, Changes{Topics: true, Partitions: []stream.Partition{b0}}},
		"a deleted topic":   {[]decide.Record{{Key: decide.TopicKey("a")}}, Changes{Topics: true, Partitions: []stream.Partition{a0, a1}}},
		"the history":       {[]decide.Record{{Key: decide.HistoryKey(1), Value: decide.Entry{}}}, Changes{}},
		"a promotion":       {[]decide.Record{{Key: decide.ReignKey, Value: decide.Reign{Term: 2}}, elected}, Changes{All: true}},
		"a broker":          {[]decide.Record{elected, {Key: decide.BrokerKey(1), Value: decide.Broker{}}}, Changes{All: true}},
		"a blanket":         {[]decide.Record{exception(decide.BlanketKey("us-west"))}, Changes{All: true}},
		"a topic's blanket": {[]decide.Record{exception(decide.ExceptionsPrefix + "us-west/" + decide.Key(a0.Topic.String()))}, Changes{All: true}},
	} {
		v := base
		for _, r := range c.steps {
			v = after(v, r)
		}
		if got := v.Since(base); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}

	v := base
	for range trailSteps {
		v = after(v, elected)
	}
	if v.Since(base).All || !after(v, elected).Since(base).All || !v.Since(nil).All {
		t.Errorf("a view must remember %d steps, and no more", trailSteps)
	}
	if reread := newView(emptySnapshot(decide.Era{}).with(base.Revision()+1, []decide.Record{reign})); !reread.Since(base).All {
		t.Error("a view that was read afresh knows what has changed")
	}
}

func TestSinceSeesWhatHasChangedBack(t *testing.T) {
	reign := decide.Reign{Term: 1, Active: "us-east", Regions: []decide.Region{{Name: "us-east"}, {Name: "us-west"}, {Name: "us-south"}}}
	base := after(newView(emptySnapshot(decide.Era{})), decide.Record{Key: decide.ReignKey, Value: reign}, topicRecord("a", 2))
	dropped := func(index int32) decide.Record {
		return decide.Record{Key: decide.ExceptionKey("us-west", stream.Partition{Topic: stream.TopicID{'a'}, Index: index}), Value: decide.Exception{}}
	}
	for name, r := range map[string]decide.Record{"a standby's only exception": dropped(0), "a topic": topicRecord("b", 1)} {
		if got := after(after(base, r), decide.Record{Key: r.Key}).Since(base); !got.All {
			t.Errorf("%s came and went: got %+v", name, got)
		}
	}
	if one := after(base, dropped(0)); !one.Since(base).All || after(one, dropped(1)).Since(one).All {
		t.Error("a standby's first exception bears on all partitions, and its second does not")
	}
}

func TestOnlyChangesToSinglePartitionsWaitForTheRest(t *testing.T) {
	elected := decide.Record{Key: decide.PartitionKey("us-east", stream.Partition{}), Value: decide.Partition{}}
	for name, c := range map[string]struct {
		records []decide.Record
		want    time.Duration
	}{
		"nothing":     {nil, time.Minute},
		"an election": {[]decide.Record{elected}, 10_000 * restPerPartition},
		"a topic":     {[]decide.Record{elected, topicRecord("b", 1)}, 0},
		"a broker":    {[]decide.Record{elected, {Key: decide.BrokerKey(1), Value: decide.Broker{}}}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := new(Store).empty(decide.Era{})
			s.publishLocked(after(s.View(), topicRecord("a", 10_000)).records)
			v, began := s.View(), time.Now()
			for _, r := range c.records {
				s.publishLocked(after(s.View(), r).records)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if s.AwaitChange(ctx, v, nil); time.Since(began) != c.want {
				t.Errorf("%s: waited %v, want %v", name, time.Since(began), c.want)
			}
		})
	}
}
