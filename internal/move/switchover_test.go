package move_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/regions"
)

func TestASwitchoverThereAndBackUnderLoadKeepsEveryRecordAndPosition(t *testing.T) {
	p := startPair(t)
	p.worker(p.east)
	next := 10
	for i, way := range [][2]*site{{p.east, p.west}, {p.west, p.east}} {
		from, to := way[0], way[1]
		var writing sync.WaitGroup
		producer := from.app.NewClient(kgo.DisableIdempotentWrite())
		writing.Go(func() {
			for producer.ProduceSync(t.Context(), testkafka.Numbered(orders, next, next+1)...).FirstErr() == nil && kafka.Pause(t.Context(), 5*time.Millisecond) {
				next++
			}
		})
		from.Commit("billing", orders, offsetOf(from, 6+i))
		entry := p.move(switchover(to))
		writing.Wait()
		if entry.Outcome != decide.Done || int(entry.Term) != 2+i || entry.Lost != nil {
			t.Fatalf("the entry is %+v", entry)
		}
		if got := keys(to, orders); len(got) != next || got[next-1] != fmt.Sprint(next-1) {
			t.Fatalf("%d records were acknowledged, and %s has %q", next, to.Name, got)
		}
		p.wantNext(to, "billing", fmt.Sprint(6+i))
		p.wantFenced(from, "clicks")
		p.wantOpen(to, "clicks")
		if s := p.awaitCopy(); s.Active != to.Name || s.Term != 2+i || s.Bootstrap != to.Bootstrap[0] || s.Mirror[0].Fence == "" || len(s.Tails) > 0 {
			t.Fatalf("the status is %+v", s)
		}
		p.wantSame(orders)
		p.wantSame(clicks)
		if again := p.plan(switchover(to)); again.State != failover.PlanAlreadyActive {
			t.Errorf("a repeat would be %s", again.State)
		}
	}
	p.wantHistory("switchover done 2", "switchover done 3")
}

func TestASwitchoverThatCrashedAtAnyStepResumes(t *testing.T) {
	t.Parallel()
	for _, step := range []string{decide.StepRequested, decide.StepDraining, move.StepDrained, move.StepGroupsLanded, decide.StepPromoted} {
		t.Run(step, func(t *testing.T) {
			p := startPair(t)
			p.crash(switchover(p.west), step)
			if plan := p.plan(switchover(p.west)); plan.State != failover.PlanUnderWay && step != decide.StepPromoted {
				t.Errorf("the plan is %s", plan.State)
			}
			p.move(switchover(p.west))
			p.wantHistory("switchover done 2")
			p.wantSame(orders)
			p.wantNext(p.west, "billing", "4")
			p.wantFenced(p.east, "orders")
			p.wantOpen(p.west, "orders")
		})
	}
}

func TestAStewardEndsASwitchoverThatWasLeft(t *testing.T) {
	t.Parallel()
	t.Run("before the promotion", func(t *testing.T) {
		p := startPair(t)
		p.crash(switchover(p.west), decide.StepDraining)
		p.wantFenced(p.east, "orders")
		p.expire()
		p.await("it is rolled back", func(s failover.PairStatus) bool { return s.Operation == nil && s.Healthy && s.Term == 1 })
		p.wantOpen(p.east, "orders")
		p.wantHistory("switchover abandoned 1")
	})
	t.Run("after it", func(t *testing.T) {
		p := startPair(t)
		p.crash(switchover(p.west), decide.StepPromoted)
		p.await("it is finished", func(s failover.PairStatus) bool { return s.Operation == nil && s.Serving && s.Term == 2 })
		p.wantHistory("switchover done 2")
		p.wantFenced(p.east, "orders")
		p.wantOpen(p.west, "orders")
	})
}

func TestACarrierThatWakesAfterTheRollBackPromotesNothing(t *testing.T) {
	p := startPair(t)
	interrupt, stop := context.WithCancel(t.Context())
	stop()
	_, err := p.try(switchover(p.west), move.StepGroupsLanded, func() {
		_, err := p.client.Carry(interrupt, p.plan(switchover(p.west)), nil)
		wantWords(t, err, "rolled back")
		p.wantOpen(p.east, "orders")
	})
	wantWords(t, err, "rolled back", "east is still active")
	p.wantHistory("switchover abandoned 1")
	p.wantOpen(p.east, "orders")
}

func TestASwitchoverBackLiftsAFenceWhenNoWorkerRuns(t *testing.T) {
	p := startPair(t)
	p.crash(switchover(p.west), decide.StepDraining)
	p.stop()
	_, err := p.client.Plan(t.Context(), switchover(p.east))
	wantWords(t, err, "is under way")
	p.expire()
	p.move(switchover(p.east))
	p.wantOpen(p.east, "orders")
	p.wantHistory("switchover abandoned 1")
}

