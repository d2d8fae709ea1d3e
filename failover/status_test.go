package failover_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/failover/internal/recall"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

func TestStatusOfAHealthyGroupAndOfALostStandby(t *testing.T) {
	g := observe(t, testgroup.Options{})
	g.topic("orders", 2)
	g.topic("scratch", 1, "protection=none")
	g.write("orders", 0)
	g.write("scratch", 0, time.Now(), time.Now())
	s := g.AwaitHealth()
	g.want(s.Failover.Verdict == failover.VerdictSafe && s.Failover.Target == "west" && is(s.AcksStopped, false), "a safe failover", s)
	g.want(asJSON(s.WouldLose) == asJSON(failover.Exposure{Records: new(int64(0)), Bytes: new(int64(0)), Seconds: new(0.0), AtMost: new(int64(0))}), "no loss", s)
	g.want(strings.Contains(s.Failover.Reason, "the others would be emptied"), "no claim to every message", s)
	g.want(s.Unmirrored.Topics == 1 && is(s.Unmirrored.Records, 2), "the none topic apart", s)
	g.want(len(s.Mirror) == 1 && s.Mirror[0].Partitions == 26 && is(s.Mirror[0].Records, 0), "no lag, and none of it the none topic's", s)
	g.want(*s.Nodes[0].Replicas == failover.ReplicaCounts{All: 27, InISR: 27, Leading: 27}, "the broker's replicas", s)

	var served failover.Status
	g.check(serve.Ask(t.Context(), nil, g.Topology.Controllers()[2].HTTP, "/v1/status", nil, &served))
	g.want(served.Active == "east" && served.Protected && is(served.Unmirrored.Records, 2), "the same from a controller", served)

	g.Stop("west-broker-1")
	g.Await("the drop", func(s failover.Status) bool { return s.Term > 0 && s.Regions[1].OutOfSync > 0 })
	g.write("orders", 0, time.Now(), time.Now(), time.Now())
	s = g.Await("the exposure", func(s failover.Status) bool { return s.Term > 0 && is(s.WouldLose.Records, 3) })
	g.want(s.Failover.Verdict == failover.VerdictImpossible && !s.Protected && s.Regions[1].OutOfSync == 26, "no standby", s)
	g.want(s.Next.Runbook == "standby-loss" && s.Next.Command == "holdfast broker --name west-broker-1", "advice to start it", s)
	g.want(complains(s, "broker west-broker-1 is down") && is(s.AcksStopped, false), "acks going on", s)

	// With both gone, the controllers still know.
	g.awaitRemembered(3)
	g.Stop("east-broker-1")
	s = g.Await("the outage", func(s failover.Status) bool { return s.Term > 0 && !s.Serving })
	g.want(is(s.WouldLose.Records, 3) && s.WouldLose.Recalled == 26 && s.Unmirrored.Records == nil, "the last measurement", s)

	g.stopWorkers()
	g.Run("west-broker-1")
	s = g.Await("a standby that could serve", func(s failover.Status) bool { return s.Failover.Verdict == failover.VerdictOutOfSync })
	g.want(strings.HasSuffix(s.Next.Command, "--to west --expect-active east --accept-data-loss") && s.Next.Runbook == "forced-failover", "a forced failover", s)
}

func (g *observed) awaitRemembered(records int64) {
	g.t.Helper()
	g.until("the controllers' poll", func() bool {
		var exposed int64
		for _, r := range recall.Ask(g.t.Context(), g.Topology, 1) {
			exposed += r.Standby.Exposed
		}
		return exposed == records
	})
}

