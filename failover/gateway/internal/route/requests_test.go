package route_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/door"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
)

// TestRouting shares one group among its parts. The last takes servers away.
func TestRouting(t *testing.T) {
	r := startRig(t)
	r.run("every version of every request is answered", everyRequest)
	r.run("only a gateway may open streams", onlyGateways)
	r.run("answers name only the pool", onlyThePool)
	r.run("partitions are split among leaders", splitAmongLeaders)
	r.run("groups are split among coordinators", splitAmongCoordinators)
	r.run("commits go ahead, and keep their order", pipelinedCommits)
	r.run("a lost answer is asked for again, unless it is a change's", lostAnswers)
	r.run("a request over a broker's limit closes the connection", overTheLimit)
	r.run("a produce waits for a deletion before it", produceWaits)
	r.run("a stalled broker delays no other's records", stalledFetch)
	r.run("a fetch follows a seek, and passes errors on", seekingFetch)
	r.run("records that came late are not fetched twice", growingFetch)
	r.run("no partition starves", fairFetch)
	r.run("records wait for room, and long polls take none", boundedFetch)
	r.run("waits delay no other client", waitsBesideQuickRequests)
	r.run("clients", clients)
}

func everyRequest(r rig) {
	served, err := kmsg.NewPtrApiVersionsRequest().RequestWith(r.ctx(), r.direct)
	r.check(err)
	s := r.session()
	for _, api := range served.ApiKeys {
		if key := kmsg.Key(api.ApiKey); door.Handles(key) && key != kmsg.Produce {
			for version := api.MinVersion; version <= api.MaxVersion; version++ {
				req := key.Request()
				req.SetVersion(version)
				if _, err := s.pipeline(req)(); err != nil {
					r.t.Errorf("%s v%d: %v", key.Name(), version, err)
				}
			}
		}
	}
}

func onlyGateways(r rig) {
	b := r.Topology.Brokers()[0]
	for from, served := range map[string]bool{r.Topology.Gateways()[0].Name: true, "east-controller": false} {
		v := r.store.View()
		conn, err := link.Dial(r.ctx(), nil, b.Link, link.Hello{Cluster: v.ClusterID(), Era: v.Era().String(), From: from, To: b.Name, Role: link.Streams})
		r.check(err)
		streams, err := forward.NewStreams(conn)
		if r.want(from+" is served", err == nil, served); err != nil {
			continue
		}
		nameless, err := streams.Open(forward.Caller{})
		r.check(err)
		_, _ = nameless.Write(kmsg.NewRequestFormatter().AppendRequest(nil, new(kmsg.ApiVersionsRequest), 0)) // It may be closed already.
		if n, err := nameless.Read(make([]byte, 1)); err == nil {
			r.t.Errorf("a stream with no principal got %d bytes", n)
		}
		streams.Close()
	}
}

