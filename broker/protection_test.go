package broker_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// These tests hold the invariants on real servers, with one broker a region so that it is known who
// leads. The simulation in internal/decide holds them under every interleaving.

var westMirrors = []string{"west-mirror-1", "west-mirror-2"}

// twoRegions returns a protected group with one topic, in which "first" is written.
func twoRegions(t *testing.T, standbyTimeout time.Duration) (g *testgroup.Group, east *socket, topic string) {
	t.Parallel()
	g = testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: standbyTimeout})
	east = dial(t, g.Bootstrap()[0])
	topic = east.topic(1)
	east.wantWritten(sequenced(topic, 1, 0, 0, "first"), 0)
	g.AwaitHealth()
	return g, east, topic
}

func briefly(req *kmsg.ProduceRequest) *kmsg.ProduceRequest {
	req.TimeoutMillis = 200
	return req
}

// served dials a broker until it serves the topic's first partition.
func served(t *testing.T, g *testgroup.Group, broker int, topic string) *socket {
	g.Await("service", func(s failover.Status) bool { return s.Serving && s.Active == g.Topology.Brokers()[broker].Region })
	s := dial(t, g.Bootstrap()[broker])
	s.awaitLeader(topic, 0)
	return s
}

func TestNothingIsAcknowledgedOrShownBeforeTheStandbyHasIt(t *testing.T) {
	g, east, topic := twoRegions(t, time.Hour)
	g.Stop(westMirrors...)
	east.wantRefused("an unshipped batch", briefly(sequenced(topic, 1, 0, 1, "second")), kerr.RequestTimedOut)
	east.another().wantRefused("its duplicate", briefly(sequenced(topic, 1, 0, 1, "second")), kerr.RequestTimedOut)
	east.wantLog(topic, "first")

	g.Run(westMirrors[0])
	east.another().wantWritten(sequenced(topic, 1, 0, 1, "second"), 1)
	east.wantLog(topic, "first second")
}

func TestANewLeaderAsksTheStandbyWhatIsProtected(t *testing.T) {
	g, east, topic := twoRegions(t, time.Hour)
	g.Stop(westMirrors...)
	east.wantRefused("an unshipped batch", briefly(produceRequest(topic, batchOf("second"))), kerr.RequestTimedOut)
	// With one site's probes alone, the restart is not taken for the loss of the cluster.
	g.Stop("west-controller", "witness-controller", "east-broker-1")
	g.Run("east-broker-1")
	g.Await("a new leader", func(s failover.Status) bool { return s.Serving })

	east = east.another()
	eventually(t, "the leader to say that it does not know", func() bool {
		found := east.listOffset(7, topic, 0, -1)
		if found.ErrorCode == 0 {
			t.Fatalf("it shows offset %d without having heard from the standby", found.Offset)
		}
		return found.ErrorCode == kerr.OffsetNotAvailable.Code
	})
	g.Run(westMirrors...)
	east.awaitLeader(topic, 0)
	east.wantLog(topic, "first second")
}

func TestASilentStandbyIsDroppedAndReadmitted(t *testing.T) {
	g, east, topic := twoRegions(t, time.Second)
	g.Stop(westMirrors...)
	east.wantWritten(produceRequest(topic, batchOf("alone")), 1)
	if s := g.Await("any status", func(s failover.Status) bool { return s.Term > 0 }); s.Protected {
		t.Fatal("a record was acknowledged without the standby, and the group still counts as protected")
	}
	g.Run(westMirrors...)
	g.AwaitHealth()
	g.Wipe("east-broker-1")
	served(t, g, 1, topic).wantLog(topic, "first alone")
}

func TestAStandbyThatIsOutOfSyncIsNotPromoted(t *testing.T) {
	g, east, topic := twoRegions(t, time.Second)
	g.Stop(westMirrors...)
	east.wantWritten(produceRequest(topic, batchOf("alone")), 1)
	g.Stop("east-broker-1")
	g.AwaitLog("west cannot take over: it is out of sync")
	g.Run("east-broker-1")
	served(t, g, 0, topic).wantLog(topic, "first alone")
}

func TestWithoutEtcdLeadersGoOnServingAndMirroring(t *testing.T) {
	g, east, topic := twoRegions(t, time.Hour)
	g.Stop("etcd")
	east.wantWritten(produceRequest(topic, batchOf("a")), 1)
	// Whichever worker had the partition, the other takes it over.
	g.Stop(westMirrors[0])
	east.wantWritten(produceRequest(topic, batchOf("b")), 2)
	g.Run("etcd", westMirrors[0])
	g.AwaitHealth()
	g.Stop(westMirrors[1])
	east.wantWritten(produceRequest(topic, batchOf("c")), 3)
	g.Stop("etcd")
	east.wantWritten(produceRequest(topic, batchOf("d")), 4)
	g.Run("etcd")
	g.Wipe("east-broker-1")
	served(t, g, 1, topic).wantLog(topic, "first a b c d")
}

