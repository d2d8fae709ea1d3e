package balance

import (
	"iter"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// records is a view's, in the order of their keys.
type records []decide.Record

func (records) Revision() stream.Revision { return 1 }

func (all records) Get(key decide.Key) decide.Record {
	if i := slices.IndexFunc(all, func(r decide.Record) bool { return r.Key == key }); i >= 0 {
		return all[i]
	}
	return decide.Record{}
}

func (all records) Under(prefix decide.Key) iter.Seq[decide.Record] {
	return slices.Values(slices.DeleteFunc(slices.Clone(all), func(r decide.Record) bool { return !r.Key.Under(prefix) }))
}

// The planner takes no partition without replicas, and a region that was removed keeps its records of moves.
func TestALayoutHasOnlyTheTopicsThatArePlacedInItsCluster(t *testing.T) {
	topic := &decide.Topic{ID: stream.TopicID{'a'}, Name: "a", Replicas: map[string][][]stream.BrokerID{"east": {{1}, {1}}}}
	v := decide.View{Records: records{
		{Key: decide.PartitionKey("south", stream.Partition{Topic: topic.ID}), Value: decide.Partition{Placed: []stream.BrokerID{21}}},
		{Key: decide.TopicKey(topic.Name), Value: topic},
	}}
	for region, want := range map[string]int{"east": 2, "south": 0} {
		if l := LayoutOf(v, regions.Region{Name: region}, v.Live); len(l.Holdings) != want {
			t.Errorf("%s holds %+v, want %d partitions", region, l.Holdings, want)
		}
	}
}