func onlyThePool(r rig) {
	r.create("named", 16)
	s := r.session()
	listed := ask[*kmsg.MetadataResponse](s, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new("named")}}})
	pool := map[int32]string{}
	named := func(what string, id int32, host string, port int32) {
		if address := net.JoinHostPort(host, strconv.Itoa(int(port))); pool[id] != address || !slices.Contains(r.Gateways(), address) {
			r.t.Errorf("%s names %d at %s, and the pool is %v", what, id, address, pool)
		}
	}
	for _, b := range listed.Brokers {
		pool[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		named("Metadata", b.NodeID, b.Host, b.Port)
	}
	if len(pool) != 2 || pool[listed.ControllerID] == "" {
		r.t.Errorf("the pool is %v, and the controller %d", pool, listed.ControllerID)
	}
	v := r.store.View()
	for _, p := range listed.Topics[0].Partitions {
		if pool[p.Leader] == "" || p.LeaderEpoch != int32(v.Route(v.Topic("named"), p.Partition).Epoch) || p.Replicas[0] != 1+p.Partition%2 {
			r.t.Errorf("a partition is described as %+v", p)
		}
	}
	for _, b := range ask[*kmsg.DescribeClusterResponse](s, &kmsg.DescribeClusterRequest{Version: 2, EndpointType: 1, IncludeFencedBrokers: true}).Brokers {
		named("DescribeCluster", b.NodeID, b.Host, b.Port)
	}
	one := ask[*kmsg.FindCoordinatorResponse](s, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "a"})
	named("FindCoordinator v3", one.NodeID, one.Host, one.Port)
	for _, c := range ask[*kmsg.FindCoordinatorResponse](s, &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorType: 1, CoordinatorKeys: []string{"a", "b"}}).Coordinators {
		named("FindCoordinator v4", c.NodeID, c.Host, c.Port)
	}
	if bad := ask[*kmsg.FindCoordinatorResponse](s, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 9}); bad.ErrorCode != kerr.InvalidRequest.Code || bad.NodeID != -1 {
		r.t.Errorf("a broker's refusal became %+v", bad)
	}
	id := strconv.Itoa(int(one.NodeID))
	node := ask[*kmsg.DescribeConfigsResponse](s, &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: id, ConfigNames: []string{"advertised.listeners", "node.id"}},
	}}).Resources[0]
	if node.ResourceName != id || len(node.Configs) != 2 || *node.Configs[0].Value != "PLAINTEXT://"+pool[one.NodeID] || *node.Configs[1].Value != id {
		r.t.Errorf("a node's configs are %+v", node)
	}
}

func listing(topic string, epoch int32, partitions ...int32) *kmsg.ListOffsetsRequest {
	t := kmsg.ListOffsetsRequestTopic{Topic: topic}
	for _, p := range partitions {
		t.Partitions = append(t.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: epoch, Timestamp: -1})
	}
	return &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{t}}
}

func (r rig) want(what string, got, want any) {
	if r.t.Helper(); !reflect.DeepEqual(got, want) {
		r.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func splitAmongLeaders(r rig) {
	r.create("split", 3)
	r.write("split", 1, 0, 1, 1, 2, 2, 2)
	s, unknown := r.session(), int64(kerr.UnknownTopicOrPartition.Code)

	var got [][3]int64
	note := func(index int32, code int16, value int64) {
		got = append(got, [3]int64{int64(index), int64(code), value})
	}
	expect := func(what string, want ...[3]int64) {
		r.t.Helper()
		r.want(what, got, want)
		got = nil
	}
	for _, p := range ask[*kmsg.ListOffsetsResponse](s, listing("split", -1, 2, 7, 1, 0, 0)).Topics[0].Partitions {
		note(p.Partition, p.ErrorCode, p.Offset)
	}
	expect("ListOffsets", [3]int64{2, 0, 3}, [3]int64{7, unknown, -1}, [3]int64{1, 0, 2}, [3]int64{0, int64(kerr.InvalidRequest.Code), -1})

	for _, p := range ask[*kmsg.DescribeProducersResponse](s, &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{
		{Topic: "split", Partitions: []int32{1, 2}},
	}}).Topics[0].Partitions {
		note(p.Partition, p.ErrorCode, int64(p.ActiveProducers[0].LastSequence))
	}
	expect("DescribeProducers", [3]int64{1, 0, 1}, [3]int64{2, 0, 2})

	for _, p := range ask[*kmsg.DeleteRecordsResponse](s, deleting("split", 1, 2)).Topics[0].Partitions {
		note(p.Partition, p.ErrorCode, p.LowWatermark)
	}
	expect("DeleteRecords", [3]int64{1, 0, 2}, [3]int64{2, 0, 3})

	both := []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "split", Partitions: []int32{0, 1}}}
	for _, m := range ask[*kmsg.WriteTxnMarkersResponse](s, &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{
		{ProducerID: 5, Topics: both}, {ProducerID: 6, Committed: true, Topics: both},
	}}).Markers {
		for _, p := range m.Topics[0].Partitions {
			note(p.Partition, p.ErrorCode, m.ProducerID)
		}
	}
	invalid := int64(kerr.InvalidRequest.Code)
	expect("WriteTxnMarkers", [3]int64{0, 0, 5}, [3]int64{1, 0, 5}, [3]int64{0, invalid, 6}, [3]int64{1, invalid, 6})

	var holders []string
	for _, dir := range ask[*kmsg.DescribeLogDirsResponse](s, &kmsg.DescribeLogDirsRequest{Version: 4, Topics: []kmsg.DescribeLogDirsRequestTopic{
		{Topic: "split", Partitions: []int32{0}},
	}}).Dirs {
		name, _, _ := strings.Cut(dir.Dir, ":")
		holders = append(holders, fmt.Sprint(name, " ", len(dir.Topics)))
	}
	r.want("DescribeLogDirs", holders, []string{"east-broker-1 1", "east-broker-2 1", "west-broker-1 1", "west-broker-2 1"})
}

