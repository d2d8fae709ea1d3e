package broker_test

import (
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

// trimRequest trims partition 0 to the first offset, partition 1 to the second, and so on.
func trimRequest(topic string, offsets ...int64) *kmsg.DeleteRecordsRequest {
	req := &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: patienceMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic}}}
	for i, offset := range offsets {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: int32(i), Offset: offset})
	}
	return req
}

// wantTrimmed takes each partition's low watermark, and the error of those that have -1.
func (s *socket) wantTrimmed(req *kmsg.DeleteRecordsRequest, refusal *kerr.Error, starts ...int64) {
	s.t.Helper()
	var got []int64
	for _, p := range ask[*kmsg.DeleteRecordsResponse](s, req).Topics[0].Partitions {
		if got = append(got, p.LowWatermark); p.LowWatermark < 0 {
			wantCode(s.t, "DeleteRecords", p.ErrorCode, refusal)
		} else {
			wantCode(s.t, "DeleteRecords", p.ErrorCode, nil)
		}
	}
	if !slices.Equal(got, starts) {
		s.t.Fatalf("the low watermarks are %v, want %v", got, starts)
	}
}

func TestDeleteRecords(t *testing.T) {
	onOneBroker(t, map[string]func(*testing.T, *socket){
		"versions": trimInEveryVersion, "refusals": trimRefusals, "compacted": trimACompactedTopic, "pipelined": trimPipelined,
	})
}

func trimInEveryVersion(t *testing.T, s *socket) {
	topic := s.topic(2)
	s.wantWritten(produceRequest(topic, batchOf("a", "b", "c", "d"), batchOf("e")), 0)
	for version := range int16(3) {
		req := trimRequest(topic, int64(version)+1, -1)
		req.Version = version
		s.wantTrimmed(req, nil, int64(version)+1, 1)
	}
	s.wantTrimmed(trimRequest(topic, 1, 0), nil, 3, 1)
	wantCode(t, "a fetch below the start", s.fetch(fetchRequest(topic, 2))[0].ErrorCode, kerr.OffsetOutOfRange)
	if got := s.listOffset(7, topic, 0, 0).Offset; got != 3 {
		t.Errorf("a search by time finds offset %d", got)
	}
}

func trimRefusals(_ *testing.T, s *socket) {
	topic := s.topic(3)
	s.wantWritten(produceRequest(topic, batchOf("a"), batchOf("b"), batchOf("c")), 0)
	s.wantTrimmed(trimRequest(topic, 2, -2, 1), kerr.OffsetOutOfRange, -1, -1, 1)
	s.wantTrimmed(trimRequest(topic, 0, 0, 0, 0), kerr.UnknownTopicOrPartition, 0, 0, 1, -1)
	s.wantTrimmed(trimRequest("absent", 0), kerr.UnknownTopicOrPartition, -1)
	s.wantTrimmed(trimRequest(stream.OffsetsTopic, 0), kerr.InvalidTopicException, -1)
	s.wantLog(topic, "a")
}

func trimACompactedTopic(t *testing.T, s *socket) {
	topic := s.topic(1, "cleanup.policy=compact")
	s.wantWritten(produceRequest(topic, keyedBatch("a=1")), 0)
	s.wantTrimmed(trimRequest(topic, 1), kerr.PolicyViolation, -1)
	wantCode(t, "alter", s.alter(alterRequest(topic, "cleanup.policy=compact,delete")).ErrorCode, nil)
	s.wantTrimmed(trimRequest(topic, 1), nil, 1)
}

func trimPipelined(t *testing.T, s *socket) {
	topic := s.topic(1)
	before, trim, after := produceRequest(topic, batchOf("before")), trimRequest(topic, -1), produceRequest(topic, batchOf("after"))
	s.send(before, trim, after)
	receive[*kmsg.ProduceResponse](s, before)
	if got := receive[*kmsg.DeleteRecordsResponse](s, trim).Topics[0].Partitions[0]; got.LowWatermark != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestDeleteRecordsWaitsForAStandbyThatIsInSync(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: time.Hour})
	east := dial(t, g.Bootstrap()[0])
	topic := east.topic(2)
	for _, p := range ask[*kmsg.ProduceResponse](east, produceRequest(topic, batchOf("a"), batchOf("b"))).Topics[0].Partitions {
		wantCode(t, "produce", p.ErrorCode, nil)
	}
	dial(t, g.Bootstrap()[1]).wantTrimmed(trimRequest(topic, 1), kerr.NotLeaderForPartition, -1)
	g.Stop(westMirrors...)
	hurried := trimRequest(topic, 1, 1)
	hurried.TimeoutMillis = 200
	east.wantTrimmed(hurried, kerr.RequestTimedOut, -1, -1)
	if got := east.listOffset(7, topic, 1, -2).Offset; got != 1 {
		t.Errorf("the second partition starts at %d: it has waited for the first", got)
	}
	g.Run(westMirrors...)
	east.wantTrimmed(trimRequest(topic, 1, 1), nil, 1, 1)
}

func TestAStartSurvivesElectionsAndAPromotion(t *testing.T) {
	g := startCleaning(t, testgroup.Options{Regions: 2, Brokers: 3})
	c := newCleaned(t, g, "trimmed", keepForever)
	for range 10 { // The start will be inside a batch.
		c.write(batchOf(numbered("", 400)...))
	}
	standbyLeader := func() (regions.Broker, measure.Partition) {
		for _, b := range g.Topology.Brokers()[3:] {
			if p, leads := measure.Cluster(t.Context(), nil, []string{b.HTTP})[c.id]; leads {
				return b, p
			}
		}
		return regions.Broker{}, measure.Partition{}
	}
	moved, _ := standbyLeader()
	g.Stop(moved.Name)
	leader, s := c.leader()
	s.wantTrimmed(trimRequest(c.topic, 1000), nil, 1000)
	if _, p := standbyLeader(); p.Start != 1000 || p.End != 4000 {
		t.Fatalf("the standby holds offsets %d to %d", p.Start, p.End)
	}
	g.Run(moved.Name)
	g.AwaitHealth()

	g.Stop(leader.Name)
	c.wantStart(1000)
	g.Await("protection", func(s failover.Status) bool { return s.Protected })
	g.Stop("east-broker-1", "east-broker-2", "east-broker-3")
	c.wantStart(1000)
}

// DeleteRecords does not wait for such a standby, so a promotion would bring the records back.
func TestAStandbyIsNotAdmittedBeforeItHasTakenATrim(t *testing.T) {
	g, east, topic := twoRegions(t, time.Second)
	id := east.topicID(topic)
	g.Stop(westMirrors...)
	east.wantWritten(produceRequest(topic, batchOf("alone")), 1)
	east.wantTrimmed(trimRequest(topic, 1), nil, 1)

	var withheld atomic.Bool
	tap(t, g, func(worker, standby *net.TCPConn) {
		go passAll(worker, standby)
		for f := range frames(worker) {
			if link.Kind(f[4]) == link.Marks && stream.TopicID(f[5:]) == id {
				withheld.Store(true)
			} else {
				pass(standby, f)
			}
		}
	})
	eventually(t, "the standby to have all but the trim", func() bool {
		return withheld.Load() && measure.Cluster(t.Context(), nil, []string{g.Topology.Brokers()[1].HTTP})[stream.Partition{Topic: id}].End == 2
	})
	until := time.Now().Add(300 * time.Millisecond) // An admission takes one write to etcd.
	if g.Await("its admission, if any", func(s failover.Status) bool { return s.Protected || time.Now().After(until) }).Protected {
		t.Fatal("the standby is in sync, and still has the deleted record")
	}
}
