package broker_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
)

func (x *transactor) addOffsets(name string) {
	x.t.Helper()
	wantCode(x.t, "add offsets", x.patiently(func() int16 {
		return ask[*kmsg.AddOffsetsToTxnResponse](x.socket, &kmsg.AddOffsetsToTxnRequest{
			TransactionalID: x.id, ProducerID: x.producer, ProducerEpoch: x.epoch, Group: name,
		}).ErrorCode
	}), nil)
}

// commitOffset commits for the group and the topic of one name.
func (x *transactor) commitOffset(version int16, name string, generation, partition int32, offset int64) int16 {
	x.t.Helper()
	return x.patiently(func() int16 {
		return ask[*kmsg.TxnOffsetCommitResponse](x.socket, &kmsg.TxnOffsetCommitRequest{
			Version: version, TransactionalID: x.id, ProducerID: x.producer, ProducerEpoch: x.epoch, Group: name, Generation: generation,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: name, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: partition, Offset: offset}}}},
		}).Topics[0].Partitions[0].ErrorCode
	})
}

// wantOffsets checks the first partitions, where "?" is an unstable offset.
func (g *groupTest) wantOffsets(s *socket, requireStable bool, want ...any) {
	g.Helper()
	var resp *kmsg.OffsetFetchResponse
	wantCode(g.T, "fetch", s.patiently(func() int16 {
		resp = ask[*kmsg.OffsetFetchResponse](s, &kmsg.OffsetFetchRequest{
			Version: 7, Group: g.name, RequireStable: requireStable,
			Topics: []kmsg.OffsetFetchRequestTopic{{Topic: g.name, Partitions: []int32{0, 1, 2, 3}[:len(want)]}},
		})
		return resp.ErrorCode
	}), nil)
	var got []any
	for _, p := range resp.Topics[0].Partitions {
		if p.ErrorCode == kerr.UnstableOffsetCommit.Code && p.Offset == -1 {
			got = append(got, "?")
			continue
		}
		wantCode(g.T, "fetch", p.ErrorCode, nil)
		got = append(got, p.Offset)
	}
	g.equal("offsets", got, want)
}

func (g *groupTest) offsetsInTransactions() {
	s := dial(g.T, g.bootstrap[0])
	x := s.transactor(g.name, time.Minute)
	wantCode(g.T, "a commit outside the transaction", x.commitOffset(3, g.name, -1, 0, 1), kerr.InvalidTxnState)
	committed := int64(-1)
	for version := range int16(4) {
		x.addOffsets(g.name)
		wantCode(g.T, "commit", x.commitOffset(version, g.name, -1, 0, int64(version)), nil)
		g.wantOffsets(s, false, committed, -1)
		g.wantOffsets(s, true, "?", -1)
		if x.finish(version%2 == 0); version%2 == 0 {
			committed = int64(version)
		}
		g.wantOffsets(s, true, committed, -1)
	}
	wantCode(g.T, "a commit after the end", x.commitOffset(3, g.name, -1, 0, 9), kerr.InvalidTxnState)

	x.addOffsets(g.name)
	wantCode(g.T, "a commit of no member", x.commitOffset(3, g.name, 1, 0, 9), kerr.IllegalGeneration)
	wantCode(g.T, "commit", x.commitOffset(3, g.name, -1, 0, 9), nil)
	s.transactor(g.name, time.Minute)
	wantCode(g.T, "a commit of a fenced producer", x.commitOffset(3, g.name, -1, 0, 10), kerr.InvalidProducerEpoch)
	g.wantOffsets(s, true, committed)
}

// transactSession has each of three clients in turn take what is unread, and the second abort.
func (g *groupTest) transactSession() {
	producer := g.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for round, want := range []string{"[0]", "[1]", "[1 2]"} {
		g.check(producer.ProduceSync(g.ctx, &kgo.Record{Topic: g.name, Value: fmt.Append(nil, round)}).FirstErr())
		session, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(g.bootstrap...), kgo.TransactionalID(g.name),
			kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(g.name), kgo.FetchMaxWait(50*time.Millisecond), kgo.HeartbeatInterval(50*time.Millisecond))
		g.check(err)
		g.Cleanup(session.Close)
		var got []string
		for len(got) == 0 || got[len(got)-1] != fmt.Sprint(round) {
			fetches := session.PollFetches(g.ctx)
			g.check(fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
		}
		g.equal("records", got, want)
		g.check(session.Begin())
		committed, err := session.End(g.ctx, round != 1)
		g.check(err)
		g.equal("committed", committed, round != 1)
		session.Close()
	}
}

func (g *groupTest) described(client *kgo.Client) kadm.DescribedGroup {
	g.Helper()
	described, err := kadm.NewClient(client).DescribeGroups(g.ctx, g.name)
	g.check(err)
	return described[g.name]
}

// staticMember returns once the consumer is in a stable generation.
func (g *groupTest) staticMember(instance string) *kgo.Client {
	client := g.consumer(kgo.InstanceID(instance), kgo.Balancers(kgo.RangeBalancer()))
	eventually(g.T, instance+" to have its place", func() bool {
		id, _ := client.GroupMetadata()
		if id == "" {
			return false
		}
		d := g.described(client) // An older client would keep asking a coordinator that has died.
		for _, m := range d.Members {
			if m.MemberID == id && *m.InstanceID == instance {
				return d.State == "Stable"
			}
		}
		return false
	})
	return client
}

