//go:build compat

package pairs

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/peers"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/fence"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/settings"
	"github.com/holdfast/holdfast/internal/testkafka"
)

// These tests hold what the duties for topics and ACLs, and the fence, assume of Kafka's settings and authorizer.

// guarded is a cluster as its super user sees it.
func guarded(t *testing.T, name string, k *peers.Kafka) *testkafka.Cluster {
	return testkafka.Reach(t, kafka.Endpoint{Name: name, Bootstrap: k.Bootstrap(peers.SASL)}).User(string(peers.Admin))
}

// direction is a source and a target, with a worker in this process.
type direction struct {
	ledger.Pair
	t    *testing.T
	stop func()
}

func startCopying(t *testing.T, source, target *testkafka.Cluster) direction {
	pair, err := ledger.Connect(t.Context(), source.Endpoint, target.Endpoint)
	must(t, err)
	t.Cleanup(pair.Close)
	return direction{pair, t, testkafka.Go(t, func(ctx context.Context, logger *slog.Logger) error {
		return copying.Run(ctx, copying.Config{Source: source.Endpoint, Target: target.Endpoint, Name: "worker", Logger: logger, Standing: true, FromOrigin: true})
	})}
}

// copied waits until a topic's first partition has been copied to its end, and returns its note.
func (c direction) copied(topic string) (note *ledger.Topic) {
	c.t.Helper()
	p := kafka.Partition{Topic: topic}
	eventually(c.t, func() error {
		end, err := c.Source.Offset(c.t.Context(), kafka.End, p)
		if err := errors.Join(err, c.Target.Sync(c.t.Context())); err != nil {
			return err
		}
		head, _ := c.Target.Copy(p)
		note, _ = ledger.Topics.Get(c.Target, topic)
		return unless(note != nil && note.Ready && note.Problem == "" && head != nil && head.Term == note.Term && head.Fault == nil && head.Done.Source == end,
			"the note is %+v, and the head %+v", note, head)
	})
	return note
}

func (c direction) promote() {
	c.t.Helper()
	ctx := c.t.Context()
	reign, _, err := c.Reign(ctx)
	must(c.t, errors.Join(err, c.Target.Learn(ctx, "test", reign.Promote(c.Target.Self)), lane.Seal(ctx, c.Target, "test")))
	refused, err := settings.Release(ctx, c.Target)
	must(c.t, errors.Join(err, unless(len(refused) == 0, "%q", refused), fence.Lift(ctx, c.Target, "test", func(string) bool { return true })))
}

func wantDenied(t *testing.T, c *testkafka.Cluster, topic string) {
	t.Helper()
	err := c.Offer(topic)
	must(t, unless(errors.Is(err, kerr.TopicAuthorizationFailed), "%s answers a record of %s for %s with %v", c.Name, c.Principal, topic, err))
}

