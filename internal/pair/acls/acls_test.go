package acls_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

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

const (
	read, write      = kmsg.ACLOperationRead, kmsg.ACLOperationWrite
	topic, group, id = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId
)

var must = testpair.Must

// alice is a grant to her. A name that ends in + is a prefix.
func alice(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) acl.Binding {
	name, prefixed := strings.CutSuffix(name, "+")
	return acl.Allow("User:alice", op, acl.Pattern{Kind: kind, Name: name, Prefixed: prefixed})
}

func await(t *testing.T, c *testkafka.Cluster, want ...[]acl.Binding) {
	t.Helper()
	testkafka.Await(t, func() error { return c.HasACLs(slices.Concat(want...)...) })
}

func awaitShared(w testpair.Way, n int) ledger.ACLsNote {
	return testpair.Await(w, ledger.ACLsDuty, "", func(note ledger.ACLsNote) bool { return note.Shared == n && note.Problem == "" })
}

func patterns(t *testing.T, text string) []*regexp.Regexp {
	r, err := scope.Whole(text)
	must(t, err)
	return []*regexp.Regexp{r}
}

// turn promotes the target, tells the source, and returns the other direction.
func turn(t *testing.T, w testpair.Way, topics ...string) testpair.Way {
	w.Promote(topics...)
	reign, err := w.Target.Reign()
	must(t, err)
	must(t, w.Reversed().Create(t.Context(), "test"))
	must(t, w.Source.Learn(t.Context(), "test", reign))
	return w.Back()
}

func TestTenThousandUnchangedACLsCauseNoWriteAndARevocationFollows(t *testing.T) {
	t.Parallel()
	east, west := testkafka.StartGuarded(t, "east"), testkafka.StartGuarded(t, "west")
	var all []acl.Binding
	for i := range 5000 {
		all = append(all, alice(read, topic, fmt.Sprint("topic-", i)), alice(write, topic, fmt.Sprint("topic-", i)))
	}
	east.Grant(all...)
	w := testpair.Found(t, east, west, scope.Scope{})
	stop := w.Duty(acls.Follow)
	awaitShared(w, len(all))
	must(t, west.HasACLs(all...))
	stop()
	w.Duty(acls.Follow)
	w.WantQuiet(east, west, func() { w.Passes(east, kmsg.DescribeACLs, 3) })
	east.Revoke(all[0])
	awaitShared(w, len(all)-1)
	must(t, west.HasACLs(all[1:]...))
}

func TestOnlyACLsInScopeFollowAndOnlySharedOnesAreRevoked(t *testing.T) {
	t.Parallel()
	east, west := testkafka.StartGuarded(t, "east"), testkafka.StartGuarded(t, "west")
	denial := acl.Binding{Pattern: acl.Topic("orders"), Principal: "User:bob", Host: "10.0.0.7", Operation: read, Deny: true}
	same := []acl.Binding{alice(read, group, "billing"), alice(read, group, "bil+"), alice(read, group, "*"), alice(write, id, "till-+")}
	scoped := []acl.Binding{alice(write, topic, "orders"), alice(read, topic, "ord+"), alice(kmsg.ACLOperationDescribe, topic, "*"), denial}
	east.Grant(slices.Concat(same, scoped, []acl.Binding{
		alice(read, topic, "scratch"), alice(read, topic, "scr+"), alice(read, topic, "orders-tmp+"), alice(read, group, "other+"),
		alice(read, group, "other"), alice(read, topic, "__holdfast+"), alice(kmsg.ACLOperationAlter, kmsg.ACLResourceTypeCluster, "kafka-cluster"),
	})...)
	own := []acl.Binding{alice(kmsg.ACLOperationDelete, topic, "east.orders")}
	west.Grant(own[0], same[0])
	w := testpair.Found(t, east, west, scope.Scope{
		Topics: scope.Filter{Include: patterns(t, "(orders|clicks).*"), Exclude: patterns(t, "orders-tmp.*")},
		Groups: scope.Filter{Include: patterns(t, "billing.*")},
		Names:  scope.Names{Prefix: "east.", Renamed: map[string]string{"orders-eu": "sales"}},
	})
	w.Duty(acls.Follow)
	denial.Name = "east.orders"
	await(t, west, own, same, []acl.Binding{
		alice(write, topic, "east.orders"), alice(read, topic, "east.ord+"), alice(kmsg.ACLOperationDescribe, topic, "east.+"), denial,
		alice(read, topic, "sales"), alice(kmsg.ACLOperationDescribe, topic, "sales"),
	})
	east.Revoke(slices.Concat(same, scoped)...)
	await(t, west, own)
}

func TestTwoLiveDirectionsNeitherFightNorEcho(t *testing.T) {
	t.Parallel()
	east, west := testkafka.StartGuarded(t, "east"), testkafka.StartGuarded(t, "west")
	wide, stays := alice(read, topic, "ord+"), alice(write, topic, "clicks")
	east.Grant(wide, stays, alice(write, topic, "orders"))
	w := testpair.Found(t, east, west, scope.Scope{Names: scope.Names{Renamed: map[string]string{"orders": "sales"}}})
	w.Duty(acls.Follow)
	awaitShared(w, 4)
	back := turn(t, w, "orders")

	// This is revoked before the other direction has ever run, and the first must not forget it meanwhile.
	west.Revoke(alice(write, topic, "sales"))
	west.Grant(alice(kmsg.ACLOperationAlter, topic, "sales"), alice(read, group, "local"))
	w.Passes(east, kmsg.DescribeACLs, 3)
	back.Duty(acls.Follow)
	east.Revoke(stays)
	await(t, east, []acl.Binding{wide, alice(kmsg.ACLOperationAlter, topic, "orders")})
	await(t, west, []acl.Binding{wide, alice(read, topic, "sales"), alice(kmsg.ACLOperationAlter, topic, "sales"), alice(read, group, "local")})
	awaitShared(w, 1)
	awaitShared(back, 2)
	// A revoked ACL is forgotten a pass later.
	w.Passes(east, kmsg.DescribeACLs, 4)
	w.WantQuiet(east, west, func() { back.WantQuiet(west, east, func() { w.Passes(east, kmsg.DescribeACLs, 4) }) })
}