func (g *groupTest) staticMembers() {
	leader, follower := g.staticMember("leader"), g.staticMember("follower")
	_, before := follower.GroupMetadata()
	leader.Close()
	follower.Close()
	for _, instance := range []string{"leader", "follower"} {
		follower = g.staticMember(instance)
		_, generation := follower.GroupMetadata()
		g.equal("the generation after the restart of the "+instance, generation, before)
	}

	id, _ := follower.GroupMetadata()
	follower.Close()
	g.staticMember("follower").Close()
	observer := g.client()
	beat, err := (&kmsg.HeartbeatRequest{Group: g.name, MemberID: id, InstanceID: new("follower"), Generation: before}).RequestWith(g.ctx, observer)
	g.check(err)
	wantCode(g.T, "the heartbeat of one that was replaced", beat.ErrorCode, kerr.FencedInstanceID)

	left, err := g.admin.LeaveGroup(g.ctx, kadm.LeaveGroup(g.name).InstanceIDs("follower", "stranger"))
	g.check(err)
	g.equal("leavers", []any{left["follower"].Err, left["stranger"].Err}, []any{nil, kerr.UnknownMemberID})
	eventually(g.T, "the leader to have every partition", func() bool {
		d := g.described(observer)
		return len(d.Members) == 1 && len(d.AssignedPartitions()[g.name]) == groupPartitions
	})
}

func (g *groupTest) deletion() {
	s := dial(g.T, g.bootstrap[0])
	refusals := func() []any {
		offsets, err := g.admin.DeleteOffsets(g.ctx, g.name, kadm.TopicsSet{g.name: {1: {}}})
		if err == nil {
			err = offsets[g.name][1]
		}
		_, whole := g.admin.DeleteGroup(g.ctx, g.name)
		return []any{err, whole}
	}
	g.equal("with no group", refusals(), []any{kerr.GroupIDNotFound, kerr.GroupIDNotFound})
	g.simpleCommit()
	consumer := g.consumer()
	eventually(g.T, "a member", func() bool { return g.described(consumer).State == "Stable" })
	g.equal("with a member", refusals(), []any{kerr.GroupSubscribedToTopic, kerr.NonEmptyGroup})
	g.wantOffsets(s, true, -1, 7)
	consumer.Close()
	g.equal("with none", refusals(), []any{nil, nil})
	g.wantOffsets(s, true, -1, -1)
	g.equal("state", g.described(g.client()).State, "Dead")
}

// TestGroupLoadsFromACompactedLog has the cleaner work on each kind of record, before a restart.
func TestGroupLoadsFromACompactedLog(t *testing.T) {
	t.Parallel()
	deployment := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1, CleanEvery: 20 * time.Millisecond})
	g, s := newGroupTest(t, deployment.Bootstrap(), "compacted"), dial(t, deployment.Bootstrap()[0])
	store, err := metadata.Open(deployment.Topology, slog.New(slog.DiscardHandler))
	g.check(err)
	defer store.Close()
	g.check(store.Refresh(g.ctx))
	g.check(store.AlterTopic(g.ctx, stream.OffsetsTopic, false, func(_ *decide.Topic, configs map[string]string) error {
		configs["min.compaction.lag.ms"], configs["segment.ms"], configs["min.cleanable.dirty.ratio"] = "0", "1", "0"
		return nil
	}))

	x := s.transactor(g.name, time.Minute)
	for offset := range int64(6) {
		x.addOffsets(g.name)
		for partition := range int32(3) {
			wantCode(t, "commit", x.commitOffset(3, g.name, -1, partition, offset), nil)
		}
		if offset == 4 {
			g.simpleCommit()
		}
		x.finish(offset < 5)
	}
	_, err = g.admin.DeleteOffsets(g.ctx, g.name, kadm.TopicsSet{g.name: {2: {}}})
	g.check(err)
	x.addOffsets(g.name)

	fetch := fetchRequest(stream.OffsetsTopic, 0)
	from := &fetch.Topics[0].Partitions[0]
	from.Partition = stream.PartitionFor(g.name, store.View().Topic(stream.OffsetsTopic).Partitions())
	eventually(t, "one record to be left of each key", func() bool {
		records, end := int32(0), int64(1)
		for from.FetchOffset = 0; from.FetchOffset < end; {
			p := s.fetch(fetch)[0]
			wantCode(t, "fetch", p.ErrorCode, nil)
			h, err := batch.Check(p.RecordBatches)
			g.check(err)
			if end, from.FetchOffset = p.HighWatermark, int64(h.End()); !h.EndsTransaction() {
				records += h.Records
			}
		}
		return records == 3
	})
	wantCode(t, "commit", x.commitOffset(3, g.name, -1, 3, 8), nil)

	deployment.Stop("east-broker-1")
	deployment.Run("east-broker-1")
	deployment.AwaitHealth()
	x.socket = s.another()
	g.wantOffsets(x.socket, true, 4, 7, -1, "?")
	x.finish(true)
	g.wantOffsets(x.socket, true, 4, 7, -1, 8)
}