func TestStatusOfAnAsyncTopicThatLags(t *testing.T) {
	g := observe(t, testgroup.Options{StandbyTimeout: time.Hour})
	g.topic("clicks", 2, "protection=async", "max.stranded=3")
	g.write("clicks", 1)
	g.awaitLevel()
	g.stopWorkers()
	g.write("clicks", 1, time.Now(), time.Now(), time.Now())
	s := g.Await("the broken link", func(s failover.Status) bool { return complains(s, "west is not linked for 26 partitions") })
	lose, lag := s.WouldLose, s.Mirror[1]
	g.want(s.Protected && s.Failover.Verdict == failover.VerdictAsync && !complains(s, "slowed"), "protection within the bound", s)
	g.want(is(lose.Records, 3) && *lose.Bytes >= 3000 && *lose.Bytes < 5000 && *lose.Seconds > 0 && lose.RecalledAge == nil, "three records exposed", lose)
	g.want(lose.Partitions == 2 && is(lose.AtMost, 6), "the bound of two partitions", lose)
	g.want(is(lag.Records, 3) && is(lag.Furthest, failover.PartitionName{Topic: "clicks", Partition: 1}), "the partition that lags", lag)
	g.want(s.Next.Runbook == "mirror-lag" && s.Next.Command == "holdfast mirror --name west-mirror-1", "advice to start a worker", s)

	g.kafka.Produce(t.Context(), &kgo.Record{Topic: "clicks", Partition: 1}, nil)
	g.Await("the slowing", func(s failover.Status) bool { return complains(s, "producers of 1 async partition are being slowed") })
	g.Run("west-mirror-1", "west-mirror-2")
	g.awaitLevel()
}

func TestStatusWithTheActiveFrozen(t *testing.T) {
	g := observe(t, testgroup.Options{StandbyTimeout: time.Hour})
	_, err := g.client.Pause(t.Context(), "ann", "an upgrade")
	g.check(err)
	g.topic("clicks", 1, "protection=async", "max.stranded=100")
	g.write("clicks", 0)
	g.awaitLevel()
	s := g.AwaitHealth()
	g.want(s.Pause != nil && s.Pause.Who == "ann" && s.Next.Command == "holdfast resume", "a pause, which is no ill health", s)

	g.stopWorkers()
	g.write("clicks", 0, time.Now(), time.Now())
	g.awaitRemembered(2)
	died := time.Now()
	g.freeze("east-broker-1")
	s = g.Await("the outage", func(s failover.Status) bool { return s.Term > 0 && !s.Serving })
	lose := s.WouldLose
	g.want(is(lose.Records, 2) && is(lose.AtMost, 100) && lose.Recalled == 1, "the last measurement and the bound", lose)
	g.want(lose.RecalledAge != nil && *lose.RecalledAge >= s.At.Sub(died).Seconds(), "its age", lose)
	g.want(s.Mirror[1].Records == nil && s.Mirror[1].Silent == 1, "no lag where there is no leader", s.Mirror)
	g.want(s.Next.Runbook == "forced-failover" && strings.Contains(s.Next.Text, "waits for you"), "a decision", s.Next)

	// The bound needs no controller's memory.
	controllers := []string{"east-controller", "west-controller", "witness-controller"}
	g.Stop(controllers...)
	s = g.Await("any status", func(s failover.Status) bool { return s.Term > 0 })
	g.want(strings.Contains(asJSON(s.WouldLose), `"records":null,"bytes":null,"seconds":null`) && is(s.WouldLose.AtMost, 100), "unknown, not zero", s.WouldLose)
}

func TestStatusSaysWhenBlockStopsAcks(t *testing.T) {
	g := observe(t, testgroup.Options{Adjust: func(t *regions.Topology) { t.Policy.OnStandbyLoss = regions.Block }})
	s := g.AwaitHealth()
	g.want(is(s.AcksStopped, false), "acks", s)
	g.Stop("west-broker-1")
	s = g.Await("acks to stop", func(s failover.Status) bool { return is(s.AcksStopped, true) && s.Mirror[0].Holding == 24 })
	g.want(complains(s, "acks are stopped for 24 sync partitions") && s.Serving, "the reason", s)
	g.Run("west-broker-1")
	s = g.AwaitHealth()
	g.want(is(s.AcksStopped, false), "acks again", s)
}