func TestSettingsACLsAndFencesHoldForAWorkerThatIsNoSuperUser(t *testing.T) {
	clusters := peers.StartClusters(t,
		peers.Options{Guarded: true, Settings: append([]string{"log.retention.hours=720"}, prompt...)},
		peers.Options{Guarded: true, Settings: append([]string{
			"allow.everyone.if.no.acl.found=true", "log.retention.hours=1", "log.message.timestamp.type=LogAppendTime", "compression.type=gzip",
			"log.message.timestamp.before.max.ms=1000", "log.cleanup.policy=compact",
		}, prompt...)})
	east, west := guarded(t, "east", clusters[0]), guarded(t, "west", clusters[1])
	orders, public := kafka.Partition{Topic: "orders"}, kafka.Partition{Topic: "public"}
	rights := testkafka.WorkerRights(peers.Mirror.Principal())
	alice := acl.Allow(peers.Alice.Principal(), kmsg.ACLOperationWrite, acl.Topic("orders"))
	east.Grant(rights...)
	east.Create("orders", 1, "segment.ms", "700000", "message.timestamp.after.max.ms", "5000")
	east.Create("public", 1)
	old := time.UnixMilli(time.Now().Add(-2 * time.Hour).UnixMilli())
	east.Produce(&kgo.Record{Topic: "orders", Timestamp: old}, &kgo.Record{Topic: "public"})

	// West grants the worker nothing: it gets in because nothing there has an ACL.
	there := startCopying(t, east.User("mirror"), west.User("mirror"))
	t.Log("differences:", there.copied("orders").Differs)
	if got := west.Read(kafka.End, orders); len(got) != 1 || !got[0].Timestamp.Equal(old) || got[0].Attrs.CompressionType() != 0 {
		t.Errorf("the copy has %+v", got)
	}
	const noLimit = "9223372036854775807"
	always := []string{"cleanup.policy=delete", "retention.ms=2592000000", "message.timestamp.type=CreateTime"}
	standby := slices.Concat(always, []string{"compression.type=producer", "message.timestamp.before.max.ms=" + noLimit, "message.timestamp.after.max.ms=" + noLimit})
	must(t, west.HasSettings("orders", append(standby, "segment.ms=700000")...))
	east.Alter("orders", "segment.ms")
	t.Log("a removed setting followed in", eventually(t, func() error { return west.HasSettings("orders", standby...) }))

	grant := acl.Allow(peers.Mirror.Principal(), kmsg.ACLOperationAll, alice.Pattern)
	east.Grant(alice)
	t.Log("an ACL followed in", eventually(t, func() error { return west.HasACLs(alice, grant) }))
	must(t, east.User("alice").Offer("orders"))
	there.copied("orders")
	east.Revoke(alice)
	eventually(t, func() error { return west.HasACLs() })
	east.Grant(alice)
	eventually(t, func() error { return west.HasACLs(alice, grant) })

	there.copied("public")
	there.promote()
	eventually(t, func() error {
		return west.HasSettings("orders", append(always, "message.timestamp.after.max.ms=5000")...)
	})
	must(t, west.User("alice").Offer("orders"))
	back := startCopying(t, west.User("mirror"), east.User("mirror"))
	if n := back.copied("orders"); n.Fence != ledger.FencedByName {
		t.Errorf("east's note is %+v", n)
	}
	wantDenied(t, east.User("alice"), "orders")

	// A switchover's fence on a topic with no ACL stops its producers, and not its consumers.
	back.copied("public")
	f, err := fence.Plan(t.Context(), back.Source, []string{"orders", "public"})
	must(t, errors.Join(err, fence.Apply(t.Context(), back.Source, "test", f)))
	wantDenied(t, west.User("bob"), "public")
	if got := west.User("bob").Read(kafka.End, public); len(got) != 1 {
		t.Errorf("a consumer reads %d records through the fence", len(got))
	}
	back.promote()
	must(t, errors.Join(east.User("alice").Offer("orders"), east.Offer("public"), east.HasACLs(append(rights, alice)...)))
	for _, topic := range []string{"orders", "public"} {
		if n := there.copied(topic); n.Fence != ledger.FencedByName || n.Term != 3 {
			t.Errorf("west's note of %s is %+v", topic, n)
		}
		wantDenied(t, west.User("alice"), topic)
	}
	if got := west.User("bob").Read(kafka.End, public); len(got) != 2 {
		t.Errorf("a consumer reads %d records of the standby", len(got))
	}
	there.promote()
	must(t, errors.Join(west.User("bob").Offer("public"), west.HasACLs(alice, grant)))
	there.stop()
	back.stop()

	t.Run("a super user is not told that everyone is allowed", func(t *testing.T) {
		pair, err := ledger.Connect(t.Context(), west.Endpoint, east.Endpoint)
		must(t, err)
		defer pair.Close()
		west.Revoke(alice, grant)
		f, err := fence.Plan(t.Context(), pair.Source, []string{"public"})
		must(t, errors.Join(err, unless(len(f.Warnings) == 1, "the warnings are %q", f.Warnings), fence.Apply(t.Context(), pair.Source, "test", f)))
		wantDenied(t, west.User("bob"), "public")
		must(t, unless(len(west.User("bob").Read(kafka.End, public)) == 3, "a consumer does not read through the fence"))
		must(t, errors.Join(west.Offer("public"), fence.Lift(t.Context(), pair.Source, "test", func(string) bool { return true }), west.HasACLs()))
	})
}