func TestAFormerActiveKeepsTheACLsThatItsStandbyRefused(t *testing.T) {
	t.Parallel()
	east, west := testkafka.StartGuarded(t, "east"), testkafka.StartGuarded(t, "west")
	grant := alice(read, topic, "orders")
	east.Grant(grant)
	west.Grant(testkafka.WorkerRights("User:mirror")...)
	west.Grant(acl.Deny("User:mirror", kmsg.ACLOperationAlter, acl.Pattern{Kind: kmsg.ACLResourceTypeCluster, Name: "kafka-cluster"}))
	w := testpair.Found(t, east, west.User("mirror"), scope.Scope{})
	stop := w.Duty(acls.Follow)
	testpair.Await(w, ledger.ACLsDuty, "", func(note ledger.ACLsNote) bool { return note.Missing == 1 })
	w.Passes(east, kmsg.DescribeACLs, 3)
	stop()
	back := turn(t, w)
	back.Duty(acls.Follow)
	awaitShared(back, 0)
	must(t, east.HasACLs(grant))
}

func TestFencesAreNeitherCopiedNorTakenForCopies(t *testing.T) {
	t.Parallel()
	east, west := testkafka.StartGuarded(t, "east"), testkafka.StartGuarded(t, "west")
	w := testpair.Found(t, east, west, scope.Scope{})
	must(t, w.Reversed().Create(t.Context(), "test"))
	frozen := acl.Deny(acl.Everyone, write, acl.Topic("archive"))
	must(t, fence.Apply(t.Context(), w.Source, "test", fence.Fence{Topics: []string{"orders"}}))
	must(t, fence.Apply(t.Context(), w.Target, "test", fence.Fence{Topics: []string{"archive"}}))
	east.Grant(frozen)
	w.Duty(acls.Follow)
	awaitShared(w, 1)
	must(t, fence.Lift(t.Context(), w.Target, "test", func(string) bool { return true }))
	must(t, west.HasACLs(frozen))
}

func TestCopyingDoesNotLockTheWorkerOut(t *testing.T) {
	t.Parallel()
	east, west := testkafka.StartGuarded(t, "east"), testkafka.StartGuarded(t, "west")
	groups := acl.Pattern{Kind: group, Name: acl.Wildcard}
	rights := testkafka.WorkerRights("User:mirror")
	public, own := acl.Allow(acl.Everyone, read, groups), acl.Allow("User:mirror", read, groups)
	east.Grant(slices.Concat(rights, []acl.Binding{public, acl.Deny(acl.Everyone, write, acl.Topic("archive")), acl.Deny("User:mirror", read, acl.Topic("x"))})...)
	west.Grant(append(rights, public)...)
	west.Revoke(own)
	w := testpair.Found(t, east, west.User("mirror"), scope.Scope{})
	w.Duty(acls.Follow)
	if note := awaitShared(w, 1); note.Missing != 1 || len(note.Differs) != 1 || !strings.Contains(note.Differs[0], "would stop the workers") {
		t.Errorf("the note is %+v", note)
	}
	east.Revoke(append(rights, public)...)
	await(t, west, rights)
}

func TestAClusterWithoutACLsIsNotedAndAMissingRightIsAProblem(t *testing.T) {
	t.Parallel()
	east := testkafka.StartGuarded(t, "east")
	east.Grant(alice(read, topic, "orders"))
	holdfast := testkafka.Reach(t, kafka.Endpoint{Name: "holdfast", Bootstrap: testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1}).Bootstrap()})
	weak := testkafka.StartGuarded(t, "weak")
	weak.Grant(testkafka.WorkerRights("User:mirror")...)
	cluster := acl.Pattern{Kind: kmsg.ACLResourceTypeCluster, Name: "kafka-cluster"}
	weak.Grant(acl.Deny("User:mirror", kmsg.ACLOperationAlter, cluster))
	for _, c := range []struct {
		source, target *testkafka.Cluster
		off, problem   string
		missing        int
	}{
		{east, holdfast, "holdfast: it has no authorizer", "", 1},
		{testkafka.StartUnguarded(t, "open"), testkafka.StartGuarded(t, "west"), "open: it has no authorizer", "", 0},
		{east, weak.User("mirror"), "", "allow Alter on the cluster", 1},
	} {
		w := testpair.Found(t, c.source, c.target, scope.Scope{})
		w.Duty(acls.Follow)
		note := testpair.Await(w, ledger.ACLsDuty, "", func(ledger.ACLsNote) bool { return true })
		if note.Off != c.off || note.Missing != c.missing || !strings.Contains(note.Problem, c.problem) || (c.problem == "") != (note.Problem == "") {
			t.Errorf("from %s to %s the note is %+v", c.source.Name, c.target.Name, note)
		}
	}
}
