package groups_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func trim(d *direction, c *testkafka.Cluster, p kafka.Partition, offset stream.Offset) {
	var offsets kadm.Offsets
	offsets.AddOffset(p.Topic, p.Index, int64(offset), -1)
	deleted, err := c.Admin.DeleteRecords(d.Context(), offsets)
	d.must(errors.Join(err, deleted.Error()))
}

// stall stops the copying of records, but not of groups.
func stall(d *direction) (resume func()) {
	fault := d.source.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: orders.Topic, Err: kerr.NotLeaderForPartition, Count: -1})
	d.must(fault.Wait(d.Context(), 1))
	return fault.Remove
}

func TestAGroupPastExpiredRecordsReadsExactlyTheNewOnes(t *testing.T) {
	d := between(t, fake, fake)
	d.source.Produce(testkafka.Numbered(orders, 0, 5000)...)
	d.source.Commit("billing", orders, 5000)
	trim(d, d.source, orders, 5000)
	d.work()
	d.target.AwaitCommitted("billing", orders, 0)
	d.source.Produce(testkafka.Numbered(orders, 5000, 5010)...)
	d.awaitCopied(orders)
	d.stays("billing", orders, 5000)
	if n := len(d.target.Read(kafka.End, orders)); n != 10 {
		t.Fatalf("the target has %d records", n)
	}
}

func TestACaughtUpGroupOfAnIdleTopicHasNoLag(t *testing.T) {
	d := between(t, holdfast, fake)
	d.work()
	d.fill(orders, 0, 7)
	// A consumer commits the offset after its last record, which is short of the markers.
	d.source.Commit("billing", orders, at(t, d.source, orders, 6)+1)
	d.awaitCopied(orders)
	d.target.AwaitCommitted("billing", orders, d.target.Edge(kafka.End, orders))
}

func TestTimestampsDoNotMatter(t *testing.T) {
	d := between(t, fake, fake)
	d.fill(orders, 5000, 5010)
	records, now := testkafka.Numbered(orders, 0, 2000), time.Now()
	for i, r := range records {
		r.Timestamp = now.Add(-time.Duration(max(i-999, 0)) * time.Second)
	}
	d.source.Produce(records...)
	d.put("same", orders, 500)
	d.put("falling", orders, 1500)
	d.work()
	d.awaitCopied(orders)
	d.await("same", orders, 500)
	d.await("falling", orders, 1500)
}

func TestThousandsOfGroupsFollowOrAreListedAndThenNothingIsWritten(t *testing.T) {
	const count = 4000
	d := between(t, fake, fake)
	d.fill(orders, 0, 300)
	end, random, positions := d.source.Edge(kafka.End, orders), rand.New(rand.NewPCG(4, 0)), map[string]stream.Offset{}
	var names []string
	for i := range count {
		name := fmt.Sprint("group-", i)
		names, positions[name] = append(names, name), stream.Offset(random.Int64N(int64(end)+1))
		d.source.Commit(name, orders, positions[name])
	}
	denial := d.target.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.AddOffsetsToTxn}, Group: "group-7", Err: kerr.GroupAuthorizationFailed, Count: -1})
	refusal := d.target.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Group: "group-8", Err: kerr.OffsetMetadataTooLarge, Count: -1})
	d.work()
	d.awaitCopied(orders)
	note := d.land()
	if e := note.Exceptions; note.Groups != count || len(e) != 2 || e[0].Group != "group-7" || e[0].Reason != ledger.GroupDenied ||
		e[1].Group != "group-8" || !strings.Contains(e[1].Message, "OFFSET_METADATA_TOO_LARGE") {
		t.Fatalf("the answer is %+v", note)
	}
	denial.Remove()
	refusal.Remove()
	if note := d.land(); len(note.Exceptions) > 0 {
		t.Fatalf("the answer is %+v", note)
	}
	here, there := d.source.Read(kafka.Stable, orders), d.target.Read(kafka.End, orders)
	unread := func(records []*kgo.Record, from stream.Offset) int {
		return len(slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return r.Offset < int64(from) }))
	}
	for name, got := range d.target.Commits(t.Context(), kafka.Stable, names...) {
		if commit, has := got.At[orders]; !has || unread(there, commit.Offset) != unread(here, positions[name]) {
			t.Fatalf("%s is at %d in the source, and has %+v in the target", name, positions[name], got)
		}
	}

	// A final pass asks the target about every group.
	notes := kafka.Partition{Topic: d.pair.Target.Topic(), Index: int32(ledger.Notes)}
	before := d.target.Edge(kafka.End, notes)
	commits := d.target.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit}, Observe: true, Count: -1})
	d.land()
	d.land()
	for _, r := range d.target.Read(kafka.End, notes) {
		if key := string(r.Key); r.Offset >= int64(before) && strings.HasPrefix(key, "group") && key != "groups answer" {
			t.Fatalf("%q was written while nothing changed", key)
		}
	}
	if n := commits.Hits(); n > 0 {
		t.Fatalf("%d commits were made while nothing changed", n)
	}
}

