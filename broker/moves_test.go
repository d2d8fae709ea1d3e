package broker_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

// TestMoves shares a group whose topics have two replicas, on three brokers a region.
func TestMoves(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 3, Mirrors: 1, StandbyTimeout: time.Hour, Adjust: func(t *regions.Topology) {
		t.Policy.Topics.ReplicationFactor, t.Policy.Topics.MinInSyncReplicas = 2, 1
	}})
	client, err := failover.NewClient(g.Topology)
	check(t, err)
	t.Cleanup(client.Close)
	_ = t.Run("refusals", func(t *testing.T) { refuseMoves(t, dial(t, g.Bootstrap()[0])) }) &&
		t.Run("reassign", func(t *testing.T) { reassignReplicas(t, g, client) }) &&
		t.Run("drain", func(t *testing.T) { drainBrokers(t, g, client) })
}

func reassignRequest(topic string, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: patienceMillis, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: replicas}},
	}}}
}

// reassign moves partition 0, or with no replicas cancels its move.
func (s *socket) reassign(topic string, replicas ...int32) int16 {
	s.t.Helper()
	return ask[*kmsg.AlterPartitionAssignmentsResponse](s, reassignRequest(topic, replicas)).Topics[0].Partitions[0].ErrorCode
}

func (s *socket) moving() (all string) {
	s.t.Helper()
	for _, t := range ask[*kmsg.ListPartitionReassignmentsResponse](s, &kmsg.ListPartitionReassignmentsRequest{}).Topics {
		for _, p := range t.Partitions {
			all += fmt.Sprint(p.Replicas, "+", p.AddingReplicas, "-", p.RemovingReplicas)
		}
	}
	return all
}

func (s *socket) awaitReplicas(topic string, want ...int32) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint("the replicas ", want), func() bool {
		p := s.route(topic, 0)
		return s.moving() == "" && slices.Equal(p.Replicas, want) && p.Leader == want[0] && len(p.ISR) == len(want)
	})
}

func (s *socket) alterBroker(id string, changes ...string) int16 {
	s.t.Helper()
	req := alterRequest(id, changes...)
	req.Resources[0].ResourceType = kmsg.ConfigResourceTypeBroker
	return s.alter(req).ErrorCode
}

// segments counts a broker's files of a topic's partition 0.
func segments(t *testing.T, b regions.Broker, topic [16]byte) int {
	found, err := filepath.Glob(filepath.Join(b.DataDir, "log", stream.Partition{Topic: topic}.String(), "*.log"))
	check(t, err)
	return len(found)
}

func refuseMoves(t *testing.T, s *socket) {
	topic := s.name()
	spec := assignedSpec(topic, []int32{1, 2})
	spec.Configs = topicSpec(topic, 1, "min.insync.replicas=2").Configs
	wantCode(t, "create", s.create(spec).ErrorCode, nil)
	for _, replicas := range [][]int32{{}, {1}, {1, 1}, {1, 9}, {1, 11}} {
		wantCode(t, fmt.Sprint(replicas), s.reassign(topic, replicas...), kerr.InvalidReplicaAssignment)
	}
	wantCode(t, "no such topic", s.reassign("absent", 1, 2), kerr.UnknownTopicOrPartition)
	wantCode(t, "nothing to cancel", s.reassign(topic), kerr.NoReassignmentInProgress)
	wantCode(t, "no change", s.reassign(topic, 1, 2), nil)
	growing := reassignRequest(topic, []int32{1, 2, 3})
	growing.Version = 1
	wantCode(t, "a change of factor", ask[*kmsg.AlterPartitionAssignmentsResponse](s, growing).Topics[0].Partitions[0].ErrorCode, kerr.InvalidReplicationFactor)
	wantCode(t, "a rate of 0", s.alterBroker("1", "leader.replication.throttled.rate=0"), kerr.InvalidConfig)
	wantCode(t, "a bad list", s.alter(alterRequest(topic, "leader.replication.throttled.replicas=0")).ErrorCode, kerr.InvalidConfig)
	wantCode(t, "a long list", s.alter(alterRequest(topic, "leader.replication.throttled.replicas=0:1"+strings.Repeat(",1:2", 999))).ErrorCode, nil)
}

