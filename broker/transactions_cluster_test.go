package broker_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/transaction"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

// cluster is three brokers, so that coordinators and partitions' leaders must call each other.
type cluster struct {
	*testgroup.Group
	t *testing.T
}

func TestTransactionsAcrossBrokers(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 3})
	for _, test := range []struct {
		name string
		run  func(cluster, *socket)
	}{
		{"repeated", ignoreRepeatedMarkers},
		{"away", retryWhileTheCoordinatorIsAway},
		{"successor", finishAsTheNextCoordinator},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := dial(t, g.Bootstrap()[0])
			s.spreadCoordinators()
			test.run(cluster{g, t}, s)
		})
	}
}

// spreadCoordinators gives each broker some, however late it started.
func (s *socket) spreadCoordinators() {
	eventually(s.t, "the preferred leaders", func() bool {
		ask[*kmsg.ElectLeadersResponse](s, &kmsg.ElectLeadersRequest{Version: 2, TimeoutMillis: patienceMillis})
		return !slices.ContainsFunc(s.metadata(12, stream.TransactionsTopic).Topics[0].Partitions,
			func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader != p.Replicas[0] })
	})
}

// leader dials the broker that leads a partition, as the socket's broker sees it.
func (c cluster) leader(s *socket, topic string, index int32) (b regions.Broker, _ *socket) {
	c.t.Helper()
	eventually(c.t, "a leader", func() bool {
		partitions := s.metadata(12, topic).Topics[0].Partitions
		i := slices.IndexFunc(c.Topology.Brokers(), func(b regions.Broker) bool {
			return int(index) < len(partitions) && b.ID == partitions[index].Leader
		})
		if i >= 0 {
			b = c.Topology.Brokers()[i]
		}
		return i >= 0
	})
	at := dial(c.t, b.Address)
	at.awaitLeader(topic, index)
	return b, at
}

// coordinatedBy initializes an id of the given broker's.
func (c cluster) coordinatedBy(s *socket, b regions.Broker, name string, timeout time.Duration) *transactor {
	c.t.Helper()
	for _, p := range s.metadata(12, stream.TransactionsTopic).Topics[0].Partitions {
		if p.Leader == b.ID {
			return dial(c.t, b.Address).transactor(idOn(name, p.Partition), timeout)
		}
	}
	c.t.Fatalf("%s coordinates nothing", b.Name)
	return nil
}

func (c cluster) others(b regions.Broker) []regions.Broker {
	return slices.DeleteFunc(c.Topology.Brokers(), func(o regions.Broker) bool { return o.ID == b.ID })
}

// putAt is put, for a partition that another broker leads.
func (x *transactor) putAt(leader *socket, topic string, value string) {
	x.t.Helper()
	wantCode(x.t, "add", x.add(topic, 0), nil)
	x.wroteTo(topic, 0, leader.produce(x.batchRequest(topic, 0, value)).ErrorCode)
}

func ignoreRepeatedMarkers(c cluster, s *socket) {
	t, topic := c.t, s.name()
	wantCode(t, "create", s.create(topicSpec(topic, 1)).ErrorCode, nil)
	b, leader := c.leader(s, topic, 0)
	x := c.coordinatedBy(s, c.others(b)[0], topic, time.Minute)
	x.putAt(leader, topic, "first")
	x.finish(true)
	marker, err := batch.ParseHeader(leader.fetch(fetchRequest(topic, 1))[0].RecordBatches)
	check(t, err)
	x.putAt(leader, topic, "second")

	repeat := transaction.Markers{
		ID: []byte(x.id), Producer: transaction.Producer{ID: x.producer, Epoch: x.epoch}, Partitions: []stream.Partition{{Topic: s.topicID(topic)}},
		Commit: true, Coordinator: marker.Ending.Coordinator, Decision: marker.Ending.Decision,
	}
	ofAnotherTerm := repeat
	ofAnotherTerm.Coordinator, ofAnotherTerm.Decision = stream.Term(2).Epoch(1), 1000
	for wantUnmarked, m := range []transaction.Markers{repeat, ofAnotherTerm} {
		var unmarked []stream.Partition
		check(t, serve.Ask(t.Context(), nil, b.HTTP, transaction.MarkPath, m, &unmarked))
		if stable := leader.stable(topic, 0); len(unmarked) != wantUnmarked || stable != 2 {
			t.Fatalf("%+v leaves %v unmarked, and the last stable offset at %d", m, unmarked, stable)
		}
	}

	// To the partition, this abort is that of a successor of which the coordinator has not heard.
	later := repeat
	later.Commit, later.Decision = false, 1000
	check(t, serve.Ask(t.Context(), nil, b.HTTP, transaction.MarkPath, later, new([]stream.Partition)))
	leader.wantRefused("a batch that a deposed coordinator confirms", x.batchRequest(topic, 0, "late"), kerr.TransactionAbortable)
	x.finish(false)
	wantCommitted(t, s.address, topic, 0, "first")
}