func TestMetadataIsKeptUnderAnotherNameAndTheEpochIsNot(t *testing.T) {
	d := between(t, fake, holdfast)
	d.scope = scope.Scope{
		Names:  scope.Names{Prefix: "east."},
		Groups: scope.Filter{Exclude: []*regexp.Regexp{regexp.MustCompile(`^local$`)}},
		Topics: scope.Filter{Exclude: []*regexp.Regexp{regexp.MustCompile(`^clicks$`)}},
	}
	renamed := kafka.Partition{Topic: "east.orders"}
	d.source.Create(clicks.Topic, 1)
	d.fill(orders, 0, 30)
	d.put("local", orders, 5)
	d.source.Commit("billing", clicks, 0)
	d.work()
	d.awaitCopied(renamed)
	for _, metadata := range []string{"état 1", "état 2"} {
		var offsets kadm.Offsets
		offsets.Add(kadm.Offset{Topic: orders.Topic, At: int64(at(t, d.source, orders, 25)), LeaderEpoch: 7, Metadata: metadata})
		d.must(d.source.Admin.CommitAllOffsets(t.Context(), "billing", offsets))
		d.stays("billing", renamed, 25)
		got, err := d.target.Admin.FetchOffsets(t.Context(), "billing")
		if one, _ := got.Lookup(renamed.Topic, 0); err != nil || len(got) != 1 || one.Metadata != metadata || one.LeaderEpoch != -1 {
			t.Fatalf("the target has %+v, %v", got, err)
		}
	}
	if got := d.target.Committed("local", renamed); got != testkafka.NoCommit {
		t.Fatalf("an excluded group is at %d", got)
	}
}

func TestAPositionIsKeptWithinTheTargetsLog(t *testing.T) {
	d := between(t, fake, fake)
	d.fill(orders, 0, 30)
	d.work()
	d.awaitCopied(orders)
	trim(d, d.target, orders, at(t, d.target, orders, 15))
	d.put("slow", orders, 3)
	d.await("slow", orders, 15)

	copied := d.target.Edge(kafka.End, orders)
	resume := stall(d)
	records := testkafka.Numbered(orders, 30, 50)
	d.source.Produce(records...)
	d.source.Commit("fast", orders, stream.Offset(records[10].Offset))
	if e := d.land().Exceptions; len(e) != 1 || e[0].Reason != ledger.GroupAhead || d.target.Committed("fast", orders) != copied {
		t.Fatalf("the exceptions are %+v, and the group is at %d of %d", e, d.target.Committed("fast", orders), copied)
	}
	resume()
	d.await("fast", orders, 40)
}

func TestAnOpenTransactionsOffsetsAreNotCopied(t *testing.T) {
	d := between(t, holdfast, fake)
	d.fill(orders, 0, 30)
	d.put("billing", orders, 5)
	w, err := d.source.NewWriter(t.Context(), "application")
	d.must(err)
	d.work()
	d.awaitCopied(orders)
	d.source.CommitIn(w, "billing", orders, at(t, d.source, orders, 25))
	d.stays("billing", orders, 5, ledger.GroupPending)
	d.must(w.End(t.Context(), true))
	d.stays("billing", orders, 25)
}

