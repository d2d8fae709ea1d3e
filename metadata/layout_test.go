package metadata

import (
	"testing"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// The planner takes no partition without replicas, and a region that was removed keeps its records of moves.
func TestALayoutHasOnlyTheTopicsThatArePlacedInItsCluster(t *testing.T) {
	moved := decide.Record{
		Key: decide.PartitionKey("south", stream.Partition{Topic: stream.TopicID{'a'}}), Value: decide.Partition{Placed: []stream.BrokerID{21}},
	}
	v := after(newView(emptySnapshot(decide.Era{})), topicRecord("a", 2), moved)
	south := regions.Region{Name: "south", Brokers: []regions.Broker{{ID: 21}}}
	if l := v.Layout(south, v.Live); len(l.Holdings) != 0 {
		t.Errorf("south holds %+v", l.Holdings)
	}
}
