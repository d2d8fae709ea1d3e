package fence_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/fence"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
)

var writer = acl.Allow("User:alice", kmsg.ACLOperationWrite, acl.Topic(acl.Wildcard))

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func all(string) bool { return true }

// standby is the cluster's ledger, as a process that has just started has it.
func standby(t *testing.T, c *testkafka.Cluster) *ledger.Ledger {
	t.Helper()
	pair, err := ledger.Connect(t.Context(), testkafka.Start(t, "peer").Endpoint, c.Endpoint)
	must(t, err)
	t.Cleanup(pair.Close)
	_, err = pair.Found(t.Context(), "test", scope.Names{})
	must(t, err)
	return pair.Target
}

func apply(t *testing.T, l *ledger.Ledger, topics ...string) {
	t.Helper()
	f, err := fence.Plan(t.Context(), l, topics)
	must(t, err)
	must(t, fence.Apply(t.Context(), l, "test", f))
}

func wantRefusal(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Fatalf("a fenced topic answers with %v", err)
	}
}

func TestLiftRemovesOnlyWhatApplyAdded(t *testing.T) {
	t.Parallel()
	c := testkafka.StartGuarded(t, "east", kfake.SeedTopics(1, "orders", "clicks", "archive", "other"))
	frozen := acl.Deny(acl.Everyone, kmsg.ACLOperationWrite, acl.Topic("archive"))
	c.Grant(writer, frozen)
	alice := c.User("alice")
	for range 2 {
		apply(t, standby(t, c), "orders", "clicks", "archive")
		wantRefusal(t, alice.Offer("orders"))
	}
	must(t, alice.Offer("other"))
	must(t, fence.Lift(t.Context(), standby(t, c), "test", func(topic string) bool { return topic == "orders" }))
	must(t, alice.Offer("orders"))
	wantRefusal(t, alice.Offer("clicks"))
	for range 2 {
		must(t, fence.Lift(t.Context(), standby(t, c), "test", all))
		must(t, c.HasACLs(writer, frozen))
	}
}

func TestAnyoneCanLiftAFenceThatWasHalfAppliedOrHalfLifted(t *testing.T) {
	t.Parallel()
	c := testkafka.StartGuarded(t, "east")
	c.Grant(writer)
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateACLs}, Resource: "clicks"})
	if fence.Apply(t.Context(), standby(t, c), "test", fence.Fence{Topics: []string{"orders", "clicks"}}) == nil || c.HasACLs(writer) == nil {
		t.Fatal("the fence was not half applied")
	}
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DeleteACLs}, Resource: "orders"})
	if fence.Lift(t.Context(), standby(t, c), "test", all) == nil {
		t.Fatal("a refused deletion went unnoticed")
	}
	must(t, fence.Lift(t.Context(), standby(t, c), "test", all))
	must(t, c.HasACLs(writer))
}

func TestAClusterThatCannotBeFencedSaysWhy(t *testing.T) {
	t.Parallel()
	open := testkafka.StartUnguarded(t, "open", kfake.SeedTopics(1, "orders"))
	if _, err := fence.Plan(t.Context(), standby(t, open), []string{"orders"}); !errors.Is(err, fence.ErrNoAuthorizer) {
		t.Errorf("without an authorizer: %v", err)
	}
	c := testkafka.StartGuarded(t, "east")
	c.Grant(append(testkafka.WorkerRights("User:mirror"),
		acl.Deny("User:mirror", kmsg.ACLOperationAlter, acl.Pattern{Kind: kmsg.ACLResourceTypeCluster, Name: "kafka-cluster"}))...)
	l := standby(t, c.User("mirror"))
	_, planErr := fence.Plan(t.Context(), l, []string{"orders"})
	for _, err := range []error{planErr, fence.Shut(t.Context(), l, "test", []string{"orders"})} {
		if !errors.Is(err, kerr.ClusterAuthorizationFailed) {
			t.Errorf("without the right: %v", err)
		}
	}
	must(t, fence.Lift(t.Context(), l, "test", all))
}

func TestATopicWithNoACLIsOpenedOnlyAsFarAsItWas(t *testing.T) {
	t.Parallel()
	const setting = "allow.everyone.if.no.acl.found"
	for name, c := range map[string]struct {
		broker   map[string]string
		others   []acl.Binding
		allowed  string
		warnings int
	}{
		"unset": {nil, nil, "[]", 0},
		"false": {map[string]string{setting: "false"}, nil, "[]", 0},
		"true":  {map[string]string{setting: "true"}, nil, "[READ ALTER_CONFIGS ALTER CREATE DELETE]", 0},
		// kfake shows an empty value as Kafka shows a secret.
		"hidden":              {map[string]string{setting: ""}, nil, "[READ]", 1},
		"hidden, with grants": {map[string]string{setting: ""}, []acl.Binding{acl.Allow("User:bob", kmsg.ACLOperationRead, acl.Topic("other"))}, "[DESCRIBE]", 1},
	} {
		east := testkafka.StartGuarded(t, "east", kfake.BrokerConfigs(c.broker))
		east.Grant(c.others...)
		l := standby(t, east)
		f, err := fence.Plan(t.Context(), l, []string{"orders"})
		must(t, errors.Join(err, east.HasACLs(c.others...), fence.Apply(t.Context(), l, "test", f)))
		split, err := fence.ACLs(t.Context(), l)
		must(t, err)
		var allowed []kmsg.ACLOperation
		for b := range split.Fence.All {
			if !b.Deny {
				allowed = append(allowed, b.Operation)
			}
		}
		if fmt.Sprint(allowed) != c.allowed || len(f.Warnings) != c.warnings {
			t.Errorf("%s: everyone is allowed %v, with the warnings %q", name, allowed, f.Warnings)
		}
		must(t, errors.Join(fence.Lift(t.Context(), l, "test", all), east.HasACLs(c.others...)))
	}
}

