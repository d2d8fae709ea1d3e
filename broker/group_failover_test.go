package broker_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/mirror"
)

// eagerClient knows every broker, and follows a change of leader at once.
func eagerClient(t *testing.T, g *testgroup.Group, opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(g.Bootstrap()...), kgo.MetadataMinAge(20*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.FetchMaxWait(50*time.Millisecond))...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

func member(t *testing.T, g *testgroup.Group, group, topic string) *kgo.Client {
	return eagerClient(t, g, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit())
}

func numbered(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprint(prefix, i)
	}
	return all
}

// readAndCommit fails on any error of a fetch, such as the client's finding that the log was truncated.
func readAndCommit(t *testing.T, member *kgo.Client, want []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var got []string
	for len(got) < len(want) {
		fetches := member.PollFetches(ctx)
		check(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if !slices.Equal(got, want) {
		t.Fatalf("read %d records from %s on, want %d from %s on", len(got), got[0], len(want), want[0])
	}
	check(t, member.CommitUncommittedOffsets(ctx))
}

// kafkaLag is a group's lag as Kafka's tools reckon it, if both offsets can be had.
func kafkaLag(t *testing.T, admin *kadm.Client, group, topic string) (lag int64, known bool) {
	commits, _ := admin.FetchOffsets(t.Context(), group) // An error shows as a missing partition.
	ends, _ := admin.ListEndOffsets(t.Context(), topic)
	commit, committed := commits.Lookup(topic, 0)
	end, listed := ends.Lookup(topic, 0)
	return end.Offset - commit.At, committed && listed && commit.Err == nil && end.Err == nil
}

func awaitKafkaLag(t *testing.T, admin *kadm.Client, group, topic string, want int64) {
	t.Helper()
	eventually(t, fmt.Sprint(group, " to have a lag of ", want), func() bool {
		lag, known := kafkaLag(t, admin, group, topic)
		if known && lag < 0 {
			t.Fatalf("%s has a lag of %d", group, lag)
		}
		return known && lag == want
	})
}

// wantOwnLag checks the figure of holdfast lag, which may be unknown for a moment but never wrong.
func wantOwnLag(t *testing.T, g *testgroup.Group, group string, want int64) {
	t.Helper()
	client, err := failover.NewClient(g.Topology)
	check(t, err)
	defer client.Close()
	var lag failover.ConsumerLag
	eventually(t, "the lag to be known", func() bool {
		lag, err = client.Lag(t.Context(), group)
		return err == nil && lag.Groups[0].Records != nil
	})
	if got := *lag.Groups[0].Records; got != want {
		t.Fatalf("%s is %d records behind, want %d", group, got, want)
	}
}

// onStandby is how much of a topic's first partition west has committed.
func onStandby(t *testing.T, g *testgroup.Group, topic stream.TopicID) stream.Offset {
	return measure.Cluster(t.Context(), nil, []string{g.Topology.Brokers()[1].HTTP})[stream.Partition{Topic: topic}].Committed
}

func TestAGroupThatIsAheadOfTheStandbySkipsNothingAfterAFailover(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: time.Hour})
	east := dial(t, g.Bootstrap()[0])
	topic := east.topic(1, "holdfast.protection=async")
	id := east.topicID(topic)
	// Only the topic stalls. The commits reach the standby, or they would not be acknowledged.
	var stalled atomic.Bool
	tap(t, g, func(worker, standby *net.TCPConn) {
		go passAll(worker, standby)
		for f := range frames(worker) {
			if !stalled.Load() || !f.appendsTo(id) {
				pass(standby, f)
			}
		}
	})
	old, later := numbered("old-", 1000), numbered("new-", 500)
	east.wantWritten(produceRequest(topic, batchOf(old[:600]...)), 0)
	eventually(t, "the standby to have 600", func() bool { return onStandby(t, g, id) == 600 })
	stalled.Store(true)
	east.wantWritten(produceRequest(topic, batchOf(old[600:]...)), 600)

	// One group runs through the failover, and the other resumes from its commit.
	running, stopped := member(t, g, "running", topic), member(t, g, "stopped", topic)
	readAndCommit(t, running, old)
	readAndCommit(t, stopped, old)
	stopped.Close()
	admin := kadm.NewClient(eagerClient(t, g))
	wantLag := func(want int64) {
		t.Helper()
		for _, group := range []string{"running", "stopped"} {
			awaitKafkaLag(t, admin, group, topic, want)
			wantOwnLag(t, g, group, want)
		}
	}
	wantLag(0)
	if at := onStandby(t, g, id); at != 600 {
		t.Fatalf("the standby has %d records", at)
	}

	g.Stop("east-broker-1")
	wantLag(0)
	wantCode(t, "the new records", served(t, g, 1, topic).produce(produceRequest(topic, batchOf(later...))).ErrorCode, nil)
	wantLag(500)
	readAndCommit(t, running, later)
	readAndCommit(t, member(t, g, "stopped", topic), later)
	wantLag(0)

	g.Run("east-broker-1")
	check(t, mirror.WithSalvage(t.Context(), g.Topology, func(s mirror.Salvage) error {
		var ranges []mirror.StrandedRange
		eventually(t, "the stranded records' readers to be known", func() bool {
			ranges = s.Report(t.Context(), mirror.Selection{Topic: topic}).Ranges
			return len(ranges) > 0 && ranges[0].Readers != nil && ranges[0].Readers.Final
		})
		var readers []string
		for _, r := range ranges[0].Readers.Groups {
			readers = append(readers, fmt.Sprint(r.Group, " to ", r.Offset))
		}
		slices.Sort(readers)
		if r := ranges[0]; len(ranges) != 1 || r.From != 600 || r.To != 1000 || !slices.Equal(readers, []string{"running to 1000", "stopped to 1000"}) {
			t.Errorf("reported as stranded: %+v, read by %q", ranges, readers)
		}
		return nil
	}))
}

func TestAGroupOfAnIdleTopicHasNoLagOnTheStandby(t *testing.T) {
	for _, protection := range []string{"sync", "async"} {
		t.Run(protection, func(t *testing.T) {
			t.Parallel()
			g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: time.Hour})
			east := dial(t, g.Bootstrap()[0])
			topic, records := east.topic(1, "holdfast.protection="+protection), numbered("record-", 7)
			id, reader := east.topicID(topic), member(t, g, "idle", topic)
			g.AwaitHealth()
			for i, record := range records {
				east.wantWritten(produceRequest(topic, batchOf(record)), int64(i))
			}
			readAndCommit(t, reader, records)

			// Nothing follows that could push the last records or the commit out.
			idle := time.Now()
			eventually(t, "the standby to have all 7", func() bool { return onStandby(t, g, id) == 7 })
			if took := time.Since(idle); took > 2*time.Second {
				t.Errorf("the standby took %v to get the last record", took)
			}
			g.Wipe("east-broker-1")
			west := served(t, g, 1, topic)
			awaitKafkaLag(t, kadm.NewClient(reader), "idle", topic, 0)
			wantOwnLag(t, g, "idle", 0)
			west.wantLog(topic, strings.Join(records, " "))
		})
	}
}
