package recovery_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/tails"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/metadata/member"
)

// These tests hold invariant 13 on real servers.

// disaster is a group, and a producer that is never restarted.
type disaster struct {
	*testgroup.Group
	t        *testing.T
	ctx      context.Context
	client   *failover.Client
	producer *kgo.Client
	// acked has each topic's records, as partition/offset=value.
	acked map[string][]string
}

func newDisaster(t *testing.T, o testgroup.Options) *disaster {
	t.Parallel()
	d := &disaster{Group: testgroup.Start(t, o), t: t, acked: make(map[string][]string)}
	var cancel func()
	d.ctx, cancel = context.WithTimeout(t.Context(), 2*testgroup.Patience)
	t.Cleanup(cancel)
	var err error
	d.client, err = failover.NewClient(d.Topology)
	d.must(err)
	t.Cleanup(d.client.Close)
	d.producer = d.kafka(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	return d
}

func (d *disaster) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *disaster) kafka(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(d.Bootstrap()...), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RequestTimeoutOverhead(time.Second), kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))...)
	d.must(err)
	d.t.Cleanup(client.Close)
	return client
}

func (d *disaster) create(topic string, partitions int32, protection string) {
	d.t.Helper()
	_, err := kadm.NewClient(d.producer).CreateTopic(d.ctx, partitions, -1, map[string]*string{"holdfast.protection": &protection}, topic)
	d.must(err)
}

func (d *disaster) grow(topic string, partitions int) {
	d.t.Helper()
	grown, err := kadm.NewClient(d.producer).UpdatePartitions(d.ctx, partitions, topic)
	d.must(errors.Join(err, grown.Error()))
}

func describeRecord(r *kgo.Record) string {
	return fmt.Sprintf("%d/%d=%s", r.Partition, r.Offset, r.Value)
}

// write adds a record to each of a topic's first partitions, and returns the lowest offset.
func (d *disaster) write(topic string, partitions int32) int64 {
	d.t.Helper()
	var offsets []int64
	for p := range partitions {
		r, err := d.producer.ProduceSync(d.ctx, &kgo.Record{Topic: topic, Partition: p, Value: fmt.Append(nil, len(d.acked[topic]))}).First()
		d.must(err)
		d.acked[topic], offsets = append(d.acked[topic], describeRecord(r)), append(offsets, r.Offset)
	}
	return slices.Min(offsets)
}

// wantAll writes once more, above a floor, and then reads all that was acknowledged and nothing else.
func (d *disaster) wantAll(topic string, partitions int32, floor int64) {
	d.t.Helper()
	if offset := d.write(topic, partitions); offset < floor {
		d.t.Fatalf("%s goes on at offset %d, below %d", topic, offset, floor)
	}
	want := d.acked[topic]
	consumer := d.kafka(kgo.ConsumeTopics(topic))
	defer consumer.Close()
	var got []string
	for unread := func(last string) bool { return !slices.Contains(got, last) }; slices.ContainsFunc(want[len(want)-int(partitions):], unread); {
		consumer.PollFetches(d.ctx).EachRecord(func(r *kgo.Record) { got = append(got, describeRecord(r)) })
		d.must(d.ctx.Err())
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		d.t.Fatalf("%s holds %v, want %v", topic, got, want)
	}
}

