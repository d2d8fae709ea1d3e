package topics_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/testpair"
	"github.com/holdfast/holdfast/internal/pair/topics"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
)

var (
	must   = testpair.Must
	orders = kafka.Partition{Topic: "orders"}
)

func holdfast(t *testing.T, name string) *testkafka.Cluster {
	return testkafka.Reach(t, kafka.Endpoint{Name: name, Bootstrap: testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}).Bootstrap()})
}

func excluding(pattern string) scope.Filter {
	return scope.Filter{Exclude: []*regexp.Regexp{regexp.MustCompile("^" + pattern + "$")}}
}

func awaitProblem(w testpair.Way, topic, words string) ledger.Topic {
	return testpair.Await(w, ledger.Topics, topic, func(n ledger.Topic) bool { return strings.Contains(n.Problem, words) })
}

func awaitRecords(t *testing.T, c *testkafka.Cluster, p kafka.Partition, want int) {
	t.Helper()
	testkafka.Await(t, func() error {
		if got := len(c.Read(kafka.End, p)); got != want {
			return fmt.Errorf("%s of %s has %d records, want %d", p, c.Name, got, want)
		}
		return nil
	})
}

func awaitSettings(t *testing.T, c *testkafka.Cluster, topic string, want ...string) {
	t.Helper()
	testkafka.Await(t, func() error { return c.HasSettings(topic, want...) })
}

func remove(t *testing.T, c *testkafka.Cluster, topic string) {
	t.Helper()
	_, err := c.Admin.DeleteTopic(t.Context(), topic)
	must(t, err)
}

func TestTopicsAreCreatedAndGrownUnderTheirNewNames(t *testing.T) {
	t.Parallel()
	east, west := testkafka.Start(t, "east"), testkafka.Start(t, "west", kfake.NumBrokers(2))
	for _, topic := range []string{"orders", "scratch", "__private", "clicks", "taps"} {
		east.Create(topic, 2)
	}
	w := testpair.Found(t, east, west, scope.Scope{Topics: excluding("scratch"), Names: scope.Names{Renamed: map[string]string{"clicks": "taps"}}})
	stop := w.Work()
	if n := w.Ready("taps"); n.Source != "clicks" || n.Partitions != 2 || !slices.Equal(n.Differs, []string{"its replication factor is 2, and 3 in the source"}) {
		t.Errorf("the note is %+v", n)
	}
	testpair.Await(w, ledger.TopicsDuty, "", func(n ledger.TopicsNote) bool { return slices.Equal(n.Clashing, []string{"taps"}) })
	_, err := east.Admin.UpdatePartitions(t.Context(), 5, "orders")
	must(t, err)
	testpair.Await(w, ledger.Topics, "orders", func(n ledger.Topic) bool { return n.Ready && n.Partitions == 5 })
	layout, err := west.WholeLayout(t.Context())
	if must(t, err); len(layout.Topics) != 3 || len(layout.Topics["orders"].Leaders) != 5 {
		t.Errorf("the target has %+v", layout.Topics)
	}

	stop()
	w.Scope.Topics = excluding("(scratch|orders)")
	w.Work()
	testkafka.Await(t, func() error {
		must(t, w.Target.Sync(t.Context()))
		if n, _ := ledger.Topics.Get(w.Target, "orders"); n != nil {
			return errors.New("a topic that left the scope keeps its note")
		}
		return nil
	})
	must(t, west.HasSettings("orders"))
}

func TestARecreatedSourceIsNeitherMixedWithItsCopyNorAllowedToExpireIt(t *testing.T) {
	t.Parallel()
	east, west := testkafka.Start(t, "east"), testkafka.Start(t, "west")
	east.Create("orders", 1)
	east.Produce(testkafka.Numbered(orders, 0, 1000)...)
	w := testpair.Found(t, east, west, scope.Scope{})
	stop := w.Work()
	old := w.Ready("orders")
	awaitRecords(t, west, orders, 1000)
	remove(t, east, "orders")
	awaitProblem(w, "orders", "was deleted in east")
	stop()

	east.Create("orders", 2, "retention.ms", "3600000")
	east.Produce(testkafka.Numbered(orders, 5000, 6500)...)
	w.Work()
	if n := awaitProblem(w, "orders", "created again"); n.SourceID == old.SourceID || n.TargetID != old.TargetID || n.Partitions != 1 {
		t.Errorf("the note was %+v, and is %+v", old, n)
	}
	testkafka.Await(t, func() error {
		must(t, w.Target.Sync(t.Context()))
		if c, _ := w.Target.Copy(orders); c.Fault == nil || c.Fault.Cause != ledger.Recreated {
			return fmt.Errorf("the fault is %+v", c.Fault)
		}
		return nil
	})
	must(t, west.HasSettings("orders"))
	awaitRecords(t, west, orders, 1000)

	remove(t, west, "orders")
	testpair.Await(w, ledger.Topics, "orders", func(n ledger.Topic) bool { return n.Ready && n.Problem == "" && n.Partitions == 2 })
	awaitRecords(t, west, orders, 1500)
	must(t, west.HasSettings("orders", "retention.ms=3600000"))
}

func TestOneTopicsTroubleHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	east, west := testkafka.StartGuarded(t, "east"), testkafka.StartGuarded(t, "west")
	for _, topic := range []string{"barred", "hidden", "orders", "stamped"} {
		east.Create(topic, 1)
	}
	west.Create("stamped", 1, "message.timestamp.type", "LogAppendTime")
	hide := acl.Deny("User:mirror", kmsg.ACLOperationAll, acl.Topic("hidden"))
	bars := []acl.Binding{
		acl.Deny("User:mirror", kmsg.ACLOperationCreate, acl.Topic("barred")), acl.Deny("User:mirror", kmsg.ACLOperationAlterConfigs, acl.Topic("stamped")),
	}
	// All that a source must allow, for settings not to follow.
	east.Grant(acl.Allow("User:mirror", kmsg.ACLOperationRead, acl.Topic(acl.Wildcard)))
	west.Grant(append(testkafka.WorkerRights("User:mirror"), bars...)...)
	w := testpair.Found(t, east.User("mirror"), west.User("mirror"), scope.Scope{})
	w.Work()
	w.Ready("hidden")
	east.Grant(hide)
	awaitProblem(w, "hidden", "east denies access to hidden")
	if a, b := awaitProblem(w, "barred", "allow Describe and Create"), awaitProblem(w, "stamped", "allow AlterConfigs"); a.Ready || b.Ready {
		t.Errorf("the notes are %+v and %+v", a, b)
	}
	if n := w.Ready("orders"); len(n.Differs) != 1 || !strings.Contains(n.Differs[0], "allow DescribeConfigs") {
		t.Errorf("the note is %+v", n)
	}
	east.Revoke(hide)
	west.Revoke(bars...)
	for _, topic := range []string{"hidden", "barred", "stamped"} {
		w.Ready(topic)
	}
}

func TestSettingsFollowAndThoseThatWouldChangeRecordsWaitForAPromotion(t *testing.T) {
	t.Parallel()
	east, west := testkafka.StartUnguarded(t, "east"), holdfast(t, "west")
	own := []string{"message.timestamp.type=LogAppendTime", "min.insync.replicas=2", "segment.ms=70000", "compression.type=zstd", "segment.bytes=14"}
	east.Create("orders", 1)
	east.Alter("orders", append(own, "cleanup.policy=compact", "max.message.bytes=2000000")...)
	east.Produce(testkafka.Numbered(orders, 0, 1)...)
	w := testpair.Found(t, east, west, scope.Scope{Configs: excluding("segment.ms")})
	w.Work()
	n := w.Ready("orders")
	const window = "message.timestamp.after.max.ms=9223372036854775807"
	must(t, west.HasSettings("orders", "cleanup.policy=compact", "max.message.bytes=2000000", window))
	if differs := strings.Join(n.Differs, "\n"); !strings.Contains(differs, "west refuses segment.bytes=14") || !strings.Contains(differs, "compression.type is producer, and zstd") {
		t.Errorf("the differences are\n%s", differs)
	}
	awaitRecords(t, west, orders, 1)

	west.Alter("orders", "max.message.bytes=3000000", "flush.ms=5")
	east.Alter("orders", "cleanup.policy", "retention.bytes=1000000")
	kept := []string{"max.message.bytes=3000000", "flush.ms=5", "retention.bytes=1000000"}
	awaitSettings(t, west, "orders", append(kept, window)...)

	w.Promote()
	must(t, west.HasSettings("orders", append(kept, "message.timestamp.type=LogAppendTime")...))
	if n := testpair.Await(w, ledger.Topics, "orders", func(n ledger.Topic) bool { return !n.Ready }); n.Withheld["message.timestamp.type"] == nil {
		t.Errorf("the note of a promoted topic is %+v", n)
	}

	// The former active misses a removal, and keeps what the other cluster could not take.
	west.Alter("orders", "retention.bytes", "flush.ms")
	back := w.Back()
	back.Work()
	back.Ready("orders")
	learned := []string{"max.message.bytes=3000000"}
	must(t, east.HasSettings("orders", append(learned,
		"message.timestamp.type=CreateTime", "min.insync.replicas=2", "segment.ms=70000", "compression.type=producer", "segment.bytes=14")...))
	back.Promote()
	must(t, east.HasSettings("orders", append(learned, own...)...))

	east.Alter("orders", "message.timestamp.type")
	back.Promote()
	must(t, east.HasSettings("orders", append(learned, own[1:]...)...))
}

func TestManyTopicsAreReadInTurnsAndCauseNoWrites(t *testing.T) {
	t.Parallel()
	east, west := testkafka.Start(t, "east"), testkafka.Start(t, "west")
	var names []string
	for i := range 600 {
		names = append(names, fmt.Sprint("topic-", i))
	}
	_, err := east.Admin.CreateTopics(t.Context(), 1, 1, map[string]*string{"segment.ms": new("70000")}, names...)
	must(t, err)
	w := testpair.Found(t, east, west, scope.Scope{NoACLs: true})
	w.Duty(topics.Follow)
	testkafka.Await(t, func() error {
		must(t, w.Target.Sync(t.Context()))
		notes, err := ledger.Topics.All(w.Target)
		if i := slices.IndexFunc(names, func(name string) bool { return notes[name] == nil || !notes[name].Ready }); i >= 0 {
			return fmt.Errorf("%s is not ready", names[i])
		}
		return err
	})
	w.WantQuiet(east, west, func() { w.Passes(east, kmsg.DescribeConfigs, 6) })
	east.Alter("topic-599", "segment.ms")
	awaitSettings(t, west, "topic-599")
}

func wantFenced(t *testing.T, c *testkafka.Cluster, topic string) {
	t.Helper()
	testkafka.Await(t, func() error {
		if err := c.Offer(topic); !errors.Is(err, kerr.TopicAuthorizationFailed) {
			return fmt.Errorf("%s answers %s with %w", c.Name, c.Principal, err)
		}
		return nil
	})
}