func TestExpiredOffsetsComeBackEvenWhileTheSourceIsDown(t *testing.T) {
	d := between(t, fake, fake)
	d.fill(orders, 0, 30)
	d.put("billing", orders, 15)
	d.work()
	d.awaitCopied(orders)
	for _, down := range []bool{false, true} {
		d.stays("billing", orders, 15)
		if down {
			d.source.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListGroups}, TopLevel: true, Err: kerr.ClusterAuthorizationFailed, Count: -1})
			d.awaitNote(func(n ledger.GroupsNote) bool { return strings.Contains(n.Problem, "list the groups of east") })
		}
		_, err := d.target.Admin.DeleteGroup(t.Context(), "billing")
		d.must(err)
		d.await("billing", orders, 15)
	}
}

func TestARewindFollowsAcrossARestartButProgressInTheTargetStays(t *testing.T) {
	d := between(t, fake, fake)
	d.fill(orders, 0, 50)
	stop := d.work()
	d.awaitCopied(orders)
	for _, group := range []string{"rewound", "recreated", "rehearsed"} {
		d.put(group, orders, 30)
		d.await(group, orders, 30)
	}
	_, err := d.source.Admin.DeleteGroup(t.Context(), "recreated")
	d.must(err)
	d.stays("recreated", orders, 30)
	stop()
	d.put("rewound", orders, 12)
	d.put("recreated", orders, 2)
	d.target.Commit("rehearsed", orders, at(t, d.target, orders, 40))
	d.put("rehearsed", orders, 35)
	d.work()
	d.await("rewound", orders, 12)
	d.await("recreated", orders, 2)
	d.stays("rehearsed", orders, 40, ledger.GroupKept)
	d.put("rehearsed", orders, 45)
	d.stays("rehearsed", orders, 45)
	d.put("rehearsed", orders, 1)
	d.stays("rehearsed", orders, 1)
}

func TestALiveGroupIsNeverMoved(t *testing.T) {
	for name, c := range map[string]struct {
		target func(*testing.T, string) *testkafka.Cluster
		member []kgo.Opt
	}{
		"classic": {target: holdfast},
		"KIP-848": {fake, []kgo.Opt{kgo.ServerSideBalancer()}},
	} {
		t.Run(name, func(t *testing.T) {
			d := between(t, fake, c.target)
			d.fill(orders, 0, 50)
			d.put("billing", orders, 10)
			d.work()
			d.awaitCopied(orders)
			d.await("billing", orders, 10)
			// The member joins after the first look, and before the offsets arrive.
			var leave func()
			d.gate.During(t, kmsg.TxnOffsetCommit, "billing", func() { d.put("billing", orders, 20) }, func() { leave = d.target.Join("billing", orders.Topic, c.member...) })
			d.put("other", orders, 5)
			d.stays("billing", orders, 10, ledger.GroupLive)
			d.await("other", orders, 5)
			leave()
			d.await("billing", orders, 20)
		})
	}
}

func TestACommitInTheTargetIsNotOverwrittenByOneOnItsWay(t *testing.T) {
	d := between(t, fake, holdfast)
	d.fill(orders, 0, 50)
	d.put("billing", orders, 10)
	d.work()
	d.awaitCopied(orders)
	d.await("billing", orders, 10)
	own := at(t, d.target, orders, 40)
	d.gate.During(t, kmsg.TxnOffsetCommit, "billing", func() { d.put("billing", orders, 20) }, func() { d.target.Commit("billing", orders, own) })
	d.stays("billing", orders, 40, ledger.GroupKept)
}

func TestNoWorkerMovesAGroupAfterAPromotion(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
		t.Run(key.Name(), func(t *testing.T) {
			d := between(t, fake, holdfast)
			d.fill(orders, 0, 50)
			d.put("billing", orders, 10)
			d.work()
			d.awaitCopied(orders)
			d.stays("billing", orders, 10)
			d.gate.During(t, key, d.pair.Target.GroupsID(), func() { d.put("billing", orders, 20) }, func() { d.promote() })
			d.stays("billing", orders, 10)
			d.awaitNote(func(n ledger.GroupsNote) bool { return n.Groups == 0 && n.Problem == "" })
		})
	}
}

