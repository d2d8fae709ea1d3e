package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/testgroup"
)

func TestAStandbySendsClientsToTheActiveCluster(t *testing.T) {
	t.Parallel()
	clusters := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1}).Topology.Clusters()
	leader, other := clusters[0].Brokers[0], clusters[1].Brokers[0]
	active, standby := dial(t, leader.Address), dial(t, other.Address)
	topic := standby.name()
	wantCode(t, "create at the standby", standby.create(topicSpec(topic, 1)).ErrorCode, nil)
	active.awaitLeader(topic, 0)

	var clusterIDs []string
	var producerIDs []int64
	for _, s := range []*socket{active, standby} {
		eventually(t, "both brokers to be listed", func() bool { return len(s.metadata(12, topic).Brokers) == 2 })
		resp := s.metadata(12, topic)
		if resp.Topics[0].Partitions[0].Leader != leader.ID || *resp.Brokers[0].Rack != leader.Zone || *resp.Brokers[1].Rack != other.Zone {
			t.Errorf("%s gives %+v", s.address, resp)
		}
		clusterIDs = append(clusterIDs, *resp.ClusterID)
		producerIDs = append(producerIDs, ask[*kmsg.InitProducerIDResponse](s, &kmsg.InitProducerIDRequest{}).ProducerID)

		for version := range int16(5) {
			eventually(t, "the active broker to be the coordinator", func() bool {
				resp := ask[*kmsg.FindCoordinatorResponse](s,
					&kmsg.FindCoordinatorRequest{Version: version, CoordinatorKey: "g", CoordinatorKeys: []string{"g"}})
				if version == 4 {
					return resp.Coordinators[0].ErrorCode == 0 && resp.Coordinators[0].NodeID == leader.ID
				}
				return resp.ErrorCode == 0 && resp.NodeID == leader.ID
			})
		}
	}
	if clusterIDs[0] != clusterIDs[1] || producerIDs[0] == producerIDs[1] || slices.Min(producerIDs) < 0 {
		t.Errorf("the cluster ids are %q, and the producer ids %d", clusterIDs, producerIDs)
	}

	refusal := ask[*kmsg.ProduceResponse](standby, produceRequest(topic, batchOf("astray")))
	p := refusal.Topics[0].Partitions[0]
	wantCode(t, "produce at the standby", p.ErrorCode, kerr.NotLeaderForPartition)
	if p.CurrentLeader.LeaderID != leader.ID || len(refusal.Brokers) != 1 {
		t.Errorf("the hint is %+v", refusal)
	}
	wantCode(t, "fetch at the standby", standby.fetch(fetchRequest(topic, 0))[0].ErrorCode, kerr.NotLeaderForPartition)

	active.wantWritten(produceRequest(topic, batchOf("a")), 0)
	active.wantLog(topic, "a")

	// Each broker acts on what the other did a moment ago.
	for range 5 {
		wantCode(t, "delete", standby.delete(6, topic), nil)
		req := createRequest(topicSpec(topic, 1))
		req.TimeoutMillis = 0
		wantCode(t, "create", ask[*kmsg.CreateTopicsResponse](active, req).Topics[0].ErrorCode, nil)
	}
}

func TestClientsAreSentForMetadataWhenARegionReturns(t *testing.T) {
	g, east, topic := twoRegions(t, time.Hour)
	listed := func(n int) func() bool { return func() bool { return len(east.metadata(12).Brokers) == n } }
	g.Stop("west-broker-1")
	eventually(t, "west to be left out", listed(1))
	east.wantLog(topic, "first")
	producer := east.another()
	producer.wantWritten(sequenced(topic, 1, 0, 0, "first"), 0)
	g.Run("west-broker-1")
	eventually(t, "west to be listed", listed(2))
	wantCode(t, "the next fetch", east.fetch(fetchRequest(topic, 0))[0].ErrorCode, kerr.NotLeaderForPartition)
	east.wantLog(topic, "first")

	producer.wantWritten(produceRequest(topic, batchOf("plain")), 1)
	producer.wantRefused("the next idempotent batch", sequenced(topic, 1, 0, 1, "a"), kerr.NotLeaderForPartition)
	producer.wantRefused("the one behind it", sequenced(topic, 1, 0, 2, "b"), kerr.NotLeaderForPartition)
	producer.wantWritten(sequenced(topic, 1, 0, 1, "a"), 2)
}
