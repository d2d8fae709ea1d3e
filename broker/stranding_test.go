package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// These tests hold invariant 8 on real servers.

// unshipping returns a group whose one topic has "first" in both regions, and whose workers are stopped.
func unshipping(t *testing.T, standbyTimeout time.Duration, configs ...string) (g *testgroup.Group, east *socket, topic string) {
	t.Parallel()
	g = testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: standbyTimeout})
	east = dial(t, g.Bootstrap()[0])
	topic = east.topic(1, append([]string{"holdfast.protection=async"}, configs...)...)
	east.wantWritten(sequenced(topic, 1, 0, 0, "first"), 0)
	eventually(t, "the standby to confirm", func() bool { return behind(t, g).Confirmed == 1 })
	g.AwaitHealth()
	g.Stop(westMirrors...)
	return g, east, topic
}

// written measures the one partition of east that has records.
func written(t *testing.T, g *testgroup.Group) measure.Partition {
	for _, p := range measure.Cluster(t.Context(), nil, []string{g.Topology.Brokers()[0].HTTP}) {
		if p.End > 0 {
			return p
		}
	}
	return measure.Partition{Standbys: make([]measure.Standby, 1)}
}

func behind(t *testing.T, g *testgroup.Group) measure.Standby { return written(t, g).Standbys[0] }

func TestAsyncProducersAreSlowedAtTheBound(t *testing.T) {
	g, east, topic := unshipping(t, time.Hour, "holdfast.max.stranded=3")
	east.wantWritten(produceRequest(topic, batchOf("a", "b")), 1)
	east.wantRefused("a batch across the bound", briefly(produceRequest(topic, batchOf("x", "y"))), kerr.RequestTimedOut)
	east.wantWritten(produceRequest(topic, batchOf("c")), 3)
	large := produceRequest(topic, batchOf("d", "e", "f", "g"))
	east.send(large)
	eventually(t, "the producer to be slowed", func() bool { return behind(t, g).Slowing })
	if lag := behind(t, g); lag.Exposed != 3 || lag.Bytes == 0 || lag.Age == 0 || lag.Linked {
		t.Fatalf("the standby is measured as %+v", lag)
	}

	g.Run(westMirrors...)
	wantCode(t, "a batch that is larger than the bound", receive[*kmsg.ProduceResponse](east, large).Topics[0].Partitions[0].ErrorCode, nil)
	east.wantLog(topic, "first a b c d e f g")
}

func TestAsyncProducersAreSlowedByTheAgeOfWhatIsUnshipped(t *testing.T) {
	g, east, topic := unshipping(t, time.Hour, "holdfast.max.lag.ms=50")
	east.wantWritten(produceRequest(topic, batchOf("a")), 1)
	eventually(t, "it to age", func() bool { return behind(t, g).Age > 50*time.Millisecond })
	east.wantRefused("a batch behind an old one", briefly(produceRequest(topic, batchOf("x"))), kerr.RequestTimedOut)
	g.Run(westMirrors...)
	east.wantWritten(produceRequest(topic, batchOf("b")), 2)
}

func TestASilentAsyncStandbyIsDroppedOnceItHoldsProducersUp(t *testing.T) {
	g, east, topic := unshipping(t, time.Second, "holdfast.max.stranded=2")
	east.wantWritten(produceRequest(topic, batchOf("a", "b")), 1)
	eventually(t, "the timeout to pass", func() bool { return behind(t, g).Age > 1500*time.Millisecond })
	g.Await("protection within the bound", func(s failover.Status) bool { return s.Protected })
	for offset := range int64(5) { // Each needs another reservation.
		east.wantWritten(produceRequest(topic, batchOf("c", "d")), 3+2*offset)
	}
	g.Await("the drop", func(s failover.Status) bool { return s.Term > 0 && !s.Protected })
	g.Run(westMirrors...)
	g.AwaitHealth()
}

func TestAPromotionThatMayStrandRecordsLeavesAGap(t *testing.T) {
	const resumed = 1 + 100
	g, east, topic := unshipping(t, time.Hour, "holdfast.max.stranded=100")
	east.wantWritten(sequenced(topic, 1, 0, 1, "stranded", "too"), 1)
	epoch := east.metadata(12, topic).Topics[0].Partitions[0].LeaderEpoch
	g.Stop("east-broker-1")
	west := served(t, g, 1, topic)

	for _, position := range []int64{1, 3, resumed - 1} {
		p := west.fetch(fetchRequest(topic, position))[0]
		if h, err := batch.Check(p.RecordBatches); err != nil || h.Base != resumed-1 || h.End() != resumed || h.Size != len(p.RecordBatches) {
			t.Fatalf("a fetch from %d with no record after the gap gives %+v, %v", position, h, err)
		}
	}
	west.wantWritten(sequenced(topic, 1, 0, 3, "next"), resumed)
	west.wantRefused("a second gap in sequence", sequenced(topic, 1, 0, 9, "x"), kerr.OutOfOrderSequenceNumber)
	for position, want := range map[int64]string{0: "first", 1: "next", 3: "next", resumed: "next"} {
		got := west.fetch(fetchRequest(topic, position))[0].RecordBatches
		if h, _ := batch.Check(got); values(t, got) != want || h.Size != len(got) {
			t.Errorf("a fetch from %d gives %q in %d bytes, want the one batch of %q", position, values(t, got), len(got), want)
		}
	}
	end := ask[*kmsg.OffsetForLeaderEpochResponse](west, &kmsg.OffsetForLeaderEpochRequest{
		Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: epoch}},
		}},
	}).Topics[0].Partitions[0]
	if end.EndOffset != resumed {
		t.Errorf("clients are told that the old epoch ends at %d", end.EndOffset)
	}

	// The gap comes back with the log, and the next promotion adds its own.
	g.Run(append(westMirrors, "east-broker-1")...)
	g.AwaitHealth()
	eventually(t, "east to have it all", func() bool { return written(t, g).Committed == resumed+1 })
	g.Wipe("west-broker-1")
	east = served(t, g, 0, topic)
	east.wantLog(topic, "first next")
	if got := east.produce(produceRequest(topic, batchOf("last"))); got.BaseOffset < resumed+1+100 {
		t.Errorf("the next term resumes at %d", got.BaseOffset)
	}
}

func TestATopicThatIsNotMirroredIsEmptyAboveAGapAfterEachPromotion(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: time.Hour})
	east := dial(t, g.Bootstrap()[0])
	topic := east.topic(1, "holdfast.protection=none", "holdfast.max.stranded=2")
	g.AwaitHealth()
	g.Stop(westMirrors...)
	var last int64
	for ; last < 10; last++ {
		east.wantWritten(produceRequest(topic, batchOf(strings.Repeat("old", 30_000))), last) // too much to set aside at once
	}
	g.Run(westMirrors...)

	for _, to := range []int{1, 0} {
		from := g.Topology.Brokers()[1-to].Name
		g.Stop(from)
		s := served(t, g, to, topic)
		start := s.listOffset(7, topic, 0, -2).Offset
		if end := s.listOffset(7, topic, 0, -1).Offset; start != end || start < last {
			t.Fatalf("it runs from %d to %d, and offsets below %d have been used", start, end, last)
		}
		s.wantWritten(produceRequest(topic, batchOf("new")), start)
		s.wantLog(topic, "new")
		last = start + 1
		g.Run(from)
		g.AwaitHealth()
	}
}