func TestGroupsFollowBackAfterAFailoverWithNoEcho(t *testing.T) {
	d := between(t, fake, fake)
	back := d.reversed()
	d.fill(orders, 0, 50)
	stop := d.work()
	d.awaitCopied(orders)
	trim(d, d.target, orders, at(t, d.target, orders, 5))
	for group, number := range map[string]int{"stopped": 20, "rewound": 40, "moving": 40, "raised": 2, "stranded": 40, "unshipped": 40} {
		d.put(group, orders, number)
	}
	resume, tail := stall(d), testkafka.Numbered(orders, 50, 60)
	d.source.Produce(tail...)
	d.source.Commit("clamped", orders, stream.Offset(tail[7].Offset))
	d.land()
	stop()
	resume()
	d.put("stranded", orders, 55)
	d.put("unshipped", orders, 45)
	d.promote()

	back.fill(orders, 100, 130)
	back.put("rewound", orders, 13)
	back.put("clamped", orders, 13)
	back.put("moving", orders, 115)
	d.work()
	back.work()
	back.awaitCopied(orders)
	back.stays("stopped", orders, 20)
	back.stays("rewound", orders, 13)
	back.stays("moving", orders, 115)
	back.stays("raised", orders, 2, ledger.GroupKept)
	back.stays("stranded", orders, 55, ledger.GroupKept)
	back.stays("clamped", orders, 57, ledger.GroupKept)
	back.stays("unshipped", orders, 45, ledger.GroupKept)
	d.stays("moving", orders, 115)
	d.stays("stranded", orders, 40)

	// In the third term the first direction has them again, at positions of both earlier terms.
	back.promote()
	d.fill(orders, 200, 210)
	d.awaitCopied(orders)
	d.put("rewound", orders, 122)
	d.put("moving", orders, 31)
	d.put("stopped", orders, 205)
	d.stays("rewound", orders, 122)
	d.stays("moving", orders, 31)
	d.stays("stopped", orders, 205)
	d.stays("stranded", orders, 100)
	back.stays("moving", orders, 31)
}

func TestEachTopicOfAGroupFollowsFromWhereItIsActive(t *testing.T) {
	d := between(t, fake, fake)
	back := d.reversed()
	d.source.Create(clicks.Topic, 1)
	for _, p := range []kafka.Partition{orders, clicks} {
		d.fill(p, 0, 50)
		d.put("both", p, 10)
	}
	d.work()
	d.awaitCopied(orders)
	d.awaitCopied(clicks)
	d.land()
	d.promote(clicks.Topic)
	back.work()
	back.awaitCopied(clicks)
	d.put("both", orders, 20)
	back.put("both", clicks, 30)
	d.stays("both", orders, 20)
	back.stays("both", clicks, 30)
	d.stays("both", clicks, 30)

	// Members in the target hold all of the group's offsets there, whichever topics they read.
	leave := d.target.Join("both", clicks.Topic)
	d.put("both", orders, 25)
	d.stays("both", orders, 20, ledger.GroupLive)
	d.stays("both", clicks, 30)
	leave()
	d.await("both", orders, 25)
}

func TestAMapIsNotUsedForATopicThatWasMadeAgain(t *testing.T) {
	d := between(t, fake, fake)
	d.fill(orders, 0, 30)
	d.put("billing", orders, 25)
	stop := d.work()
	d.awaitCopied(orders)
	d.await("billing", orders, 25)
	stop()
	_, err := d.source.Admin.DeleteTopic(t.Context(), orders.Topic)
	d.must(err)
	d.source.Create(orders.Topic, 1)
	d.source.Produce(testkafka.Numbered(orders, 100, 150)...)
	d.source.Commit("billing", orders, 3)
	d.work()
	d.stays("billing", orders, 25, ledger.GroupUnmapped)
}