func reassignReplicas(t *testing.T, g *testgroup.Group, client *failover.Client) {
	const takeRate = "follower.replication.throttled.rate"
	s, brokers := dial(t, g.Bootstrap()[0]), g.Topology.Brokers()
	topic, value := s.name(), strings.Repeat("x", 10_000)
	id := s.create(assignedSpec(topic, []int32{1, 2})).TopicID
	s.awaitLeader(topic, 0)
	var all []string
	write := func(s *socket) {
		s.awaitLeader(topic, 0)
		s.wantWritten(produceRequest(topic, batchOf(value)), int64(len(all)))
		all = append(all, value)
	}
	for range 30 {
		write(s)
	}

	// At a byte a second, the new replica gets a batch or two and no more.
	wantCode(t, "throttle", s.alterBroker("3", takeRate+"=1"), nil)
	if got := s.configs(kmsg.ConfigResourceTypeBroker, "3", takeRate).Configs; len(got) != 1 || *got[0].Value != "1" {
		t.Errorf("the rate is described as %+v", got)
	}
	wantCode(t, "move", s.reassign(topic, 3, 2), nil)
	eventually(t, "the first batch", func() bool { return segments(t, brokers[2], id) > 0 })
	write(s)
	g.AwaitHealth()
	progress, err := client.Moves(t.Context(), "")
	if check(t, err); s.moving() != "[3 2 1]+[3]-[1]" || len(progress.Moves) != 1 || progress.BytesLeft < 250_000 {
		t.Fatalf("the moves are %q, and %+v", s.moving(), progress)
	}
	wantCode(t, "cancel", s.reassign(topic), nil)
	s.awaitReplicas(topic, 1, 2)
	eventually(t, "the new replica to go", func() bool { return segments(t, brokers[2], id) == 0 })

	wantCode(t, "move again", s.reassign(topic, 3, 2), nil)
	wantCode(t, "unthrottle", s.alterBroker("3", takeRate, "replica.alter.log.dirs.io.max.bytes.per.second"), nil)
	s.awaitReplicas(topic, 3, 2)
	eventually(t, "the old replica to go", func() bool { return segments(t, brokers[0], id) == 0 })
	write(dial(t, g.Bootstrap()[2]))

	// A broker that is away as its replica moves deletes it on its return.
	g.ShutDown("east-broker-2")
	wantCode(t, "move back", s.reassign(topic, 1, 3), nil)
	s.awaitReplicas(topic, 1, 3)
	write(s)
	s.wantLog(topic, strings.Join(all, " "))
	eventually(t, "it to be found down", func() bool { return len(s.metadata(12).Brokers) == 5 })
	wantCode(t, "a move to a broker that is down", s.reassign(topic, 1, 2), kerr.InvalidReplicaAssignment)
	g.Run("east-broker-2")
	eventually(t, "its replica to go", func() bool { return segments(t, brokers[1], id) == 0 })
	g.AwaitHealth()
}

func drainBrokers(t *testing.T, g *testgroup.Group, client *failover.Client) {
	s := dial(t, g.Bootstrap()[1])
	rebalance := func(q failover.Rebalance) (replicas []int) {
		t.Helper()
		_, err := client.Rebalance(t.Context(), "test", q)
		check(t, err)
		eventually(t, "the moves to end", func() bool {
			m, err := client.Moves(t.Context(), "")
			return err == nil && len(m.Moves) == 0
		})
		again, err := client.Rebalance(t.Context(), "test", failover.Rebalance{DryRun: true})
		if check(t, err); !again.Idle {
			t.Errorf("a second plan is %+v", again)
		}
		for _, n := range g.AwaitHealth().Nodes[:6] {
			replicas = append(replicas, n.Replicas.All)
		}
		return replicas
	}
	if _, err := client.Rebalance(t.Context(), "test", failover.Rebalance{Drain: []int32{1, 2}}); err == nil || !strings.Contains(err.Error(), "cannot be drained") {
		t.Errorf("a drain that leaves too few: %v", err)
	}
	if _, err := client.Rebalance(t.Context(), "test", failover.Rebalance{Region: "east", Drain: []int32{11}}); !errors.Is(err, regions.ErrInvalid) {
		t.Errorf("a drain of another region's broker: %v", err)
	}

	rebalance(failover.Rebalance{Drain: []int32{1, 11}})
	wantCode(t, "assign", s.create(assignedSpec(s.name(), []int32{1, 2})).ErrorCode, kerr.InvalidReplicaAssignment)
	wantCode(t, "create", s.create(topicSpec(s.name(), 4)).ErrorCode, nil)
	wantCode(t, "move", s.reassign(s.name(), 1, 2), kerr.InvalidReplicaAssignment)
	if got := rebalance(failover.Rebalance{}); !slices.Equal(got, []int{0, 30, 30, 0, 30, 30}) {
		t.Errorf("drained, the brokers hold %v", got)
	}
	if got := rebalance(failover.Rebalance{Undrain: []int32{1, 11}}); !slices.Equal(got, []int{20, 20, 20, 20, 20, 20}) {
		t.Errorf("undrained, the brokers hold %v", got)
	}
	if g.Logged("standby dropped") > 0 {
		t.Error("the standby was dropped")
	}
}

