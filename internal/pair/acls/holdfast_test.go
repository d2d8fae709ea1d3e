package acls_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/fence"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/acls"
	"github.com/holdfast/holdfast/internal/pair/testpair"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func TestASecureHoldfastEnforcesMirroredACLsAndItsFence(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1, Secure: true})
	as := func(name string) *testkafka.Cluster {
		self, err := g.As(name).Identity().Self()
		must(t, err)
		return testkafka.Reach(t, kafka.Endpoint{Name: "holdfast", Bootstrap: g.Bootstrap(), Options: g.As(name).KafkaOptions(), Principal: self.Principal})
	}
	east, west, app := testkafka.StartGuarded(t, "east"), as("east-controller"), as("till")
	refused := func(when, topic string) {
		t.Helper()
		if err := app.Offer(topic); !errors.Is(err, kerr.TopicAuthorizationFailed) {
			t.Fatalf("%s, %s answers with %v", when, topic, err)
		}
	}
	west.Create("orders", 1)
	west.Create("orders-archive", 1)
	refused("with no ACL", "orders")

	// The denial would stop a worker that was no super user.
	grant := acl.Allow(app.Principal, write, acl.Pattern{Kind: topic, Name: "ord", Prefixed: true})
	frozen := acl.Deny(acl.Everyone, write, acl.Topic("orders-archive"))
	east.Grant(grant, frozen)
	w := testpair.Found(t, east, west, scope.Scope{})
	stop := w.Duty(acls.Follow)
	awaitShared(w, 2)
	must(t, app.Offer("orders"))
	refused("under a mirrored denial", "orders-archive")

	must(t, fence.Shut(t.Context(), w.Target, "test", []string{"orders"}))
	reaches, err := fence.Admit(t.Context(), w.Target, "test", []string{"orders"})
	if must(t, err); reaches["orders"] != ledger.FencedFully {
		t.Errorf("the fence is %v", reaches)
	}
	refused("behind the fence", "orders")
	must(t, west.Offer("orders"))

	stop()
	back := turn(t, w)
	must(t, errors.Join(app.Offer("orders"), west.HasACLs(grant, frozen)))
	added := alice(read, group, "billing")
	west.Grant(added)
	west.Revoke(grant)
	refused("after a revocation", "orders")
	back.Duty(acls.Follow)
	await(t, east, []acl.Binding{frozen, added})
}
