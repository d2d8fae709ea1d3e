package failover_test

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

func (g *observed) changeStandby(action, region, mode string) {
	g.t.Helper()
	_, err := g.client.ChangeStandby(g.t.Context(), "ann", failover.StandbyChange{Action: action, Region: region, Mode: mode})
	g.check(err)
}

func lagTo(s failover.Status, standby string) failover.MirrorLag {
	if i := slices.IndexFunc(s.Mirror, func(lag failover.MirrorLag) bool { return lag.Standby == standby }); i >= 0 {
		return s.Mirror[i]
	}
	return failover.MirrorLag{}
}

func TestTheThirdRegionProtectsOnceTheFirstIsLost(t *testing.T) {
	g := observe(t, testgroup.Options{Regions: 3, Mirrors: 1})
	g.topic("orders", 1)
	g.write("orders", 0)

	g.Stop("east-broker-1", "east-mirror-1")
	s := g.Await("protection without east", func(s failover.Status) bool {
		return s.Active == "west" && s.Serving && s.Protected && is(lagTo(s, "south").Records, 0) && lagTo(s, "south").Unlinked == 0
	})
	g.want(s.Failover.Target == "south" && s.Failover.Verdict == failover.VerdictSafe && s.WouldLose.Partitions == 0, "a safe failover to south", s)
	g.want(!s.Healthy && lagTo(s, "east").Unlinked > 0 && s.Next.Command == "holdfast broker --name east-broker-1", "east to be missed", s)
	g.AwaitSample("witness-controller", "holdfast_protected", 1)

	g.changeStandby(failover.RemoveStandby, "east", "")
	s = g.Await("only east's servers to be missed", func(s failover.Status) bool { return len(s.Problems) == 1 })
	g.want(s.Protected && s.Regions[0].Role == "outside" && len(s.Mirror) == 1 && s.Next.Command == "holdfast standby add east", "east outside the group", s)
}

func TestAnAsyncStandbyIsHealthyAndDoesNotProtect(t *testing.T) {
	g := observe(t, testgroup.Options{Regions: 3, Mirrors: 1, StandbyTimeout: time.Hour})
	g.topic("orders", 1)
	g.changeStandby(failover.SetStandby, "west", regions.Async)
	s := g.AwaitHealth()
	g.want(s.Protected && s.Failover.Target == "south" && s.Regions[1].Mode == regions.Async, "south to protect", s)

	g.Stop("west-mirror-1")
	g.write("orders", 0)
	s = g.Await("west to lag", func(s failover.Status) bool { return is(lagTo(s, "west").Records, 1) && lagTo(s, "west").Unlinked > 0 })
	g.want(lagTo(s, "west").Holding == 0 && is(lagTo(s, "south").Records, 0) && is(s.WouldLose.Records, 0), "no ack to wait for west", s)

	g.changeStandby(failover.RemoveStandby, "south", "")
	s = g.Await("the record to be at risk", func(s failover.Status) bool { return s.Failover.Target == "west" && is(s.WouldLose.Records, 1) })
	g.want(!s.Protected && s.Failover.Verdict == failover.VerdictOutOfSync, "no protection", s)
	g.Run("west-mirror-1")
	g.AwaitHealth()
}

func TestAcksStopOnlyOnceBothStandbysAreLost(t *testing.T) {
	g := observe(t, testgroup.Options{Regions: 3, Mirrors: 1, Adjust: func(t *regions.Topology) { t.Policy.OnStandbyLoss = regions.Block }})
	g.topic("orders", 1)
	g.Stop("west-broker-1")
	g.write("orders", 0)
	s := g.Await("west to be dropped", func(s failover.Status) bool {
		return s.Regions[1].OutOfSync > 0 && lagTo(s, "west").Silent == 0 && lagTo(s, "south").Holding == 0
	})
	g.want(s.Protected && is(s.AcksStopped, false) && lagTo(s, "west").Holding == 0, "acks to go on", s)

	g.Stop("south-broker-1")
	g.Await("acks to stop", func(s failover.Status) bool { return !s.Protected && is(s.AcksStopped, true) })
}