func TestAMoveCopiesOnlyWhatIsNotOffloaded(t *testing.T) {
	g := startCleaning(t, testgroup.Options{Regions: 1, Brokers: 2, Tiered: true})
	c, s := newTiered(t, g, "moved", "min.insync.replicas=1"), dial(t, g.Bootstrap()[0])
	c.fill(21)
	c.awaitOffloaded()
	for _, step := range [][2]int32{{1, 2}, {2, 1}, {1, 2}} {
		wantCode(t, "move", s.reassign(c.topic, step[0]), nil)
		s.awaitReplicas(c.topic, step[0])
		eventually(t, "the old replica to go", func() bool { return len(c.segments(g.Topology.Brokers()[step[1]-1])) == 0 })
		c.wantReplay(0)
	}
	c.fill(1)
	c.wantReplay(0)
	for _, b := range g.Topology.Brokers() {
		if sent := g.Scrape(b.Name).Value("holdfast_broker_moved_bytes_total"); sent == 0 || sent > 21*400/2 {
			t.Errorf("%s sent %v bytes", b.Name, sent)
		}
	}
}

// The broker is gone for long enough to be replaced, and then returns with the only copy of some acks.
func TestAReplicaThatWasRebuiltElsewhereKeepsItsStrandedRecords(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 2, Mirrors: 1, StandbyTimeout: time.Hour, Adjust: func(t *regions.Topology) {
		t.Policy.Topics.ReplicationFactor, t.Policy.Topics.MinInSyncReplicas, t.Policy.Topics.RebuildAfter = 1, 1, time.Second
	}})
	east := dial(t, g.Bootstrap()[0])
	topic := east.name()
	spec := assignedSpec(topic, []int32{1})
	spec.Configs = topicSpec(topic, 1, "holdfast.protection=async").Configs
	id := east.create(spec).TopicID
	east.awaitLeader(topic, 0)
	east.wantWritten(produceRequest(topic, batchOf("first")), 0)
	eventually(t, "the standby to confirm", func() bool { return behind(t, g).Confirmed == 1 })
	g.AwaitHealth()
	g.Stop("west-mirror-1")
	east.wantWritten(produceRequest(topic, batchOf("stranded", "too")), 1)
	g.Stop("east-broker-1")
	g.Await("protection without the broker", func(s failover.Status) bool { return s.Active == "west" && s.Protected })

	g.Run("west-mirror-1", "east-broker-1")
	west := dial(t, g.Bootstrap()[2])
	eventually(t, "salvage to begin", func() bool { return west.metadata(12, topic+".salvaged").Topics[0].ErrorCode == 0 })
	g.AwaitLog("salvaged records protected")
	dial(t, g.Bootstrap()[west.route(topic+".salvaged", 0).Leader-9]).wantLog(topic+".salvaged", "stranded too")
	if n := segments(t, g.Topology.Brokers()[0], id); n > 0 || g.Logged("set aside the tail of a replica that has moved away") == 0 {
		t.Errorf("the broker keeps %d segments, or set nothing aside", n)
	}
}
