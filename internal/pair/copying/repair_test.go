package copying_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/pair/lane"
	"github.com/holdfast/holdfast/internal/pair/repair"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func (d *direction) repair() repair.Pair { return repair.Pair{Pair: d.salvage()} }

func (d *direction) accept(topic string) repair.Acceptance {
	d.t.Helper()
	plan, err := d.repair().PlanAccept(d.t.Context(), topic, nil)
	if err == nil {
		plan, err = d.repair().Accept(d.t.Context(), plan, tester)
	}
	if err != nil {
		d.t.Fatal(err)
	}
	return plan
}

func (d *direction) reseed(topic string) repair.Reseed {
	d.t.Helper()
	plan, err := d.repair().PlanReseed(d.t.Context(), topic)
	if err == nil {
		plan, err = d.repair().Reseed(d.t.Context(), plan, tester)
	}
	if err != nil {
		d.t.Fatal(err)
	}
	return plan
}

// awaitReseeded returns once the head is that of another topic than the one that was deleted.
func (d *direction) awaitReseeded(done repair.Reseed) {
	d.t.Helper()
	d.awaitHead(first, func(c *ledger.Copy) bool { return c.TargetID != done.TopicID })
}

func requireRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("the error is %v, and should have %q", err, text)
	}
}

func (d *direction) deleteOrders(c *testkafka.Cluster) {
	d.t.Helper()
	if _, err := c.Admin.DeleteTopic(d.t.Context(), "orders"); err != nil {
		d.t.Fatal(err)
	}
}

// awaitNext waits until a group's next record in the target has a value.
func (d *direction) awaitNext(group, value string) {
	d.t.Helper()
	testkafka.Await(d.t, func() error {
		at, committed := d.target.Commits(d.t.Context(), kafka.Stable, group)[group].At[first]
		for _, r := range d.target.Read(kafka.End, first) {
			if committed && r.Offset >= int64(at.Offset) {
				if string(r.Value) == value {
					return nil
				}
				break
			}
		}
		return fmt.Errorf("%s is at %v, %t", group, at, committed)
	})
}

func (d *direction) actions() (actions []string) {
	d.t.Helper()
	s := d.salvage()
	history, err := ledger.History(s.Source, s.Target)
	if err != nil {
		d.t.Fatal(err)
	}
	for _, e := range history {
		actions = append(actions, fmt.Sprintf("%s %s %s", e.Action, e.Outcome, e.Detail))
	}
	return actions
}

func TestATrimmedPartitionGoesOnOnceItsLossIsAccepted(t *testing.T) {
	eachKind(t, func(t *testing.T, d *direction) {
		d.source.Create("orders", 1)
		d.source.Produce(testkafka.Numbered(first, 0, 100)...)
		stop := d.work()
		d.awaitCopied(first)
		stop()
		d.source.Produce(testkafka.Numbered(first, 100, 600)...)
		trimTo(t, d.source, first, 500)
		d.work()
		d.awaitFault(first, ledger.Trimmed)
		_, err := d.repair().PlanAccept(t.Context(), "orders", new(int32(1)))
		requireRefusal(t, err, "no partition 1")
		_, err = d.repair().PlanAccept(t.Context(), "order", nil)
		requireRefusal(t, err, "no topic")

		lost := offsetmap.Span{From: 100, To: 500}
		if done := d.accept("orders"); len(done.Faults) != 1 || done.Faults[0].Span != lost {
			t.Fatalf("accepted %+v", done)
		}
		if c := d.awaitCopied(first); !slices.Equal(c.Lost, []offsetmap.Span{lost}) {
			t.Fatalf("the head has lost %v", c.Lost)
		}
		requireValues(t, d.target, first, testkafka.Numbered(first, 0, 100), testkafka.Numbered(first, 500, 600))
		if actions := d.actions(); !d.accept("orders").Idle() || len(actions) != 2 || actions[1] != `mirror-accept done topic "orders": partition 0 trimmed 100-499` {
			t.Fatalf("the history is %q", actions)
		}

		// A reseed gives up what only the standby still has, and the groups follow.
		d.source.Commit("billing", first, 550)
		d.awaitNext("billing", "550")
		done := d.reseed("orders")
		if sole := done.OnlyStandby; len(sole) != 1 || sole[0].Why != "expired" || sole[0].Records != 100 || !slices.Equal(done.Groups, []string{"billing"}) {
			t.Fatalf("the reseed was %+v", done)
		}
		d.awaitReseeded(done)
		d.requireCopy(first)
		d.awaitNext("billing", "550")
	})
}

