//go:build compat

package pairs

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/peers"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testkafka"
)

// These tests hold what mirroring assumes of Kafka's group coordinator. Their worker runs in this
// process, so that one of its requests can be held back.

// following is a worker between two clusters, with one partition of 1,000 records copied.
type following struct {
	*testing.T
	source, target *testkafka.Cluster
	ledger         *ledger.Ledger
	gate           testkafka.Gate
	// first is the target's offset of the source's 0.
	first stream.Offset
}

var followed = kafka.Partition{Topic: "followed"}

// follow has the worker reach the target as a user, if one is given.
func follow(t *testing.T, east, west *cluster, user peers.User) *following {
	f := &following{
		T:      t,
		source: testkafka.Reach(t, kafka.Endpoint{Name: east.name, Bootstrap: east.bootstrap}),
		target: testkafka.Reach(t, kafka.Endpoint{Name: west.name, Bootstrap: west.bootstrap}),
	}
	east.create(t, followed.Topic, 1)
	f.source.Produce(testkafka.Numbered(followed, 0, 1000)...)
	cfg := copying.Config{Source: f.source.Endpoint, Target: f.target.Endpoint, Name: "worker", Standing: true, FromOrigin: true}
	if cfg.Target.Options = []kgo.Opt{f.gate.Option()}; user != "" {
		cfg.Target.Options, cfg.Scope.NoACLs = append(cfg.Target.Options, west.kafka.As(user)...), true
	}
	testkafka.Go(t, func(ctx context.Context, logger *slog.Logger) error {
		cfg.Logger = logger
		return copying.Run(ctx, cfg)
	})
	pair, err := ledger.Connect(t.Context(), f.source.Endpoint, f.target.Endpoint)
	must(t, err)
	t.Cleanup(pair.Close)
	f.ledger = pair.Target
	eventually(t, func() error {
		if err := f.ledger.Sync(t.Context()); err != nil {
			return err
		}
		c, err := f.ledger.Copy(followed)
		return unless(c != nil && c.Done.Source == 1000, "the head is %+v, %v", c, err)
	})
	f.first = stream.Offset(f.target.Read(kafka.End, followed)[0].Offset)
	return f
}

func (f *following) move(group string, to stream.Offset) {
	f.Helper()
	f.source.Commit(group, followed, to)
	f.target.AwaitCommitted(group, followed, f.first+to)
}

// stays holds that a whole pass leaves a group at a record, and for which reasons.
func (f *following) stays(group string, at stream.Offset, reasons ...ledger.GroupReason) {
	f.Helper()
	note := testkafka.LandGroups(f.T, f.ledger)
	var got []ledger.GroupReason
	for _, e := range note.Exceptions {
		if e.Group == group {
			got = append(got, e.Reason)
		}
	}
	if offset := f.target.Committed(group, followed); offset != f.first+at || !slices.Equal(got, reasons) {
		f.Fatalf("group %s is at %d with exceptions %+v, not at %d with %v", group, offset, note.Exceptions, f.first+at, reasons)
	}
}

func TestKafkaLeavesLiveGroupsToUsToSpare(t *testing.T) {
	east, west := kafkas(t)
	f := follow(t, east, west, "")
	for group, member := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		f.move(group, 10)
		var leave func()
		f.gate.During(t, kmsg.TxnOffsetCommit, group, func() { f.source.Commit(group, followed, 20) }, func() { leave = f.target.Join(group, followed.Topic, member...) })
		f.stays(group, 10, ledger.GroupLive)
		if listed, err := f.target.ListGroups(t.Context()); err != nil || listed[group].Type != group {
			t.Fatalf("the groups are %+v, %v", listed, err)
		}

		// The coordinator itself would have let the commit through.
		w, err := f.target.NewWriter(t.Context(), "careless")
		must(t, err)
		f.target.CommitIn(w, group, followed, f.first+15)
		must(t, w.End(t.Context(), true))
		f.target.AwaitCommitted(group, followed, f.first+15)
		leave()
		f.target.AwaitCommitted(group, followed, f.first+20)
	}

	// A commit that comes after the last look wins over the pending one.
	f.move("simple", 10)
	f.stays("simple", 10)
	f.gate.During(t, kmsg.EndTxn, f.ledger.GroupsID(), func() { f.source.Commit("simple", followed, 20) }, func() { f.target.Commit("simple", followed, f.first+40) })
	f.stays("simple", 40, ledger.GroupKept)
}