func (d *disaster) eventually(what string, done func() bool) {
	d.t.Helper()
	for ; !done(); time.Sleep(25 * time.Millisecond) {
		if d.ctx.Err() != nil {
			d.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// awaitHoldings waits until so many brokers have their logs open.
func (d *disaster) awaitHoldings(brokers int) {
	d.t.Helper()
	d.eventually("brokers to answer", func() bool {
		open := 0
		for _, h := range metadata.AskHoldings(d.ctx, d.Topology) {
			if h.Disk != 0 {
				open++
			}
		}
		return open == brokers
	})
}

func (d *disaster) plan(to string) (plan failover.RecoveryPlan) {
	d.t.Helper()
	d.eventually("an etcd to write to", func() bool {
		var err error
		plan, err = d.client.PlanRecovery(d.ctx, failover.RecoveryRequest{To: to, Who: "test"})
		d.must(err)
		return plan.Etcd != "" || plan.Done
	})
	return plan
}

func (d *disaster) recoverTo(to string) failover.RecoveryPlan {
	d.t.Helper()
	plan, err := d.client.Recover(d.ctx, d.plan(to), func(string) {})
	d.must(err)
	return plan
}

func (d *disaster) wantRefusal(to string, words ...string) {
	d.t.Helper()
	_, err := d.client.PlanRecovery(d.ctx, failover.RecoveryRequest{To: to})
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			d.t.Fatalf("got %v, want a refusal that says %q", err, word)
		}
	}
}

func (d *disaster) resetWest() {
	d.t.Helper()
	d.must(member.Reset(d.ctx, member.Config{Topology: d.Topology, Name: "west-etcd"}))
}

func (d *disaster) firstMember() *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: d.Topology.EtcdEndpoints()[:1], Logger: zap.NewNop()})
	d.must(err)
	d.t.Cleanup(func() { client.Close() })
	return client
}

var eastButEtcd = []string{"east-controller", "witness-controller", "east-mirror-1", "east-mirror-2", "east-broker-1"}

