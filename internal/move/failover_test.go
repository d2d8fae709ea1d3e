package move_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func TestAFailoverReportsItsLossAndNoOldWorkerCopiesAfterIt(t *testing.T) {
	p := startPair(t)
	m := forced(p.west)
	m.AcceptDataLoss = false
	if _, err := p.client.Plan(t.Context(), m); !errors.Is(err, decide.ErrStillServes) {
		t.Errorf("a failover from a cluster that serves: %v", err)
	}

	// The worker sees 5 more orders, and cannot read them.
	unreadable := p.east.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: orders.Topic, Err: kerr.ReplicaNotAvailable, Count: -1})
	p.east.Produce(testkafka.Numbered(orders, 10, 15)...)
	p.lose(p.east)
	s := p.await("east is down", func(s failover.PairStatus) bool { return !s.Regions[0].Up })
	if e := s.WouldLose; s.Active != "east" || s.Serving || s.Protected || e.Records != nil || e.AtLeast != 5 || e.AsOf == nil || s.Mirror[0].Records != nil {
		t.Errorf("the status is %+v, and would lose %+v", s, e)
	}
	wantWords(t, s.Next.Command, "failover --to west", "--accept-data-loss")
	if plan, err := p.client.Plan(t.Context(), m); !errors.Is(err, decide.ErrWouldStrand) || plan.State != failover.PlanNeedsConsent || plan.Behind.AtLeast != 5 {
		t.Errorf("the plan is %+v: %v", plan, err)
	}

	entry := p.move(forced(p.west))
	if lost := entry.Lost; entry.Outcome != decide.Done || lost.AtLeast != 5 || lost.AsOf == nil || len(lost.Behind) != 1 || lost.Behind[0].Partition != orders || lost.Behind[0].First != 10 {
		t.Errorf("the entry is %+v, and lost %+v", entry, lost)
	}
	p.wantNext(p.west, "billing", "4")
	p.wantOpen(p.west, "orders")

	// The old worker has run all along. East's return is over once the new one has found the tail.
	unreadable.Remove()
	p.east.End()
	p.east.Commit("billing", orders, 14)
	p.worker(p.east)
	p.await("east is the standby", func(s failover.PairStatus) bool { return s.Active == "west" && s.Protected && len(s.Tails) == 1 })
	p.wantFenced(p.east, "orders")
	p.wantNext(p.west, "billing", "4")
	if got := keys(p.west, orders); len(got) != 11 {
		t.Errorf("west has %q", got)
	}
	p.wantHistory("failover done 2")
}

// lose waits until the workers have stored the active's present ends, and then takes it off the network.
func (p *pair) lose(active *site) {
	ledgers, err := ledger.Connect(p.Context(), p.east.Endpoint, p.west.Endpoint)
	must(p.T, err)
	defer ledgers.Close()
	if active == p.west {
		ledgers = ledgers.Reversed()
	}
	now := time.Now()
	testkafka.Await(p.T, func() error {
		f, err := move.Look(p.Context(), ledgers).Measure(p.Context(), scope.Scope{}, nil)
		for _, one := range f.Partitions {
			if one.Head == nil || one.Head.SourceEnd != one.End || f.Pulses[ledger.LaneOf(one.Target)].SourceSeen.Before(now) {
				return fmt.Errorf("no worker has seen the end of %s", one.Partition)
			}
		}
		return err
	})
	active.Begin()
}

func TestTheTimeOfTheLastMeasurementOutlivesItsWorker(t *testing.T) {
	p := startPair(t)
	p.lose(p.east)
	p.stop()
	gone := time.Now()
	p.worker(p.west)
	ledgers, err := ledger.Connect(t.Context(), p.east.Endpoint, p.west.Endpoint)
	must(t, err)
	defer ledgers.Close()
	testkafka.Await(t, func() error {
		must(t, ledgers.Target.Sync(t.Context()))
		if pulse, err := ledgers.Target.Pulse(ledger.LaneOf(orders)); err != nil || pulse.At.Before(gone) || pulse.Problem == "" {
			return fmt.Errorf("the new worker has not missed east: %+v %w", pulse, err)
		}
		return nil
	})
	s, _ := p.client.Status(t.Context())
	if e := s.WouldLose; e.Unmeasured > 0 || e.AsOf == nil || e.AsOf.After(gone) {
		t.Errorf("east was lost before %v, and a failover would lose %+v", gone, e)
	}
}

func TestAFailoverOvertakesASwitchoverAndLeavesTheOldActiveFenced(t *testing.T) {
	p := startPair(t)
	_, err := p.try(switchover(p.west), decide.StepDraining, func() { p.move(forced(p.west)) })
	wantWords(t, err, "abandoned", "overtook")
	p.wantHistory("switchover abandoned 1", "failover done 2")
	p.wantFenced(p.east, "orders")
	p.wantOpen(p.west, "orders")
}