func TestARecreatedTopicIsCopiedWholeAfterAReseed(t *testing.T) {
	eachKind(t, func(t *testing.T, d *direction) {
		d.source.Create("orders", 1)
		d.source.Produce(testkafka.Numbered(first, 0, 1000)...)
		d.source.Commit("old", first, 900)
		stop := d.work()
		d.awaitCopied(first)
		d.awaitNext("old", "900")
		stop()
		d.deleteOrders(d.source)
		d.source.Create("orders", 2)
		d.source.Produce(testkafka.Numbered(first, 5000, 6500)...)
		d.source.Commit("new", first, 20)
		d.work()
		d.awaitFault(first, ledger.Recreated)
		_, err := d.repair().PlanAccept(t.Context(), "orders", nil)
		requireRefusal(t, err, "mirror reseed")
		requireValues(t, d.target, first, testkafka.Numbered(first, 0, 1000))

		done := d.reseed("orders")
		if sole := done.OnlyStandby; len(sole) != 1 || sole[0].Why != "recreated" || sole[0].Records < 1000 || done.ToCopy != 1500 {
			t.Fatalf("the reseed was %+v", done)
		}
		d.awaitReseeded(done)
		d.requireCopy(first)
		d.requireCopy(second)
		d.awaitNext("new", "5020")
		if old := d.target.Commits(t.Context(), kafka.Stable, "old")["old"]; len(old.At) > 0 {
			t.Fatalf("a group of the old topic is at %v", old.At)
		}
	})
}

func TestAReseedThatEndsEarlyStopsThePartitionsUntilItIsRepeatedOrCalledOff(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 2)
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	d.work()
	d.awaitCopied(first)
	fail := func() {
		d.target.Fake.ControlKey(kmsg.DeleteTopics.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			resp := req.ResponseKind().(*kmsg.DeleteTopicsResponse)
			resp.Topics = []kmsg.DeleteTopicsResponseTopic{{ErrorCode: kerr.TopicDeletionDisabled.Code}}
			return resp, nil, true
		})
		plan, err := d.repair().PlanReseed(t.Context(), "orders")
		if err == nil {
			_, err = d.repair().Reseed(t.Context(), plan, tester)
		}
		requireRefusal(t, err, "run the command again")
		d.awaitFault(first, ledger.Reseeding)
		d.awaitFault(second, ledger.Reseeding)
	}
	fail()
	d.source.Produce(testkafka.Numbered(first, 10, 20)...)
	d.accept("orders")
	d.requireCopy(first)

	fail()
	d.source.Produce(testkafka.Numbered(first, 20, 30)...)
	done := d.reseed("orders")
	d.awaitReseeded(done)
	d.requireCopy(first)
	_, err := d.repair().Reseed(t.Context(), done, tester)
	requireRefusal(t, err, "no longer the topic of the plan")
}

func TestAZombieCannotWriteIntoAReseededTopic(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	zombie := newSnare()
	stop := d.work(zombie.option())
	d.awaitCopied(first)
	zombie.set(func(request []byte) bool { return isProduce(request) && bytes.Contains(request, []byte("late")) })
	d.source.Produce(keyed("key", "late")...)
	<-zombie.held
	done := d.reseed("orders")
	d.work()
	d.awaitReseeded(done)
	d.awaitCopied(first)
	close(zombie.open)
	stop()
	d.source.Produce(testkafka.Numbered(first, 10, 20)...)
	d.requireCopy(first)
}

func TestAReseedIsRefusedWhereItCouldLoseRecordsUnannounced(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	stop := d.work()
	d.awaitCopied(first)
	stop()
	plan, err := d.repair().PlanReseed(t.Context(), "orders")
	if err != nil {
		t.Fatal(err)
	}

	// No worker has seen the foreign write, and then none has salvaged it.
	foreign, app := keyed("key", "foreign"), d.target.NewClient(kgo.TransactionalID("app"))
	if err := errors.Join(app.BeginTransaction(), app.ProduceSync(t.Context(), foreign...).FirstErr()); err != nil {
		t.Fatal(err)
	}
	_, err = d.repair().Reseed(t.Context(), plan, tester)
	requireRefusal(t, err, "records of its own")
	stop = d.work()
	d.awaitFault(first, ledger.Foreign)
	stop()
	d.accept("orders")
	_, err = d.repair().Reseed(t.Context(), plan, tester)
	requireRefusal(t, err, "not salvaged yet")
	stop = d.work()
	d.awaitRange("orders", noting("still open"))
	if err := app.EndTransaction(t.Context(), kgo.TryCommit); err != nil {
		t.Fatal(err)
	}
	d.awaitRange("orders", protected)
	stop()
	requireValues(t, d.source, salvaged, foreign)

	d.source.Produce(testkafka.Numbered(first, 10, 20)...)
	d.promote()
	_, err = d.repair().Reseed(t.Context(), plan, tester)
	requireRefusal(t, err, "west is active")
	_, err = d.repair().PlanReseed(t.Context(), "orders")
	requireRefusal(t, err, "records of its own")
	if err := d.reversed().pair.Create(t.Context(), "test"); err != nil {
		t.Fatal(err)
	}
	s := d.salvage()
	if err := s.Source.Learn(t.Context(), "test", s.Reign); err != nil {
		t.Fatal(err)
	}
	d.target.Fake.Close()
	_, err = d.repair().PlanReseed(t.Context(), "orders")
	requireRefusal(t, err, "until the active answers")
}

