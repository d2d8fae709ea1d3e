package topics_test

import (
	"errors"
	"slices"
	"strings"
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
	"github.com/holdfast/holdfast/internal/pair/testpair"
	"github.com/holdfast/holdfast/internal/pair/topics"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func writes(user string) acl.Binding {
	return acl.Allow("User:"+user, kmsg.ACLOperationWrite, acl.Topic(acl.Wildcard))
}

// failOver copies a record of orders, and promotes west when east has a topic that west has never heard of.
func failOver(t *testing.T, east, west *testkafka.Cluster) (back testpair.Way) {
	east.Create("orders", 1)
	east.Produce(testkafka.Numbered(orders, 0, 1)...)
	w := testpair.Found(t, east, west, scope.Scope{NoACLs: true})
	stop := w.Work()
	w.Ready("orders")
	awaitRecords(t, west, orders, 1)
	stop()
	east.Create("late", 1)
	w.Promote()
	west.Produce(testkafka.Numbered(orders, 1, 2)...)
	return w.Back()
}

func TestAFormerActiveIsFencedAsFarAsTheWorkerCanStillWrite(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		worker, principal string
		everyoneWrites    bool
		want              ledger.Reach
	}{
		"a super user":          {"admin", "User:admin", false, ledger.FencedFully},
		"a user with rights":    {"mirror", "User:mirror", false, ledger.FencedByName},
		"a user of no name":     {"mirror", "", false, ledger.Unfenced},
		"where everyone writes": {"mirror", "User:mirror", true, ledger.Unfenced},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			east, west := testkafka.StartGuarded(t, "east"), testkafka.Start(t, "west")
			before := append(testkafka.WorkerRights("User:mirror"), writes("alice"))
			if c.everyoneWrites {
				before = append(before, writes("*"))
			}
			east.Grant(before...)
			back := failOver(t, east.As(c.principal, east.User(c.worker).Options...), west)
			back.Work()
			if n := back.Ready("orders"); n.Fence != c.want || n.Term != 2 {
				t.Fatalf("the note is %+v, want the fence %q", n, c.want)
			}
			awaitRecords(t, east, orders, 2)
			testpair.Await(back, ledger.TopicsDuty, "", func(n ledger.TopicsNote) bool { return slices.Equal(n.Unmatched, []string{"late"}) })
			wantFenced(t, east.User("alice"), "late")
			if c.want != ledger.Unfenced {
				if err := east.User("alice").Offer("orders"); !errors.Is(err, kerr.TopicAuthorizationFailed) {
					t.Errorf("the standby answers a producer with %v", err)
				}
				before = append(before, writes("bob"))
				east.Grant(writes("bob"))
				wantFenced(t, east.User("bob"), "orders")
			}
			// An operation that is repeated applies its full fence again, and the worker must get back in.
			must(t, fence.Apply(t.Context(), back.Target, "test", fence.Fence{Topics: []string{"orders"}}))
			testkafka.Await(t, func() error {
				if writable, err := acl.Writable(t.Context(), back.Target.Cluster, []string{"orders"}); !writable["orders"] {
					return errors.Join(errors.New("the worker stays shut out"), err)
				}
				return nil
			})
			back.Promote()
			must(t, east.User("alice").Offer("orders"))
			testpair.Await(back, ledger.Topics, "orders", func(n ledger.Topic) bool { return !n.Ready })
			must(t, east.HasACLs(before...))
		})
	}
}

func TestAFenceGoesOnceNeitherClusterHasItsTopic(t *testing.T) {
	t.Parallel()
	east, west := testkafka.StartGuarded(t, "east"), testkafka.Start(t, "west")
	east.Grant(writes("alice"))
	back := failOver(t, east, west)
	back.Work()
	back.Ready("orders")
	wantFenced(t, east.User("alice"), "late")

	_, err := east.Admin.DeleteTopic(t.Context(), "late")
	must(t, err)
	testkafka.Await(t, func() error {
		return east.HasACLs(writes("alice"), acl.Deny(acl.Everyone, kmsg.ACLOperationWrite, acl.Topic("orders")))
	})
	east.Create("late", 1)
	wantFenced(t, east.User("alice"), "late")
}

func TestAFormerActiveOfHoldfastIsFencedByItsSetting(t *testing.T) {
	t.Parallel()
	east := holdfast(t, "east")
	back := failOver(t, east, testkafka.Start(t, "west"))
	back.Work()
	if n := back.Ready("orders"); n.Fence != ledger.FencedFully {
		t.Errorf("the note is %+v", n)
	}
	wantFenced(t, east, "orders")
	wantFenced(t, east, "late")
	awaitRecords(t, east, orders, 2)
	back.Promote()
	must(t, errors.Join(east.Offer("orders"), east.Offer("late")))
}

func TestAFormerActiveThatCannotBeFencedIsCopiedToAndNoted(t *testing.T) {
	t.Parallel()
	east := testkafka.StartUnguarded(t, "east")
	back := failOver(t, east, testkafka.Start(t, "west"))
	back.Work()
	if n := back.Ready("orders"); n.Fence != ledger.Unfenced {
		t.Errorf("the note is %+v", n)
	}
	testpair.Await(back, ledger.TopicsDuty, "", func(n ledger.TopicsNote) bool { return strings.Contains(n.FenceProblem, "no authorizer") })
	awaitRecords(t, east, orders, 2)
}

func TestTheFenceComesAtFirstContactAndReadinessAfterOpenTransactions(t *testing.T) {
	t.Parallel()
	east, west := testkafka.StartGuarded(t, "east"), testkafka.Start(t, "west")
	east.Grant(writes("alice"), acl.Allow("User:alice", kmsg.ACLOperationWrite, acl.Pattern{Kind: kmsg.ACLResourceTypeTransactionalId, Name: "till"}))
	back := failOver(t, east, west)
	till := east.User("alice").NewClient(kgo.TransactionalID("till"))
	must(t, till.BeginTransaction())
	must(t, till.ProduceSync(t.Context(), testkafka.Numbered(orders, 7, 8)...).FirstErr())
	reign, err := back.Source.Reign()
	must(t, errors.Join(err, back.Create(t.Context(), "test"), back.Target.Learn(t.Context(), "test", reign)))

	var up atomic.Bool
	west.Fake.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		if west.Fake.KeepControl(); up.Load() || req.(*kmsg.MetadataRequest).Topics != nil {
			return nil, nil, false
		}
		return nil, errors.New("it lists no topics"), true
	})
	back.Duty(topics.Follow)
	wantFenced(t, east.User("alice"), "orders")
	looks := east.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Topic: "orders", Observe: true, Count: -1})
	up.Store(true)

	// That is longer than ends must stand still.
	must(t, looks.Wait(t.Context(), 20))
	if n := testpair.Await(back, ledger.Topics, "orders", func(ledger.Topic) bool { return true }); n.Ready {
		t.Errorf("with a transaction open, the note is %+v", n)
	}
	must(t, till.EndTransaction(t.Context(), kgo.TryAbort))
	back.Ready("orders")
	if east.Edge(kafka.Stable, orders) != east.Edge(kafka.End, orders) {
		t.Error("the topic is ready with a transaction open")
	}
	back.WantQuiet(west, east, func() { back.Passes(east, kmsg.DescribeACLs, 2) })
}