func deleting(topic string, partitions ...int32) *kmsg.DeleteRecordsRequest {
	t := kmsg.DeleteRecordsRequestTopic{Topic: topic}
	for _, p := range partitions {
		t.Partitions = append(t.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: p, Offset: -1})
	}
	return &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{t}}
}

func committing(group, topic string, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 8, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}},
	}}
}

func splitAmongCoordinators(r rig) {
	r.create("read", 1)
	s, fetch := r.session(), &kmsg.OffsetFetchRequest{Version: 8}
	var names []string
	coordinators := map[any]bool{}
	for i := range 12 {
		name := fmt.Sprint("many-", string(rune('a'+i)))
		names, fetch.Groups, coordinators[r.coordinatorOf(name)] = append(names, name), append(fetch.Groups, kmsg.OffsetFetchRequestGroup{Group: name}), true
		ask[kmsg.Response](s, committing(name, "read", int64(i)))
	}
	r.want("coordinators", len(coordinators), 2)
	offsets := ask[*kmsg.OffsetFetchResponse](s, fetch).Groups
	described := ask[*kmsg.DescribeGroupsResponse](s, &kmsg.DescribeGroupsRequest{Version: 5, Groups: names}).Groups

	// A client joins the lists of all nodes, so together they must have each group once.
	var listed []string
	client := r.client(r.Gateways())
	for _, name := range r.Topology.Gateways() {
		r.AwaitSample(name.Name, "holdfast_gateway_pool_nodes", 2)
	}
	for _, shard := range client.RequestSharded(r.ctx(), kmsg.NewPtrListGroupsRequest()) {
		r.check(shard.Err)
		for _, g := range shard.Resp.(*kmsg.ListGroupsResponse).Groups {
			listed = append(listed, g.Group)
		}
	}
	slices.Sort(listed)
	r.want("ListGroups", listed, names)

	deleted := ask[*kmsg.DeleteGroupsResponse](s, &kmsg.DeleteGroupsRequest{Version: 2, Groups: names}).Groups
	for i, name := range names {
		r.want("OffsetFetch", []any{offsets[i].Group, offsets[i].Topics[0].Partitions[0].Offset}, []any{name, int64(i)})
		r.want("DescribeGroups", []string{described[i].Group, described[i].State}, []string{name, "Empty"})
		r.want("DeleteGroups", deleted[i], kmsg.DeleteGroupsResponseGroup{Group: name})
	}
}

func pipelinedCommits(r rig) {
	const group, topic, count = "pipelined", "commits", 20
	r.create(topic, 1)
	var reqs []kmsg.Request
	for offset := range int64(count) {
		if reqs = append(reqs, committing(group, topic, offset+1)); offset == 5 {
			reqs = append(reqs, &kmsg.HeartbeatRequest{Group: group})
		}
	}
	reqs = append(reqs, &kmsg.OffsetFetchRequest{Version: 7, Group: group}, committing(group, topic, 100))
	coordinator := r.taps[r.coordinatorOf(group)]
	coordinator.stall(r.t)
	wait := r.session().pipeline(reqs...)
	r.until("all commits before the read to land, with none answered", func() bool { return r.committed(group, topic) == count })
	coordinator.cut()
	answers, err := wait()
	r.check(err)
	for _, resp := range answers {
		if commit, ok := resp.(*kmsg.OffsetCommitResponse); ok {
			r.check(kerr.ErrorForCode(commit.Topics[0].Partitions[0].ErrorCode))
		}
	}
	r.want("the read between commits", answers[count+1].(*kmsg.OffsetFetchResponse).Topics[0].Partitions[0].Offset, int64(count))
	r.want("the last commit", r.committed(group, topic), int64(100))
	r.awaitGauge("stream_links", 4)
}