func TestKafkaWithoutAnAuthorizerCannotBeFenced(t *testing.T) {
	open := testkafka.Reach(t, kafka.Endpoint{Name: "open", Bootstrap: []string{peers.StartKafka(t, prompt...)}})
	open.Create("orders", 1)
	c := startCopying(t, open, testkafka.Start(t, "other"))
	c.copied("orders")
	_, err := fence.Plan(t.Context(), c.Source, []string{"orders"})
	must(t, unless(errors.Is(err, fence.ErrNoAuthorizer), "the plan's error is %v", err))
	eventually(t, func() error {
		err := c.Target.Sync(t.Context())
		note, _ := ledger.ACLsDuty.Get(c.Target, "")
		return errors.Join(err, unless(note != nil && note.Off != "" && note.Problem == "", "the note is %+v", note))
	})
}

func TestTheLeastRightsThatAreDocumentedAreEnough(t *testing.T) {
	e, w := kafkas(t)
	east, west := guarded(t, "east", e.kafka), guarded(t, "west", w.kafka)
	grant := func(c *testkafka.Cluster, kind kmsg.ACLResourceType, prefix string, operations ...kmsg.ACLOperation) {
		p := acl.Pattern{Kind: kind, Name: prefix, Prefixed: kind != kmsg.ACLResourceTypeCluster}
		for _, op := range operations {
			c.Grant(acl.Allow(peers.Mirror.Principal(), op, p))
		}
	}
	const topic, group = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup
	const read, write, create = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate
	grant(east, topic, "orders", read, kmsg.ACLOperationDescribeConfigs)
	grant(east, group, "billing", kmsg.ACLOperationDescribe)
	grant(east, kmsg.ACLResourceTypeCluster, "kafka-cluster", kmsg.ACLOperationDescribe)
	grant(west, topic, "orders", read, write, create, kmsg.ACLOperationAlter, kmsg.ACLOperationAlterConfigs)
	grant(west, group, "billing", read)
	grant(west, topic, "__holdfast", read, write, create)
	grant(west, group, "__holdfast", read)
	grant(west, kmsg.ACLResourceTypeTransactionalId, "__holdfast", write)
	grant(west, kmsg.ACLResourceTypeCluster, "kafka-cluster", kmsg.ACLOperationAlter)
	east.Grant(acl.Allow(peers.Alice.Principal(), write, acl.Topic("orders")))
	e.create(t, "orders", 1)
	east.Produce(testkafka.Numbered(kafka.Partition{Topic: "orders"}, 0, 3)...)
	e.commit(t, "billing", "orders", map[int32]int64{0: 2})

	c := startCopying(t, east.User("mirror"), west.User("mirror"))
	if n := c.copied("orders"); len(n.Differs) > 0 {
		t.Errorf("the note is %+v", n)
	}
	_, err := east.Admin.UpdatePartitions(t.Context(), 2, "orders")
	must(t, err)
	last := west.Read(kafka.End, kafka.Partition{Topic: "orders"})[2].Offset
	eventually(t, func() error {
		at, err := w.position(t.Context(), "billing", "orders", 0)
		err = errors.Join(err, c.Target.Sync(t.Context()))
		note, _ := ledger.Topics.Get(c.Target, "orders")
		acls, _ := ledger.ACLsDuty.Get(c.Target, "")
		return errors.Join(err, unless(at == last && note.Partitions == 2 && acls != nil && acls.Shared == 1 && acls.Problem == "",
			"the group is at %d, want %d; the notes are %+v and %+v", at, last, note, acls))
	})
}