func TestWithoutEtcdTheStandbyIsNotDroppedAndClientsAreTurnedAway(t *testing.T) {
	g, east, topic := twoRegions(t, time.Second)
	g.Stop("etcd")
	g.Stop(westMirrors...)
	// The standby's timeout passes long before the broker finds itself cut off.
	east.send(sequenced(topic, 1, 0, 1, "second"))
	east.wantClosed()
	east.another().wantClosed()

	g.Run("etcd")
	// West's broker was cut off too, and may notice a beat sooner.
	g.AwaitLog(`msg="no longer cut off: serving clients" server=east-broker-1`)
	g.Run(westMirrors...)
	g.AwaitHealth()
	east.another().wantWritten(sequenced(topic, 1, 0, 1, "second"), 1)
}

func TestAReturningClusterSetsItsTailAsideAndTakesOverAgain(t *testing.T) {
	g, east, topic := twoRegions(t, time.Hour)
	firstEpoch := east.metadata(12, topic).Topics[0].Partitions[0].LeaderEpoch
	g.Stop(westMirrors...)
	long := strings.Repeat("tail", 100_000) // It is copied in the background.
	east.wantRefused("an unshipped batch", briefly(sequenced(topic, 1, 0, 1, long)), kerr.RequestTimedOut)
	g.Stop("east-broker-1")
	g.Run(westMirrors...)

	west := served(t, g, 1, topic)
	west.wantWritten(sequenced(topic, 1, 0, 0, "first"), 0) // The producer's state came with the log.
	west.wantWritten(sequenced(topic, 2, 0, 0, "second"), 1)
	secondEpoch := west.metadata(12, topic).Topics[0].Partitions[0].LeaderEpoch
	g.Run("east-broker-1")
	g.AwaitHealth()

	tails, err := filepath.Glob(filepath.Join(g.Topology.Brokers()[0].DataDir, "log", "aside", "*", "*.log"))
	if check(t, err); len(tails) != 1 {
		t.Fatalf("east has set aside %v, want one tail", tails)
	}
	tail, err := os.ReadFile(tails[0])
	if check(t, err); values(t, tail) != long {
		t.Fatalf("east has set aside %.50q", values(t, tail))
	}

	g.Wipe("west-broker-1")
	east = served(t, g, 0, topic)
	east.wantWritten(sequenced(topic, 1, 0, 1, "tail"), 2) // No longer a duplicate.
	east.wantLog(topic, "first second tail")
	if third := east.metadata(12, topic).Topics[0].Partitions[0].LeaderEpoch; firstEpoch >= secondEpoch || secondEpoch >= third {
		t.Fatalf("the epochs went %d, %d, %d", firstEpoch, secondEpoch, third)
	}
}

func TestAWipedBrokerIsALostClusterAndNotAnEmptyLog(t *testing.T) {
	g, _, topic := twoRegions(t, time.Hour)
	// With no controller running, the wiped broker is back before anyone sees it gone.
	controllers := []string{"east-controller", "west-controller", "witness-controller"}
	g.Stop(controllers[1:]...)
	g.Stop(controllers[0])
	g.Wipe("east-broker-1")
	g.Run("east-broker-1")
	g.Await("the broker", func(s failover.Status) bool { return s.Nodes[0].Up })
	g.Run(controllers...)
	served(t, g, 1, topic).wantLog(topic, "first")
	g.AwaitHealth()
}

func TestAWipedStandbyIsCopiedAnewBeforeItCounts(t *testing.T) {
	g, _, topic := twoRegions(t, time.Hour)
	g.Stop(westMirrors...)
	g.Wipe("west-broker-1")
	g.Run("west-broker-1")
	s := g.Await("the standby's elections", func(s failover.Status) bool { return s.Term > 0 && s.Regions[1].Leaderless == 0 })
	if s.Protected {
		t.Fatal("an empty standby counts as protection")
	}
	g.Run(westMirrors...)
	g.AwaitHealth()
	g.Wipe("east-broker-1")
	served(t, g, 1, topic).wantLog(topic, "first")
}

func TestARecreatedTopicSharesNothingWithTheOldOne(t *testing.T) {
	g, east, topic := twoRegions(t, time.Hour)
	g.Stop(westMirrors...)
	wantCode(t, "delete", east.delete(5, topic), nil)
	east.topic(1)
	g.Run(westMirrors...)
	east.wantWritten(produceRequest(topic, batchOf("new", "newer")), 0)
	g.AwaitHealth()
	g.Wipe("east-broker-1")
	served(t, g, 1, topic).wantLog(topic, "new newer")
}