func TestAPromotionDuringAShutLeavesNoFence(t *testing.T) {
	t.Parallel()
	c := testkafka.StartGuarded(t, "east")
	c.Grant(writer)
	steward, operator := standby(t, c), standby(t, c)
	c.Fake.ControlKey(kmsg.CreateACLs.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.DropControl()
		c.Fake.SleepControl(func() {
			reign, err := operator.Reign()
			err = errors.Join(err, operator.Learn(t.Context(), "test", reign.Promote(operator.Self)), fence.Lift(t.Context(), operator, "test", all))
			if err != nil {
				t.Error(err)
			}
		})
		return nil, nil, false
	})
	for range 2 {
		must(t, fence.Shut(t.Context(), steward, "test", []string{"orders"}))
		must(t, c.HasACLs(writer))
	}
}

func TestAFenceThatLandsAfterItsLiftCanStillBeLifted(t *testing.T) {
	t.Parallel()
	c := testkafka.StartGuarded(t, "east")
	c.Grant(writer)
	carrier, other := standby(t, c), standby(t, c)
	c.Fake.ControlKey(kmsg.CreateACLs.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.DropControl()
		c.Fake.SleepControl(func() {
			if err := fence.Lift(t.Context(), other, "test", all); err != nil {
				t.Error(err)
			}
		})
		return nil, nil, false
	})
	must(t, fence.Apply(t.Context(), carrier, "test", fence.Fence{Topics: []string{"orders"}}))
	must(t, fence.Lift(t.Context(), other, "test", all))
	must(t, c.HasACLs(writer))
}

func TestHoldfastRefusesProducersButLetsWorkersAndMarkersIn(t *testing.T) {
	t.Parallel()
	c := testkafka.Reach(t, kafka.Endpoint{Name: "east", Bootstrap: testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 3}).Bootstrap()})
	c.Create("orders", 2)
	c.Create("archive", 1, "holdfast.fenced", "true")
	orders, l := kafka.Partition{Topic: "orders"}, standby(t, c)
	open, late := c.NewClient(kgo.TransactionalID("open")), c.NewClient(kgo.TransactionalID("late"))
	must(t, errors.Join(open.BeginTransaction(), late.BeginTransaction(), open.ProduceSync(t.Context(), testkafka.Numbered(orders, 0, 1)...).FirstErr()))

	apply(t, l, "orders", "archive", "deleted")
	wantRefusal(t, c.Offer("orders"))
	wantRefusal(t, late.ProduceSync(t.Context(), testkafka.Numbered(orders, 1, 2)...).FirstErr())
	must(t, open.EndTransaction(t.Context(), kgo.TryCommit))
	must(t, c.As("", kgo.ClientID(kafka.ClientID)).Offer("orders"))
	testkafka.Await(t, func() error {
		if len(c.Read(kafka.Stable, orders)) != 2 {
			return errors.New("the commit's marker has not landed")
		}
		return nil
	})
	must(t, fence.Lift(t.Context(), l, "test", all))
	must(t, errors.Join(c.Offer("orders"), c.HasSettings("orders")))
	wantRefusal(t, c.Offer("archive"))
}

func TestAFenceThatLandsDuringItsLiftCanStillBeLifted(t *testing.T) {
	t.Parallel()
	c := testkafka.StartGuarded(t, "east", kfake.NumBrokers(1))
	c.Grant(writer)
	carrier, other := standby(t, c), standby(t, c)
	apply(t, carrier, "orders")
	// Lift takes the pen once the ACLs are gone, to forget them.
	var applied atomic.Bool
	c.Fake.ControlKey(kmsg.InitProducerID.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if applied.Swap(true) {
			return nil, nil, false
		}
		c.Fake.SleepControl(func() {
			if err := fence.Apply(t.Context(), carrier, "test", fence.Fence{Topics: []string{"orders"}}); err != nil {
				t.Error(err)
			}
		})
		return nil, nil, false
	})
	for range 2 {
		must(t, fence.Lift(t.Context(), other, "test", all))
	}
	must(t, c.HasACLs(writer))
}