func lostAnswers(r rig) {
	r.create("lost", 1)
	r.taps[1].stall(r.t)
	r.taps[2].stall(r.t)
	change := r.session().pipeline(&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: "made-once", NumPartitions: 1, ReplicationFactor: -1},
	}})
	r.until("the topic", func() bool { return r.store.View().Topic("made-once") != nil })
	before := r.taps[1].asked.Load()
	read := r.session().pipeline(listing("lost", -1, 0))
	r.until("the read to be sent", func() bool { return r.taps[1].asked.Load() > before })
	r.taps[1].cut()
	r.taps[2].cut()
	if answers, err := change(); err == nil || !strings.Contains(err.Error(), "the outcome is unknown") {
		r.t.Errorf("the change got %+v, and the error %v", answers[0], err)
	}
	answers, err := read()
	r.check(err)
	r.want("the read's code", answers[0].(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].ErrorCode, int16(0))
	r.awaitGauge("stream_links", 4)
}

func overTheLimit(r rig) {
	logged := r.Logged("the limit is 10000")
	if _, err := r.session().pipeline(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, 10_001)})(); err == nil {
		r.t.Error("it was answered")
	}
	if tries := r.Logged("the limit is 10000") - logged; tries < 1 || tries > 3 {
		r.t.Errorf("a broker refused it %d times", tries)
	}
}

func produceWaits(r rig) {
	r.create("trimmed", 1)
	r.taps[1].stall(r.t)
	s := r.session()
	wait := s.pipeline(deleting("trimmed", 0))
	brief, cancel := context.WithTimeout(r.ctx(), 20*time.Millisecond)
	defer cancel()
	if s.AwaitChanges(brief) == nil {
		r.t.Error("a produce could overtake the deletion")
	}
	r.taps[1].resume()
	r.check(s.AwaitChanges(r.ctx()))
	_, err := wait()
	r.check(err)
}

func waitsBesideQuickRequests(r rig) {
	const group = "slow"
	r.create("quiet", 2)
	join := &kmsg.JoinGroupRequest{
		Version: 3, Group: group, SessionTimeoutMillis: 120_000, RebalanceTimeoutMillis: 120_000, ProtocolType: "test",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "only", Metadata: []byte("mine")}},
	}
	// All have one caller and client id, and so share their idle streams.
	first := r.session()
	joined := ask[*kmsg.JoinGroupResponse](first, join)
	second, poll := r.session().pipeline(join), r.session().pipeline(fetching("quiet", 0, 0))
	r.until("the second member to wait", func() bool {
		beat := ask[*kmsg.HeartbeatResponse](first, &kmsg.HeartbeatRequest{Group: group, Generation: joined.Generation, MemberID: joined.MemberID})
		return beat.ErrorCode == kerr.RebalanceInProgress.Code
	})
	ask[kmsg.Response](first, listing("quiet", -1, 0, 1))
	ask[kmsg.Response](first, &kmsg.MetadataRequest{Version: 12})
	for _, m := range ask[*kmsg.DescribeGroupsResponse](first, &kmsg.DescribeGroupsRequest{Groups: []string{group}}).Groups[0].Members {
		r.want("a member's client", m.ClientID+m.ClientHost, "test/192.0.2.7")
	}

	again := *join
	again.MemberID = joined.MemberID
	if members := ask[*kmsg.JoinGroupResponse](first, &again).Members; len(members) != 2 || !bytes.Equal(members[1].ProtocolMetadata, []byte("mine")) {
		r.t.Errorf("the leader is told of %+v", members)
	}
	answers, err := second()
	r.check(err)
	r.want("the second member's generation", answers[0].(*kmsg.JoinGroupResponse).Generation, joined.Generation+1)
	r.write("quiet", 1, 1)
	answers, err = poll()
	r.check(err)
	r.want("the long poll", r.ends(answers[0]), []int64{0, 1})
}
