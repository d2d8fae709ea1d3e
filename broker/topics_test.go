package broker_test

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

func TestTopics(t *testing.T) {
	onOneBroker(t, map[string]func(*testing.T, *socket){
		"metadata":       metadataInEveryVersion,
		"every version":  createAndDeleteInEveryVersion,
		"recreate":       recreateATopic,
		"refusals":       createRefusals,
		"validate only":  validateOnly,
		"configs":        describeConfigs,
		"alter":          alterInEveryVersion,
		"alter refusals": alterRefusals,
		"every setting":  copyEverySetting,
		"synonyms":       describeSynonymsAndBrokers,
		"lists":          appendAndSubtract,
		"replace":        replaceInEveryVersion,
		"internal":       alterInternalTopics,
		"keyless":        refuseKeylessRecords,
		"timestamps":     boundTimestamps,
		"append time":    stampAppendTime,
		"grow":           growInEveryVersion,
		"cluster":        describeTheCluster,
	})
}

func (s *socket) delete(version int16, name string) int16 {
	s.t.Helper()
	return ask[*kmsg.DeleteTopicsResponse](s, &kmsg.DeleteTopicsRequest{
		Version: version, TimeoutMillis: patienceMillis, TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}},
	}).Topics[0].ErrorCode
}

func metadataInEveryVersion(t *testing.T, s *socket) {
	topic := s.topic(2)
	for version := range int16(13) {
		resp := s.metadata(version, topic, "absent", topic)
		if len(resp.Brokers) != 1 || len(resp.Topics) != 2 || len(resp.Topics[0].Partitions) != 2 {
			t.Fatalf("v%d gives %+v", version, resp)
		}
		b, p := resp.Brokers[0], resp.Topics[0].Partitions[1]
		if net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))) != s.address || version >= 1 && resp.ControllerID != b.NodeID ||
			version >= 2 && *resp.ClusterID == "" || p.Partition != 1 || p.Leader != b.NodeID || !slices.Equal(p.ISR, []int32{b.NodeID}) {
			t.Errorf("v%d gives %+v", version, resp)
		}
		wantCode(t, "a topic that was only asked for", resp.Topics[1].ErrorCode, kerr.UnknownTopicOrPartition)

		if !slices.ContainsFunc(s.metadata(version).Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == topic }) {
			t.Errorf("v%d leaves the topic out of all topics", version)
		}
		empty := ask[*kmsg.MetadataResponse](s, &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}})
		if (len(empty.Topics) > 0) != (version == 0) {
			t.Errorf("v%d gives %d topics for an empty list", version, len(empty.Topics))
		}
	}

	known := s.metadata(12, topic, stream.OffsetsTopic).Topics
	if known[0].IsInternal || !known[1].IsInternal {
		t.Errorf("the wrong topic is internal: %+v", known)
	}
	byID := ask[*kmsg.MetadataResponse](s, &kmsg.MetadataRequest{
		Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: known[0].TopicID}, {TopicID: [16]byte{1}}},
	}).Topics
	if wantCode(t, "an unknown id", byID[1].ErrorCode, kerr.UnknownTopicID); *byID[0].Topic != topic {
		t.Errorf("the id names %q", *byID[0].Topic)
	}
}

func createAndDeleteInEveryVersion(t *testing.T, s *socket) {
	for version := range int16(8) {
		req := createRequest(topicSpec(s.name(), 3))
		req.Version = version
		created := ask[*kmsg.CreateTopicsResponse](s, req).Topics[0]
		if created.ErrorCode != 0 || version >= 5 && (created.NumPartitions != 3 || created.ReplicationFactor != 1) {
			t.Fatalf("v%d gives %+v", version, created)
		}
		for _, p := range s.metadata(12, s.name()).Topics[0].Partitions {
			wantCode(t, "a new partition", p.ErrorCode, nil)
		}
		wantCode(t, "delete", s.delete(min(version, 6), s.name()), nil)
		wantCode(t, "delete again", s.delete(min(version, 6), s.name()), kerr.UnknownTopicOrPartition)
	}
	wantCode(t, "an internal topic", s.delete(6, stream.OffsetsTopic), kerr.InvalidTopicException)
}

func recreateATopic(t *testing.T, s *socket) {
	topic := s.topic(1)
	s.wantWritten(produceRequest(topic, batchOf("old")), 0)
	wantCode(t, "create again", s.create(topicSpec(topic, 1)).ErrorCode, kerr.TopicAlreadyExists)

	byID := &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.metadata(12, topic).Topics[0].TopicID}}}
	wantCode(t, "delete by id", ask[*kmsg.DeleteTopicsResponse](s, byID).Topics[0].ErrorCode, nil)
	s.wantRefused("a deleted topic", produceRequest(topic, batchOf("lost")), kerr.UnknownTopicOrPartition)

	s.topic(1)
	wantCode(t, "the old id", ask[*kmsg.DeleteTopicsResponse](s, byID).Topics[0].ErrorCode, kerr.UnknownTopicID)
	s.wantWritten(produceRequest(topic, batchOf("new")), 0)
	s.wantLog(topic, "new")
}