func TestAFailoverThatCrashedResumesAndFencesAnOldActiveThatServes(t *testing.T) {
	p := startPair(t)
	p.stop()
	p.crash(forced(p.west), decide.StepPromoted)
	p.wantHistory("failover proving 2")
	p.move(forced(p.west))
	p.wantHistory("failover done 2")
	p.wantFenced(p.east, "orders")
	p.wantOpen(p.west, "orders")
}

func TestAFencedActiveWhoseSuccessorIsGoneTakesOverOnlyByFailover(t *testing.T) {
	p := startPair(t)
	p.crash(switchover(p.west), decide.StepPromoted)
	p.west.Begin()
	p.stop()
	_, err := p.client.Plan(t.Context(), switchover(p.east))
	wantWords(t, err, "west does not answer, and may have been promoted")
	p.wantFenced(p.east, "orders")

	entry, err := p.client.Carry(t.Context(), p.plan(forced(p.east)), nil)
	if must(t, err); entry.Term != 3 || entry.Lost.Unmeasured != 4 {
		t.Errorf("the entry is %+v, and lost %+v", entry, entry.Lost)
	}
	p.wantOpen(p.east, "orders")
	p.west.End()
	p.worker(p.west)
	p.await("west is the standby again", func(s failover.PairStatus) bool {
		return s.Healthy && s.Operation == nil && s.Active == "east" && s.Term == 3
	})
	p.wantFenced(p.west, "orders")
}

func TestAPauseOutlastsAMove(t *testing.T) {
	p := startPair(t)
	for _, changed := range []bool{true, false} {
		if r, err := p.client.Pause(t.Context(), "ann", "works"); err != nil || !r.Paused || r.Changed != changed || r.Pause.Why != "works" {
			t.Fatalf("%+v: %v", r, err)
		}
	}
	p.move(switchover(p.west))
	if s, _ := p.client.Status(t.Context()); s.Pause == nil {
		t.Error("the pause has gone")
	}
	for _, changed := range []bool{true, false} {
		if r, err := p.client.Resume(t.Context(), "bob", ""); err != nil || r.Paused || r.Changed != changed {
			t.Fatalf("%+v: %v", r, err)
		}
	}
	p.wantHistory("pause done 1", "switchover done 2", "resume done 2")
}

func TestAFailoverDoesNotShareATermWithASwitchoverTheOtherWay(t *testing.T) {
	p := startPair(t)
	p.stop()
	ledgers, err := ledger.Connect(t.Context(), p.east.Endpoint, p.west.Endpoint)
	must(t, err)
	defer ledgers.Close()
	write := func(l *ledger.Ledger, r ledger.Record) {
		must(t, l.Edit(t.Context(), "bob", func() ([]ledger.Record, error) { return []ledger.Record{r}, nil }))
	}
	// Orders have moved alone, and the next edit of the switchover that takes them back promotes east.
	write(ledgers.Target, move.Glance(t.Context(), ledgers).Reign.Promote(ledgers.Target.Self, "orders").Record())
	must(t, ledgers.Reversed().Create(t.Context(), "bob"))
	op := ledger.Operation{ID: 1, Action: decide.ActionSwitchover, Who: "bob", Term: 2, Steps: []decide.Step{{Name: move.StepGroupsLanded}}}
	write(ledgers.Source, ledger.Operations.Put("", op))
	write(ledgers.Target, ledger.Holds.Put("", ledger.Hold{Operation: op.ID, Who: op.Who, State: ledger.HandedOver}))
	_, err = p.try(forced(p.west), "", nil)
	wantWords(t, err, "about to promote east")
	p.wantHistory()

	op.Steps = append(op.Steps, decide.Step{Name: decide.StepAbandoned})
	write(ledgers.Source, ledger.Operations.Put("", op))
	p.move(forced(p.west))
	p.wantHistory("failover done 3")
}

func TestALossNeverCountsAPartitionWithADoubtfulHeadAsWhole(t *testing.T) {
	for cause, want := range map[ledger.Cause]int{ledger.Refused: 0, ledger.Shrunk: 1, ledger.Recreated: 1, ledger.Reseeding: 1} {
		head := &ledger.Head{Fault: &ledger.Fault{Cause: cause}}
		f := move.Flow{Partitions: []move.Progress{{Partition: orders, Head: head, Next: 10, End: 10, AsOf: time.Now()}}}
		if loss := f.Loss(); loss.Unmeasured != want || len(loss.Behind) != want {
			t.Errorf("with the fault %s, the loss is %+v", cause, loss)
		}
	}
}