func retryWhileTheCoordinatorIsAway(c cluster, s *socket) {
	t, topic := c.t, s.name()
	wantCode(t, "create", s.create(topicSpec(topic, 1)).ErrorCode, nil)
	b, leader := c.leader(s, topic, 0)
	coordinator := c.others(b)[0]
	x := c.coordinatedBy(s, coordinator, topic, time.Minute)
	wantCode(t, "add", x.add(topic, 0), nil)
	var controllers []string
	for _, controller := range c.Topology.Controllers() {
		controllers = append(controllers, controller.Name)
	}
	c.Stop(append(controllers, coordinator.Name)...)
	refusal := leader.produce(x.batchRequest(topic, 0, "a"))
	if wantCode(t, "an unconfirmed batch", refusal.ErrorCode, kerr.NotEnoughReplicas); !strings.Contains(*refusal.ErrorMessage, "coordinator") {
		t.Fatalf("it is refused because %s", *refusal.ErrorMessage)
	}
	c.Run(append(controllers, coordinator.Name)...)
	c.AwaitHealth()

	_, leader = c.leader(leader, topic, 0)
	_, x.socket = c.leader(leader, stream.TransactionsTopic, coordinatorPartition(x.id))
	x.putAt(leader, topic, "a")
	x.finish(true)
	wantCommitted(t, leader.address, topic, 0, "a")
}

// No request reaches the next coordinator of the decided transaction, or of the open one.
func finishAsTheNextCoordinator(c cluster, s *socket) {
	t, strict, loose := c.t, s.name()+".strict", s.name()
	wantCode(t, "create", s.create(topicSpec(strict, 1, "min.insync.replicas=3")).ErrorCode, nil)
	wantCode(t, "create", s.create(topicSpec(loose, 2)).ErrorCode, nil)
	b, leader := c.leader(s, strict, 0)
	_, looseLeader := c.leader(s, loose, 0)
	coordinator, follower := c.others(b)[0], c.others(b)[1]
	decided, open := c.coordinatedBy(s, coordinator, "decided", time.Minute), c.coordinatedBy(s, coordinator, "open", 4*time.Second)
	decided.putAt(leader, strict, "decided")
	open.putAt(looseLeader, loose, "open")
	client := eagerClient(t, c.Group, kgo.TransactionalID(idOn("franz", coordinatorPartition(decided.id))), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	check(t, client.BeginTransaction())
	check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: loose, Partition: 1, Value: []byte("before")}).FirstErr())

	// With a replica away, the strict topic takes no marker.
	c.Stop(follower.Name)
	eventually(t, "the topic to refuse writes", func() bool {
		code := leader.produce(briefly(produceRequest(strict, batch.Build(batch.Record{})))).ErrorCode
		return code == kerr.NotEnoughReplicas.Code
	})
	eventually(t, "the commit", func() bool { return decided.end(true) == 0 })
	eventually(t, "an operator's abort to be refused", func() bool {
		operator := *decided
		for _, operator.socket = range []*socket{leader, decided.socket} {
			switch code := operator.forceAbort(strict, 0); code {
			case kerr.InvalidTxnState.Code:
				return true
			case 0:
				t.Fatal("a committed transaction was aborted")
			}
		}
		return false
	})
	c.Stop(coordinator.Name)
	c.Run(follower.Name)
	c.Run(coordinator.Name)
	c.AwaitHealth()

	wantCommitted(t, b.Address, strict, 0, "decided")
	wantCommitted(t, b.Address, loose, 0, "")
	check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: loose, Partition: 1, Value: []byte("after")}).FirstErr())
	check(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	wantCommitted(t, b.Address, loose, 1, "before after")
}