func createRefusals(t *testing.T, s *socket) {
	name := s.name()
	for _, c := range []struct {
		spec    kmsg.CreateTopicsRequestTopic
		want    *kerr.Error
		mention string
	}{
		{topicSpec("../up", 1), kerr.InvalidTopicException, "name"},
		{topicSpec(stream.OffsetsTopic, 1), kerr.InvalidTopicException, "internal"},
		{topicSpec(name, 0), kerr.InvalidPartitions, "at least 1"},
		{topicSpec(name, 1<<30), kerr.InvalidPartitions, "partitions"},
		{kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 2}, kerr.InvalidReplicationFactor, "2"},
		{
			kmsg.CreateTopicsRequestTopic{Topic: name, ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{}}},
			kerr.InvalidRequest, "must be -1",
		},
		{topicSpec(name, 1, "cleanup.policy=compact,keep"), kerr.InvalidConfig, "compact and delete"},
		{topicSpec(name, 1, "retention.ms=-2"), kerr.InvalidConfig, "from -1 to"},
		{topicSpec(name, 1, "segment.bytes=1023"), kerr.InvalidConfig, "from 1024 to"},
		{topicSpec(name, 1, "min.cleanable.dirty.ratio=NaN"), kerr.InvalidConfig, "from 0 to 1"},
		{topicSpec(name, 1, "min.compaction.lag.ms=2", "max.compaction.lag.ms=1"), kerr.InvalidConfig, "must not be above"},
		{topicSpec(name, 1, "compression.type=gzip"), kerr.InvalidConfig, "in the producer"},
		{topicSpec(name, 1, "unclean.leader.election.enable=true"), kerr.InvalidConfig, "loses acknowledged records"},
		{topicSpec(name, 1, "remote.storage.enable=true"), kerr.InvalidConfig, "needs an object store"},
		{topicSpec(name, 1, "message.format.version=2.8"), kerr.InvalidConfig, "leave it out"},
		{topicSpec(name, 1, "holdfast.salvaged.from=x"), kerr.InvalidConfig, "no topic config"},
		{topicSpec(name, 1, "holdfast.protection=fast"), kerr.InvalidConfig, "sync, async or none"},
		{topicSpec(name, 1, "holdfast.max.stranded=0"), kerr.InvalidConfig, "from 1 to"},
		{topicSpec(name, 1, "holdfast.max.lag.ms=soon"), kerr.InvalidConfig, "from 1 to"},
		{topicSpec(name, 1, "holdfast.priority=3"), kerr.InvalidConfig, "from 0 to 2"},
		{topicSpec(name, 1, "segment.ms=0"), kerr.InvalidConfig, "segment.ms"},
		{topicSpec(name, 1, "max.message.bytes=16777217"), kerr.InvalidConfig, "16777216"},
		{topicSpec(name, 1, "min.insync.replicas=0"), kerr.InvalidConfig, "min.insync.replicas"},
		{topicSpec(name, 1, "min.insync.replicas=2"), kerr.InvalidConfig, "replication factor"},
	} {
		got := s.create(c.spec)
		if wantCode(t, fmt.Sprint(c.spec), got.ErrorCode, c.want); !strings.Contains(*got.ErrorMessage, c.mention) {
			t.Errorf("%q does not mention %q", *got.ErrorMessage, c.mention)
		}
	}
	for _, got := range ask[*kmsg.CreateTopicsResponse](s, createRequest(topicSpec(name, 1), topicSpec(name, 2))).Topics {
		wantCode(t, "a repeated name", got.ErrorCode, kerr.InvalidRequest)
	}
	wantCode(t, "after the refusals", s.metadata(12, name).Topics[0].ErrorCode, kerr.UnknownTopicOrPartition)
}

func validateOnly(t *testing.T, s *socket) {
	req := createRequest(topicSpec(s.name(), -1))
	req.ValidateOnly = true
	wantCode(t, "a new name", ask[*kmsg.CreateTopicsResponse](s, req).Topics[0].ErrorCode, nil)
	s.topic(1)
	wantCode(t, "a name in use", ask[*kmsg.CreateTopicsResponse](s, req).Topics[0].ErrorCode, kerr.TopicAlreadyExists)
}

func describeConfigs(t *testing.T, s *socket) {
	topic := s.topic(1, "max.message.bytes=2000", "retention.ms=-1", "cleanup.policy=delete")
	for version := range int16(5) {
		resources := ask[*kmsg.DescribeConfigsResponse](s, &kmsg.DescribeConfigsRequest{
			Version: version, IncludeSynonyms: true,
			Resources: []kmsg.DescribeConfigsRequestResource{
				{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{"max.message.bytes", "min.insync.replicas", "x"}},
				{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "absent"},
			},
		}).Resources
		var got []string
		for _, c := range resources[0].Configs {
			got = append(got, fmt.Sprintf("%s=%s default=%t", c.Name, *c.Value, c.IsDefault || c.Source == kmsg.ConfigSourceDefaultConfig))
		}
		if !slices.Equal(got, []string{"max.message.bytes=2000 default=false", "min.insync.replicas=1 default=true"}) {
			t.Errorf("v%d gives %q", version, got)
		}
		wantCode(t, "no such topic", resources[1].ErrorCode, kerr.UnknownTopicOrPartition)
	}
}