func TestKafkaShowsNoPendingOffset(t *testing.T) {
	east, west := kafkas(t)
	f := follow(t, east, west, "")
	f.move("billing", 10)
	w, err := f.source.NewWriter(t.Context(), "application")
	must(t, err)
	f.source.CommitIn(w, "billing", followed, 20)
	f.stays("billing", 10, ledger.GroupPending)
	must(t, w.End(t.Context(), true))
	f.stays("billing", 20)
}

func TestKafkaFencesAGroupsCommitAtEveryStep(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
		t.Run(key.Name(), func(t *testing.T) {
			east, west := kafkas(t)
			f := follow(t, east, west, "")
			f.move("billing", 10)
			l := f.ledger
			f.gate.During(t, key, l.GroupsID(), func() { f.source.Commit("billing", followed, 20) }, func() {
				must(t, l.Edit(t.Context(), "test", func() ([]ledger.Record, error) {
					reign, err := l.Reign()
					return []ledger.Record{reign.Promote(l.Self).Record()}, err
				}))
				must(t, lane.Seal(t.Context(), l, "test"))
			})
			f.stays("billing", 10)
		})
	}
}

func TestAGroupThatKafkaDeniesHoldsUpNoOther(t *testing.T) {
	east, west := kafkas(t)
	west.grant(t, allow(peers.Mirror, kadm.OpAll))
	denial := kadm.NewACLs().Deny(peers.Mirror.Principal()).Groups("denied").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead)
	west.grant(t, denial)
	f := follow(t, east, west, peers.Mirror)
	f.source.Commit("denied", followed, 10)
	f.move("allowed", 20)
	f.stays("denied", testkafka.NoCommit-f.first, ledger.GroupDenied)
	_, err := west.admin.DeleteACLs(t.Context(), denial.DenyHosts())
	must(t, err)
	f.target.AwaitCommitted("denied", followed, f.first+10)
}

func TestOffsetsThatKafkaExpiresComeBack(t *testing.T) {
	east, _ := kafkas(t)
	west := reach(t, "west", peers.StartClusters(t, peers.Options{Settings: []string{"offsets.retention.minutes=1", "offsets.retention.check.interval.ms=1000"}})[0])
	f := follow(t, east, west, "")
	f.move("idle", 10)
	// The offset is gone only until the next sweep, which the lengthening pauses of eventually could miss.
	for began := time.Now(); f.target.Committed("idle", followed) != testkafka.NoCommit; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("the offset has not expired after %v", patience)
		}
	}
	f.target.AwaitCommitted("idle", followed, f.first+10)
}

func TestOneCommitFollowsAmongThousandsOfGroups(t *testing.T) {
	east, west := kafkas(t)
	f := follow(t, east, west, "")
	made := 0
	for _, groups := range []int{1, 4000} {
		for ; made < groups; made++ {
			f.source.Commit(fmt.Sprint("group-", made), followed, 1)
		}
		f.stays(fmt.Sprint("group-", groups-1), 1)
		var took []time.Duration
		for to := range stream.Offset(40) {
			began := time.Now()
			f.move("group-0", 2+to)
			took = append(took, time.Since(began).Round(time.Millisecond))
		}
		slices.Sort(took)
		t.Logf("among %d groups, a commit followed in %v at the median of %d, and %v at most", groups, took[len(took)/2], len(took), took[len(took)-1])
	}

	// Consumers commit every 5 s by default, so all of them together make 800 commits a second.
	var busy sync.WaitGroup
	began, lateness := time.Now(), make([]time.Duration, made/100)
	for i := range made {
		time.Sleep(time.Until(began.Add(5 * time.Second * time.Duration(i) / time.Duration(made))))
		busy.Go(func() {
			group := fmt.Sprint("group-", i)
			if f.source.Commit(group, followed, 500); i%100 == 0 {
				committed := time.Now()
				f.target.AwaitCommitted(group, followed, f.first+500)
				lateness[i/100] = time.Since(committed).Round(time.Millisecond)
			}
		})
	}
	busy.Wait()
	slices.Sort(lateness)
	t.Logf("while all committed in 5 s, one followed in %v at the median of %d, and %v at most", lateness[len(lateness)/2], len(lateness), lateness[len(lateness)-1])
}