func TestRecoveryFromTheLossOfAllOfEtcd(t *testing.T) {
	d := newDisaster(t, testgroup.Options{Regions: 2, Brokers: 1})
	topics := []string{"sync", "async", "none"}
	for _, topic := range topics {
		d.create(topic, 1, topic)
		d.write(topic, 1)
	}
	d.AwaitHealth()
	d.wantRefusal("west", "switchover", "east active in term 1")

	d.Wipe("etcd", "east-controller")
	d.Run("etcd", "east-controller")
	d.AwaitLog("no new one is founded")
	d.write("sync", 1)

	// A run that is cut short leaves the brokers stopped, and a stale plan cannot follow it.
	first := d.plan("east")
	cut, cancel := context.WithCancel(d.ctx)
	defer cancel()
	_, err := d.client.Recover(cut, first, func(step string) {
		if strings.HasPrefix(step, "wrote") {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the first run gave %v", err)
	}
	if _, err := d.client.Recover(d.ctx, first, func(string) {}); !errors.Is(err, metadata.ErrOvertaken) {
		t.Fatalf("a second run of the same plan gave %v", err)
	}
	term := d.recoverTo("east").Term
	for _, topic := range topics {
		d.wantAll(topic, 1, int64(decide.UnknownGap))
	}
	if s := d.AwaitHealth(); s.Active != "east" || s.Term != term || term <= 100 || !d.plan("east").Done {
		t.Fatalf("after a recovery to term %d: %+v", term, s)
	}

	// The next must rise again, in terms and in offsets.
	used := d.write("none", 1)
	d.Wipe("etcd", "east-broker-1")
	d.Run("etcd")
	if next := d.recoverTo("west"); next.Term < term+100 || !slices.Equal(next.Emptied, []string{"none"}) {
		t.Fatalf("after term %d came %+v", term, next)
	}
	d.wantAll("sync", 1, 2*int64(decide.UnknownGap))
	delete(d.acked, "none")
	d.wantAll("none", 1, used+int64(decide.UnknownGap))
	for _, h := range metadata.AskHoldings(d.ctx, d.Topology) {
		if history := fmt.Sprintf("%s", h.Backup.Others); strings.Count(history, `"action":"recover"`) != 2 {
			t.Errorf("the history does not have both recoveries: %s", history)
		}
	}
}

func TestRecoveryTrustsTheLogsAndNotTheLoneMember(t *testing.T) {
	d := newDisaster(t, testgroup.Options{Regions: 2, Brokers: 3, EtcdAtEachSite: true})
	d.create("early", 3, "sync") // Each broker is the first choice for one partition.
	d.write("early", 3)
	d.AwaitHealth()
	// The member will list this broker in every ISR, and neither will know of the later topic.
	d.Stop("west-etcd", "west-broker-1")
	d.create("late", 3, "sync")
	d.write("early", 3)
	d.write("late", 3)
	d.Await("protection", func(s failover.Status) bool { return s.Protected })
	d.Wipe("east-etcd", "witness-etcd", "east-broker-2", "east-broker-3")
	d.Wipe(eastButEtcd...)

	d.Stop("west-broker-2", "west-broker-3")
	d.Run("west-etcd", "west-broker-1")
	d.awaitHoldings(1)
	d.resetWest()
	d.wantRefusal("west", "__consumer_offsets/0", "start west-broker-2, west-broker-3")
	// An empty disk is no witness to what was committed.
	d.Wipe("west-broker-2")
	d.Run("west-broker-2")
	d.awaitHoldings(2)
	d.wantRefusal("west", "__consumer_offsets/0", "start west-broker-3")
	d.Run("west-broker-3")
	d.awaitHoldings(3)
	if plan := d.recoverTo("west"); plan.Source != "west-broker-3" {
		t.Errorf("the metadata came from %s", plan.Source)
	}
	for _, topic := range []string{"early", "late"} {
		d.wantAll(topic, 3, int64(decide.UnknownGap))
	}

	// One controller alone holds elections, and the others have been sent all that the leader had.
	d.Await("full ISRs", func(s failover.Status) bool { return len(s.Regions) > 1 && s.Regions[1].UnderReplicated == 0 })
	d.Stop("west-broker-3")
	d.wantAll("late", 3, int64(decide.UnknownGap))
}

func TestOldMembersThatReturnWithAQuorumAreIgnored(t *testing.T) {
	d := newDisaster(t, testgroup.Options{Regions: 2, Brokers: 1, EtcdAtEachSite: true, StandbyTimeout: time.Hour})
	d.create("orders", 1, "async")
	d.write("orders", 1)
	d.eventually("west to have the record", func() bool { return len(metadata.AskHoldings(d.ctx, d.Topology)[11].Logs) > 0 })
	d.Stop("west-controller", "witness-controller", "west-broker-1")
	d.create("unheard", 1, "none")
	d.write("unheard", 1)
	d.grow("orders", 2)
	d.eventually("the producer to learn of the partition", func() bool {
		d.producer.ForceMetadataRefresh()
		leader, _, _ := d.producer.PartitionLeader("orders", 1)
		return leader > 0
	})
	d.write("orders", 2)
	d.acked["orders"] = d.acked["orders"][:1]
	d.Stop("east-etcd", "witness-etcd")
	d.Stop(eastButEtcd...)
	d.Run("west-controller", "west-broker-1")
	d.awaitHoldings(1)
	d.resetWest()
	term := d.recoverTo("west").Term

	d.Run("east-etcd", "witness-etcd")
	old := d.firstMember()
	oldRevision := func() int64 {
		response, err := old.Get(d.ctx, "/holdfast/test/reign")
		if d.must(err); len(response.Kvs) != 1 {
			t.Fatal("the old members have lost their data")
		}
		return response.Header.Revision
	}
	before := oldRevision()

	// Even with only the old members to ask, a broker that has met the recovery does not go back.
	d.Stop("west-etcd", "west-broker-1")
	waits := d.Logged("waiting for etcd")
	d.Run("west-broker-1")
	d.eventually("the broker to refuse them", func() bool { return d.Logged("waiting for etcd") > waits })
	d.Run("west-etcd")
	d.wantAll("orders", 1, int64(decide.UnknownGap))

	// West never heard of the second partition, so this is another.
	d.grow("orders", 2)
	d.Run(eastButEtcd...)
	d.Await("east to be the standby", func(s failover.Status) bool { return s.Protected && s.Active == "west" && s.Term == term })
	if after := oldRevision(); after != before {
		t.Errorf("the old members took %d writes", after-before)
	}
	d.AwaitLog("topic=orders.salvaged partition=0 records=1")
	var listing tails.Listing
	d.must(serve.Ask(d.ctx, nil, d.Topology.Brokers()[0].HTTP, tails.ListPath, nil, &listing))
	for topic, index := range map[string]int32{"unheard": 0, "orders": 1} {
		if !slices.ContainsFunc(listing.Tails, func(t stream.Tail) bool {
			return t.Topic == topic && t.Index == index && t.Records() == 1 && decide.FateOf(decide.View{}, nil, t) == decide.TailOrphaned
		}) {
			t.Errorf("east has not kept %s/%d, which west never heard of: %+v", topic, index, listing)
		}
	}

	d.Wipe("east-etcd", "witness-etcd")
	d.Run("east-etcd", "witness-etcd")
	d.AwaitHealth()
	kept, err := filepath.Glob(filepath.Join(d.Topology.EtcdMembers()[1].DataDir, "etcd-before-*", "member", "wal"))
	if d.must(err); len(kept) != 1 {
		t.Fatalf("the lone member's old data is in %v", kept)
	}
	if wal, err := os.ReadDir(kept[0]); len(wal) == 0 {
		t.Errorf("the lone member's old log is gone: %v", err)
	}
}

// An external etcd may keep its cluster id and its revision, and lose only the keys.
func TestRecoveryOnAnEtcdThatWasEmptiedInPlace(t *testing.T) {
	d := newDisaster(t, testgroup.Options{Regions: 1, Brokers: 3})
	d.create("orders", 1, "sync")
	d.write("orders", 1)
	d.AwaitHealth()
	_, err := d.firstMember().Delete(d.ctx, "/holdfast/", clientv3.WithPrefix())
	d.must(err)
	d.eventually("every server to notice", func() bool { return d.Logged("ignoring a member of etcd") == 4 })
	d.write("orders", 1)

	d.Wipe("east-broker-1", "east-broker-2")
	d.Run("east-broker-1")
	d.awaitHoldings(2)
	d.wantRefusal("east", "--best-effort")
	plan, err := d.client.PlanRecovery(d.ctx, failover.RecoveryRequest{To: "east", BestEffort: true})
	if d.must(err); !slices.Contains(plan.Unsure, "orders/0") {
		t.Errorf("the plan is sure of too much: %+v", plan)
	}
	_, err = d.client.Recover(d.ctx, plan, func(string) {})
	d.must(err)
	d.wantAll("orders", 1, int64(decide.UnknownGap))
}

func TestRecoveryFromASnapshotThatIsOlderThanTheBrokers(t *testing.T) {
	d := newDisaster(t, testgroup.Options{Regions: 1, Brokers: 1})
	folder, snapshot := d.Topology.EtcdMembers()[0].DataDir, t.TempDir()
	d.Stop("etcd")
	d.must(os.CopyFS(snapshot, os.DirFS(folder)))
	d.Run("etcd")
	d.create("orders", 1, "sync")
	d.write("orders", 1)
	d.Wipe("east-controller", "etcd")
	d.Stop("east-broker-1")
	d.must(os.CopyFS(folder, os.DirFS(snapshot)))
	d.Run("etcd", "east-broker-1")
	d.AwaitLog("older than this broker's copy")

	plan := d.plan("east")
	d.Run("east-controller")
	_, err := d.client.Recover(d.ctx, plan, func(string) {})
	d.must(err)
	d.wantAll("orders", 1, int64(decide.UnknownGap))
}

// A broker without its copy cannot tell that it has been through the recovery already.
func TestABrokerThatLosesItsCopyKeepsWhatWasCreatedSinceARecovery(t *testing.T) {
	d := newDisaster(t, testgroup.Options{Regions: 1, Brokers: 1})
	d.Wipe("etcd", "east-controller")
	d.Run("etcd", "east-controller")
	d.recoverTo("east")
	d.create("since", 1, "sync")
	d.write("since", 1)
	d.Stop("east-broker-1")
	d.must(os.Remove(filepath.Join(d.Topology.Brokers()[0].DataDir, "metadata", "copy.json")))
	d.Run("east-broker-1")
	d.wantAll("since", 1, 1)
}