func TestTwoOperatorsGetOnePromotion(t *testing.T) {
	p := startPair(t)
	var operators sync.WaitGroup
	for _, plan := range []failover.PairPlan{p.plan(switchover(p.west)), p.plan(switchover(p.west))} {
		operators.Go(func() {
			if _, err := p.client.Carry(t.Context(), plan, nil); err != nil {
				t.Error(err)
			}
		})
	}
	operators.Wait()
	p.wantHistory("switchover done 2")
	p.wantFenced(p.east, "orders")
	p.wantOpen(p.west, "orders")
}

func TestAnOpenTransactionHoldsASwitchoverUp(t *testing.T) {
	p := startPair(t)
	producer := p.east.NewClient(kgo.TransactionalID("app"))
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(t.Context(), testkafka.Numbered(orders, 10, 12)...).FirstErr())
	m := switchover(p.west)
	wantWords(t, p.plan(m).Warnings, "transactions are open", "orders partition 0")
	const open = "transaction is still open in orders partition 0"
	p.timesOut(m, decide.StepDraining, func() { t.Error("east was fenced while a transaction hung") }, open)
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))

	// No fence stops this producer, so its next transaction is as one that began just before the fence.
	p.timesOut(m, decide.StepDraining, sync.OnceFunc(func() {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), testkafka.Numbered(orders, 12, 14)...).FirstErr())
	}), open)
	p.wantOpen(p.east, "clicks")
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	p.move(switchover(p.west))
	if got := keys(p.west, orders); len(got) != 14 {
		t.Errorf("west has %q", got)
	}
}

func TestASwitchoverWaitsForOffsetsInAnOpenTransaction(t *testing.T) {
	p := startPair(t)
	w, err := p.east.NewWriter(t.Context(), "app")
	must(t, err)
	p.east.CommitIn(w, "billing", orders, 8)
	p.timesOut(switchover(p.west), "", nil, `open transaction has offsets of group "billing"`)
	must(t, w.End(t.Context(), true))
	p.move(switchover(p.west))
	p.wantNext(p.west, "billing", "8")
}

func TestALiveGroupHoldsASwitchoverUpUnlessItMayReplay(t *testing.T) {
	p := startPair(t)
	p.east.Join("billing", "orders")
	m := switchover(p.west)
	if plan := p.plan(m); !slices.Equal(plan.LiveGroups, []string{"billing"}) {
		t.Errorf("the plan is %+v", plan)
	}
	p.timesOut(m, "", nil, `group "billing" is live in east`)
	p.wantOpen(p.east, "clicks")

	m.AllowReplay = true
	wantWords(t, p.move(m).Detail, "may replay")
	p.wantNext(p.west, "billing", "4")
}

func TestALiveGroupThatHasCommittedAllMoves(t *testing.T) {
	p := startPair(t)
	p.east.Commit("billing", orders, 10)
	p.east.Join("billing", "orders")
	p.move(switchover(p.west))
	p.west.Produce(testkafka.Numbered(orders, 10, 11)...)
	p.wantNext(p.west, "billing", "10")
}

func TestWhatAppearsDuringTheDrainMovesToo(t *testing.T) {
	p := startPair(t)
	late, added := kafka.Partition{Topic: "late"}, kafka.Partition{Topic: "orders", Index: 2}
	_, err := p.try(switchover(p.west), move.StepDrained, func() {
		p.east.Create(late.Topic, 1)
		p.east.app.Produce(testkafka.Numbered(late, 0, 3)...)
		_, err := p.east.Admin.UpdatePartitions(t.Context(), 3, added.Topic)
		must(t, err)
		p.east.Produce(testkafka.Numbered(added, 0, 3)...)
		p.east.Commit("billing", orders, 9)
	})
	must(t, err)
	p.wantSame(late)
	p.wantSame(added)
	p.wantNext(p.west, "billing", "9")
	p.wantFenced(p.east, late.Topic)
}

func TestSomeTopicsMoveAlone(t *testing.T) {
	p := startPair(t)
	p.worker(p.east)
	p.east.Commit("billing", clicks, 2)
	p.east.Commit("audit", orders, 1)
	m := switchover(p.west)
	m.Topics, m.Groups = "ord.*", "billing"
	wantWords(t, p.plan(m).Warnings, `group "billing" also reads clicks`, `not chosen`, `"audit"`)
	if entry := p.move(m); !slices.Equal(entry.Topics, []string{"orders"}) {
		t.Errorf("the entry is %+v", entry)
	}
	p.wantNext(p.west, "billing", "4")
	p.wantFenced(p.east, "orders")
	p.wantOpen(p.west, "orders")
	p.wantOpen(p.east, "clicks")
	if s := p.awaitCopy(); s.Active != "east" || !slices.Equal(s.Moved, []failover.MovedTopic{{Topic: "orders", Active: "west", Term: 2}}) || len(s.Mirror) != 2 {
		t.Errorf("the status is %+v", s)
	}
	p.wantSame(orders)
	p.wantSame(clicks)
	if again := p.plan(m); again.State != failover.PlanAlreadyActive {
		t.Errorf("a repeat would be %s", again.State)
	}
	m.Topics = "order"
	_, err := p.client.Plan(t.Context(), m)
	wantWords(t, err, "whole name of no mirrored topic")

	p.move(switchover(p.west))
	p.wantFenced(p.east, "clicks")
	p.wantOpen(p.west, "clicks")
	p.wantOpen(p.west, "orders")
	if s := p.awaitCopy(); s.Active != "west" || len(s.Moved) > 0 {
		t.Errorf("the status is %+v", s)
	}
	p.wantSame(orders)
	p.wantSame(clicks)
}

