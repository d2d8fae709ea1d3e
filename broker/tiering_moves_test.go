package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

// wantSame has verify compare every standby with the active cluster.
func (c *tiered) wantSame() {
	c.t.Helper()
	verifier, err := mirror.NewVerifier(c.Topology)
	check(c.t, err)
	defer verifier.Close()
	found, err := verifier.Verify(c.t.Context(), mirror.VerifyOptions{Topics: []string{c.topic}, Wait: patience})
	check(c.t, err)
	for _, p := range found.Partitions {
		if p.Verdict != mirror.Same {
			c.t.Fatalf("verify finds %+v", p)
		}
	}
	if found.Bytes == 0 {
		c.t.Fatalf("verify read nothing: %+v", found)
	}
}

// awaitOffloadedTo waits until the leader's files begin at an offset, or above it.
func (c *tiered) awaitOffloadedTo(offset int64) {
	c.t.Helper()
	_, s := c.leader()
	eventually(c.t, "the leader to offload", func() bool { return s.listOffset(11, c.topic, 0, -4).Offset >= offset })
}

// Both regions end up with a replica that was sent none of the offloaded records, and each leads in turn.
func TestAMovedReplicaKnowsTheProducersAndTransactionsOfOffloadedRecords(t *testing.T) {
	g := startCleaning(t, testgroup.Options{Regions: 2, Brokers: 2, Mirrors: 1, Tiered: true, StandbyTimeout: time.Hour, Adjust: func(t *regions.Topology) {
		t.Policy.Topics.ReplicationFactor, t.Policy.Topics.MinInSyncReplicas = 1, 1
	}})
	c := newTiered(t, g, "moved")
	first, s := c.leader()
	long := func(text string) string { return text + strings.Repeat(".", 400) }
	s.wantWritten(sequenced(c.topic, 7, 0, 0, "once"), 0)
	want := []string{"once"}
	ctx, client := s.franz(kgo.TransactionalID("mover"), kgo.DefaultProduceTopic(c.topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	begin := func(values ...string) {
		check(t, client.BeginTransaction())
		for _, v := range values {
			check(t, client.ProduceSync(ctx, kgo.StringRecord(long(v))).FirstErr())
		}
	}
	begin("a", "b", "c")
	check(t, client.EndTransaction(ctx, kgo.TryAbort))
	begin("d", "e", "f")
	check(t, client.EndTransaction(ctx, kgo.TryCommit))
	want = append(want, long("d"), long("e"), long("f"))
	begin("g", "h", "i") // This one is open during the moves.
	c.awaitOffloadedTo(6)

	west := g.Topology.Regions[1].Brokers
	holder := slices.IndexFunc(west, func(b regions.Broker) bool { return len(c.segments(b)) > 0 })
	eventually(t, "west to offload", func() bool { return len(c.glob(west[holder].DataDir, "log", c.id.String(), "origin")) == 1 })
	other := 3 - first.ID
	wantCode(t, "move", s.reassign(c.topic, other), nil)
	s.awaitReplicas(c.topic, other)
	_, err := c.operator().Rebalance(t.Context(), "test", failover.Rebalance{Drain: []int32{west[holder].ID}})
	check(t, err)
	for _, b := range []regions.Broker{first, west[holder]} {
		eventually(t, b.Name+" to delete its replica", func() bool { return len(c.glob(b.DataDir, "log", c.id.String())) == 0 })
	}
	check(t, client.EndTransaction(ctx, kgo.TryAbort))

	wantAll := func() {
		b, s := c.leader()
		s.wantWritten(sequenced(c.topic, 7, 0, 0, "once"), 0)
		s.wantRefused("a gap", sequenced(c.topic, 7, 0, 2, "x"), kerr.OutOfOrderSequenceNumber)
		wantCommitted(t, b.Address, c.topic, 0, strings.Join(want, " "))
	}
	wantAll()
	c.fill(4)
	want = append(want, c.values...)
	c.awaitOffloadedTo(13)
	wantAll()
	g.AwaitHealth()
	c.wantSame()

	g.Stop("east-broker-1", "east-broker-2")
	g.Await("the promotion", func(s failover.Status) bool { return s.Serving && s.Active == "west" })
	wantAll()
}

// South joins a log whose start, a batch that the start divides and a promotion's gap are all in the store.
func TestAThirdRegionJoinsATieredTopicAndOutlivesTheOthers(t *testing.T) {
	g := startCleaning(t, testgroup.Options{Regions: 3, Brokers: 1, Mirrors: 1, Tiered: true, StandbyTimeout: time.Hour})
	operator, south := (&cleaned{Group: g, t: t}).operator(), g.Topology.Regions[2].Brokers[0]
	change := func(action string) {
		t.Helper()
		_, err := operator.ChangeStandby(t.Context(), "test", failover.StandbyChange{Action: action, Region: "south"})
		check(t, err)
	}
	change(failover.RemoveStandby)
	c := newTiered(t, g, "joined", "holdfast.protection=async", "holdfast.max.stranded=100")
	var want []string
	fill := func(n int) {
		t.Helper()
		c.fill(n)
		want = append(want, c.values[len(c.values)-n:]...)
		_, s := c.leader()
		c.awaitOffloadedTo(s.listOffset(11, c.topic, 0, -1).Offset - 2)
	}
	lose := func(region, next string) {
		t.Helper()
		eventually(t, next+" to have it all", func() bool { return c.confirmedBy(next) })
		g.Stop(region + "-broker-1")
		g.Await(fmt.Sprint("the promotion of ", next), func(s failover.Status) bool { return s.Serving && s.Active == next })
	}
	c.write(batchOf("deleted", "first"))
	want = append(want, "first")
	fill(5)
	_, s := c.leader()
	s.wantTrimmed(trimRequest(c.topic, 1), nil, 1)
	lose("east", "west")
	fill(6)

	// The second time, it finds its objects again.
	for i := range 2 {
		change(failover.AddStandby)
		eventually(t, "south to offload it all", func() bool { return c.confirmedBy("south") && len(c.segments(south)) <= 2 })
		if i == 0 {
			change(failover.RemoveStandby)
			eventually(t, "south to delete its log", func() bool { return len(c.glob(south.DataDir, "log", c.id.String())) == 0 })
			fill(3)
		}
	}
	g.Await("south's admission", func(s failover.Status) bool {
		return slices.ContainsFunc(s.Regions, func(r failover.RegionStatus) bool { return r.Name == "south" && r.Leaderless+r.OutOfSync == 0 })
	})
	lose("west", "south")
	fill(5)
	c.wantStart(1)
	wantCommitted(t, south.Address, c.topic, 0, strings.Join(want, " "))

	// The others get what they missed from south's store, with its gap.
	g.Run("east-broker-1", "west-broker-1")
	g.AwaitHealth()
	c.awaitOffloaded()
	c.wantSame()
}

// confirmedBy reports whether a standby has committed all of the log.
func (c *tiered) confirmedBy(region string) bool {
	b, _ := c.leader()
	p := measure.Cluster(c.t.Context(), nil, []string{b.HTTP})[c.id]
	return slices.ContainsFunc(p.Standbys, func(s measure.Standby) bool { return s.Region == region && s.Known && s.Confirmed == p.End })
}