func TestAReseedKeepsTheCopiesOfWhatTheActiveHasLost(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	d.source.Produce(testkafka.Numbered(first, 0, 10)...)
	stop := d.work()
	d.awaitCopied(first)
	stop()
	// kfake never truncates, so this answers as a leader does whose log now ends at offset 6.
	d.source.Fake.ControlKey(kmsg.ListOffsets.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		d.source.Fake.KeepControl()
		req := r.(*kmsg.ListOffsetsRequest)
		if req.Topics[0].Topic != first.Topic || req.Topics[0].Partitions[0].Timestamp != -1 {
			return nil, nil, false
		}
		resp, p := req.ResponseKind().(*kmsg.ListOffsetsResponse), kmsg.NewListOffsetsResponseTopicPartition()
		p.Offset = 6
		resp.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: first.Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{p}}}
		return resp, nil, true
	})
	_, err := d.repair().PlanReseed(t.Context(), "orders")
	requireRefusal(t, err, "records of its own")
}

func TestAReseedNamesWhatAShrunkActiveMayLack(t *testing.T) {
	d := fakes(t)
	back := d.strand(func() {
		if err := lane.Amend(t.Context(), d.pair.Target, "test", []kafka.Partition{first}, func(_ kafka.Partition, c *ledger.Copy) (*ledger.Copy, error) {
			c.Fault = &ledger.Fault{Cause: ledger.Shrunk, Offsets: offsetmap.Span{From: 6, To: 10}}
			return c, nil
		}); err != nil {
			t.Fatal(err)
		}
	})
	back.work()
	if f := back.awaitFault(first, ledger.Shrunk); !strings.Contains(f.Message, "only copy") {
		t.Error(f.Message)
	}
	plan, err := back.repair().PlanReseed(t.Context(), "orders")
	if err != nil || len(plan.OnlyStandby) != 1 || plan.OnlyStandby[0].Records != 10 || plan.OnlyStandby[0].Why != "doubtful" {
		t.Fatalf("the plan lists %+v, %v", plan.OnlyStandby, err)
	}
}

func TestATopicThatTheActiveDeletedIsForgottenAndNeverMixedWithANewOne(t *testing.T) {
	d := fakes(t)
	back := d.strand(func() {})
	back.work()
	back.awaitCopied(first)
	d.deleteOrders(d.target)
	_, err := d.repair().PlanReseed(t.Context(), "orders")
	requireRefusal(t, err, "has no topic")
	note := func(check func(*ledger.Topic) bool) {
		testkafka.Await(t, func() error {
			n, err := ledger.Topics.Get(d.salvage().Source, "orders")
			if !check(n) {
				return errors.Join(fmt.Errorf("the note is %+v", n), err)
			}
			return nil
		})
	}
	note(func(n *ledger.Topic) bool { return !n.Ready })
	if done := d.accept("orders"); !done.Forget {
		t.Fatalf("accepted %+v", done)
	}
	note(func(n *ledger.Topic) bool { return n == nil })
	s := d.salvage()
	heads, err := s.Source.Heads()
	if report := s.Report(t.Context(), stranded.Selection{}); err != nil || len(heads)+len(report.Ranges)+len(report.Unknown) > 0 || !d.accept("orders").Idle() {
		t.Fatalf("there are still %+v and %+v, %v", heads, report, err)
	}

	d.target.Create("orders", 2)
	d.target.Produce(testkafka.Numbered(first, 100, 110)...)
	back.awaitFault(first, ledger.Recreated)
	requireValues(t, d.source, first, testkafka.Numbered(first, 0, 10))
	back.awaitReseeded(d.reseed("orders"))
	back.requireCopy(first)
}

func TestNoFailoverPromotesAClusterWhileAReseedMayDeleteItsTopic(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	stop := d.work()
	d.awaitCopied(first)
	stop()
	force := func(left time.Duration) error {
		if err := d.pair.Target.Edit(t.Context(), "test", func() ([]ledger.Record, error) {
			return []ledger.Record{ledger.Reseeds.Put("orders", time.Now().Add(left))}, nil
		}); err != nil {
			t.Fatal(err)
		}
		flow, err := move.Look(t.Context(), d.pair).Measure(t.Context(), scope.Scope{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		_, err = (&move.Mover{Pair: d.pair, Who: "test"}).Force(t.Context(), flow, ledger.Operation{Action: decide.ActionFailover, Term: 1}, nil)
		return err
	}
	requireRefusal(t, force(time.Hour), "a reseed is deleting orders")
	if err := force(-time.Second); err != nil {
		t.Fatal(err)
	}
}

func TestAnOccupiedTargetIsEmptiedByAReseed(t *testing.T) {
	d := fakes(t)
	for i, c := range []*testkafka.Cluster{d.source, d.target} {
		c.Create("orders", 1)
		c.Produce(testkafka.Numbered(first, 100*i, 100*i+10)...)
	}
	d.work()
	d.awaitFault(first, ledger.Occupied)
	done := d.reseed("orders")
	if sole := done.OnlyStandby; len(sole) != 1 || sole[0].Why != "unmapped" || done.Lost() != 10 {
		t.Fatalf("the reseed was %+v", done)
	}
	d.awaitReseeded(done)
	d.requireCopy(first)
}