func TestWithoutAnAuthorizerTheLogEndsMustStandStill(t *testing.T) {
	t.Parallel()
	p := pairOf(t, unguarded(t, "east"), unguarded(t, "west"), nil)
	m := switchover(p.west)
	if plan := p.plan(m); plan.State != failover.PlanNeedsStop {
		t.Fatalf("the plan is %+v", plan)
	}
	_, err := p.try(m, "", nil)
	wantWords(t, err, "refused")

	writes, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	producer := p.east.NewClient()
	writing.Go(func() {
		for n := 10; kafka.Pause(writes, 100*time.Millisecond); n++ {
			if err := producer.ProduceSync(t.Context(), testkafka.Numbered(orders, n, n+1)...).FirstErr(); err != nil {
				t.Error(err)
			}
		}
	})
	m.ProducersStopped, m.Timeout = true, 4*time.Second
	_, err = p.try(m, "", nil)
	stop()
	writing.Wait()
	wantWords(t, err, "rolled back")

	m.Timeout = testkafka.Patience
	p.move(m)
	p.wantSame(orders)
}

func TestTheFenceIsLiftedWhenTheTargetIsLostDuringTheDrain(t *testing.T) {
	p := startPair(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, err := p.client.Carry(ctx, p.plan(switchover(p.west)), func(s failover.Step) {
		if s.Name == decide.StepDraining {
			p.west.Begin()
			interrupt()
		}
	})
	wantWords(t, err, "rolled back", "east is still active")
	p.wantOpen(p.east, "orders")
	p.west.End()
	p.await("the operation has ended", func(s failover.PairStatus) bool { return s.Healthy && s.Operation == nil && s.Term == 1 })
	p.wantHistory("switchover abandoned 1")
}

func TestTheReadinessCheckNamesTheRightsThatAreLacking(t *testing.T) {
	p := startPair(t)
	for i, s := range []*site{p.east, p.west} {
		s.Grant(acl.Allow("User:bob", kmsg.ACLOperationRead, acl.Topic(acl.Wildcard)))
		password := filepath.Join(t.TempDir(), "password")
		must(t, os.WriteFile(password, []byte("bob-secret"), 0o600))
		p.topology.Regions[i].SASL = &regions.SASL{Mechanism: "PLAIN", User: "bob", PasswordFile: password}
	}
	plan, err := p.operator().Plan(t.Context(), switchover(p.west))
	wantWords(t, err, "not ready")
	wantWords(t, plan.Blockers, "west does not allow us WRITE on topic orders", "east cannot be fenced", "--producers-stopped")
}

func TestASwitchoverThatCouldNotEndIsRefusedBeforeTheFence(t *testing.T) {
	p := startPair(t)
	leave := p.west.Join("billing", "orders")
	plan, err := p.client.Plan(t.Context(), switchover(p.west))
	if wantWords(t, err, "not ready", "have members in west", "billing"); plan.State != failover.PlanNotReady {
		t.Errorf("the plan is %s", plan.State)
	}
	leave()

	m := switchover(p.west)
	m.ExpectActive = "west"
	_, err = p.client.Plan(t.Context(), m)
	wantWords(t, err, "east is active, not west")

	p.stop()
	p.east.Produce(testkafka.Numbered(orders, 10, 17)...)
	s := p.await("the worker is missed", func(s failover.PairStatus) bool { return len(s.Mirror[0].Workers) == 0 && len(s.Mirror[0].Unheld) > 0 })
	if wantWords(t, s.Problems, "no worker copies from east to west"); s.Protected || *s.WouldLose.Records != 7 {
		t.Errorf("the status is %+v", s)
	}
	_, err = p.client.Plan(t.Context(), switchover(p.west))
	wantWords(t, err, "not ready", "no worker")
	p.wantHistory()
}

func TestAFenceThatIsRemovedDuringTheDrainIsAppliedAgain(t *testing.T) {
	p := startPair(t)
	_, err := p.try(switchover(p.west), move.StepGroupsLanded, func() {
		must(t, acl.Delete(t.Context(), p.east.Cluster.Cluster, acl.Deny(acl.Everyone, kmsg.ACLOperationWrite, acl.Topic("orders"))).Err())
	})
	must(t, err)
	p.wantFenced(p.east, "orders")
	p.wantSame(orders)
}