func TestStatusWithoutAQuorum(t *testing.T) {
	g := observe(t, testgroup.Options{EtcdAtEachSite: true})
	stale := func() failover.Status {
		t.Helper()
		s, err := g.client.Status(t.Context())
		if !errors.Is(err, metadata.ErrUnavailable) || s.LastSeen == nil {
			t.Fatalf("%v: %s", err, asJSON(s))
		}
		g.want(!s.Protected && !s.Healthy && s.Term == 0 && s.Failover.Verdict == failover.VerdictUnknown && s.WouldLose == nil, "no claim", s)
		g.want(s.Next.Runbook == "etcd-quorum-loss" && strings.Contains(err.Error(), "etcd-quorum-loss"), "the runbook", s)
		g.want(s.LastSeen.Active == "east" && s.LastSeen.Term == 1 && s.LastSeen.Serving && s.LastSeen.InSync, "what was last seen", s)
		return s
	}
	g.Stop("east-etcd", "witness-etcd")
	s := stale()
	g.want(s.LastSeen.Source == "west-etcd" && s.LastSeen.AgeSeconds != nil && is(s.Mirror[0].Records, 0), "a member's view, with an age and the live lag", s)

	g.Stop("west-etcd", "east-controller", "west-controller", "witness-controller")
	lost := time.Now()
	s = stale()
	g.want(s.LastSeen.Source == "east-broker-1" || s.LastSeen.Source == "west-broker-1", "a broker's view", s)
	g.want(*s.LastSeen.AgeSeconds >= s.At.Sub(lost).Seconds() && s.Mirror == nil && s.Salvage == nil, "its age", s)

	// An etcd that comes back empty has a quorum, and is no new group.
	members := []string{"east-etcd", "west-etcd", "witness-etcd"}
	g.Wipe(members...)
	g.Run(members...)
	newcomer, err := failover.NewClient(g.Topology)
	g.check(err)
	defer newcomer.Close()
	g.until("the other runbook", func() bool {
		s, _ = newcomer.Status(t.Context())
		return s.Next.Runbook == "etcd-total-loss"
	})
	g.want(!s.Protected && s.LastSeen != nil && complains(s, "etcd is empty"), "the loss to be named", s)
}

func TestALostGatewayIsAProblemButNoBarToAFailover(t *testing.T) {
	g := observe(t, testgroup.Options{Gateways: 1})
	g.Stop("witness-gateway-1")
	s := g.Await("its loss", func(s failover.Status) bool {
		return len(s.Problems) == 1 && complains(s, "gateway witness-gateway-1 is down")
	})
	g.want(s.Protected && s.Failover.Verdict == failover.VerdictSafe && s.Nodes[len(s.Nodes)-1].Address == g.Gateways()[0], "a safe failover", s)
	g.want(s.Next.Runbook == "gateway-loss" && s.Next.Command == "holdfast gateway --name witness-gateway-1", "advice to start it", s)
	g.Stop("east-broker-1")
	g.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" })
}

func TestStatusNamesABrokerThatHoldsReplicasAndIsNotListed(t *testing.T) {
	g := observe(t, testgroup.Options{Brokers: 2, Mirrors: 1})
	g.topic("orders", 2)
	for _, name := range []string{"east-broker-2", "west-broker-2"} {
		b, err := g.Topology.Broker(name)
		g.check(err)
		client, err := failover.NewClient(g.Topology.Without(name))
		g.check(err)
		defer client.Close()
		s, err := client.Status(t.Context())
		g.check(err)
		g.want(complains(s, fmt.Sprintf("broker %d of %s holds replicas", b.ID, b.Region)), "the broker among the problems", s)
		g.want(s.Next.Command == fmt.Sprint("holdfast rebalance --drain ", b.ID), "the advice to put it back and drain it", s)
	}
}
