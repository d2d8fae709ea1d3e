package promote_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/failover/internal/promote"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

func TestTwoOperatorsGetOnePromotion(t *testing.T) {
	s := newSite(t, nil, "sync", "async", "none")
	_, err := s.operator().Plan(s.ctx, toWest(forced))
	s.refused(err, "still serves", "holdfast switchover --to west")
	_, err = s.operator().Plan(s.ctx, toWest(func(m *failover.Move) { m.ExpectActive = "west" }))
	s.refused(err, "east is active, not west")

	var operators sync.WaitGroup
	clients, plans := []*failover.Client{s.operator(), s.operator()}, make([]failover.Plan, 2)
	for i, client := range clients {
		plans[i], err = client.Plan(s.ctx, toWest())
		s.check(err)
	}
	if p := plans[0]; !slices.Equal(p.Emptied, []string{"none"}) || len(p.Warnings) != 1 || len(p.MayStrand) > 0 {
		t.Errorf("the plan is %+v", p)
	}
	s.wantHistory("east")
	for i, client := range clients {
		operators.Go(func() {
			if _, err := client.Carry(s.ctx, plans[i], func(failover.Step) {}); err != nil {
				t.Error(err)
			}
		})
	}
	operators.Wait()

	e := s.wantHistory("west", "switchover:done")[0]
	var steps []string
	for _, step := range e.Steps {
		steps = append(steps, step.Name)
	}
	if e.Who != "ann@desk" || e.Why != "a test" || e.From != "east" || e.Term != 2 || *e.Stranding != (decide.Stranding{Loss: decide.LossNone, Unmirrored: 1}) ||
		!slices.Equal(steps, []string{decide.StepRequested, decide.StepDraining, decide.StepPromoted, decide.StepProved}) {
		t.Errorf("the entry is %+v", e)
	}
	proof, err := kadm.NewClient(s.kafka).FetchOffsets(s.ctx, promote.ProofGroup)
	if found, _ := proof.Lookup(stream.OffsetsTopic, 0); err != nil || found.At != 2 {
		t.Errorf("the proof's commit is %+v (%v)", found, err)
	}
	if again, err := s.operator().Plan(s.ctx, toWest()); err != nil || again.State != failover.PlanAlreadyActive {
		t.Errorf("a repeat plans %+v (%v)", again, err)
	}
	s.wantLog("async", "first")
	s.wantLog("none", "")

	// Not even the cool-down holds back the way home, and a plan from before it all is void.
	s.AwaitHealth()
	_, err = s.move(s.ctx, toWest(func(m *failover.Move) { m.To = "east" }), "", nil)
	s.check(err)
	_, err = clients[0].Carry(s.ctx, plans[0], func(failover.Step) {})
	s.refused(err, "the plan was for term 1")
	s.wantHistory("east", "switchover:done", "switchover:done")
	s.wantLog("sync", "first")
}

func TestADrainThatTimesOutIsRolledBack(t *testing.T) {
	s := newSite(t, nil, "async")
	s.Stop(westMirrors...)
	s.write("async", "unshipped")
	_, err := s.move(s.ctx, toWest(func(m *failover.Move) { m.Timeout = 300 * time.Millisecond }), "", nil)
	s.refused(err, "rolled back, and east is still active", decide.ErrUndrained.Error())
	s.wantHistory("east", "switchover:abandoned")
	s.wantLog("async", "first unshipped")
}

func TestASwitchoverOutlivesItsCommandAndItsController(t *testing.T) {
	s := newSite(t, nil, "async")
	s.Stop(westMirrors...)
	s.write("async", "unshipped")
	command, interrupt := context.WithCancel(s.ctx)
	defer interrupt()
	_, err := s.move(command, toWest(), decide.StepDraining, interrupt)
	s.refused(err, "goes on")
	s.Stop(s.view().Elected())

	_, err = s.operator().Plan(s.ctx, toWest(func(m *failover.Move) { m.To = "east" }))
	s.refused(err, "a switchover to west by ann@desk is under way")
	e, err := s.move(s.ctx, toWest(func(m *failover.Move) { m.Who = "bob@desk" }), decide.StepDraining, func() { s.Group.Run(westMirrors...) })
	if s.check(err); e.Who != "ann@desk" {
		t.Errorf("it did not join the first operation: %+v", e)
	}
	s.wantHistory("west", "switchover:done")
	s.wantLog("async", "first unshipped")
}

func TestTheLossOfTheActiveOvertakesADrain(t *testing.T) {
	s := newSite(t, nil, "async")
	s.Stop(westMirrors...)
	s.write("async", "unshipped")
	unanswered, err := s.operator().Plan(s.ctx, toWest())
	s.check(err)
	_, err = s.move(s.ctx, toWest(), decide.StepDraining, func() { s.Stop("east-broker-1") })
	s.refused(err, "another promotion came first", "may have stranded")
	_, err = s.operator().Carry(s.ctx, unanswered, func(failover.Step) {})
	s.refused(err, "west is active, but not by this plan", "may have stranded records in east")
	e := s.wantHistory("west", "automatic-failover:done", "switchover:abandoned")[0]
	if !slices.Contains(controllers, e.Who) || len(e.Steps) != 2 || *e.Stranding != (decide.Stranding{Loss: decide.LossAsync, Partitions: 1}) {
		t.Errorf("the entry is %+v", e)
	}
}

func TestAPauseHoldsBackOnlyThePromotion(t *testing.T) {
	s := newSite(t, nil, "sync")
	for _, changed := range []bool{true, false} {
		if r, err := s.operator().Pause(s.ctx, "ann@desk", "new switches"); err != nil || !r.Paused || r.Changed != changed {
			t.Fatalf("pause: %+v (%v)", r, err)
		}
	}
	s.Stop("east-broker-1")
	s.AwaitLog("automatic failover is paused, by ann@desk (new switches)")
	s.Group.Run("east-broker-1")
	s.write("sync", "elected")
	s.Await("protection", func(status failover.Status) bool { return status.Protected })

	s.Stop("east-broker-1")
	s.Await("the loss", func(status failover.Status) bool { return !status.Serving })
	s.wantHistory("east", "pause:done")
	for _, changed := range []bool{true, false} {
		if r, err := s.operator().Resume(s.ctx, "bob@desk", ""); err != nil || r.Paused || r.Changed != changed {
			t.Fatalf("resume: %+v (%v)", r, err)
		}
	}
	s.wantLog("sync", "first elected")
	s.wantHistory("west", "pause:done", "resume:done", "automatic-failover:done")
}

func TestStrandAsyncNeverWaitsForAPerson(t *testing.T) {
	s := newSite(t, func(p *regions.Policy) { p.Failover.StrandAsync = regions.Never }, "sync", "async")
	s.Stop(westMirrors...)
	last := s.write("async", "unshipped")
	s.Stop("east-broker-1")
	s.AwaitLog("failover.strand_async is never, and topic async is async")

	plan, err := s.operator().Plan(s.ctx, toWest(forced))
	s.refused(err, "--accept-data-loss")
	_, err = s.operator().Carry(s.ctx, plan, func(failover.Step) {})
	s.refused(err, "refused")
	s.wantHistory("east")
	if len(plan.MayStrand) != 1 || plan.MayStrand[0].AtMost == nil {
		t.Fatalf("the plan is %+v", plan)
	}

	_, err = s.move(s.ctx, toWest(accepting), "", nil)
	s.check(err)
	s.wantHistory("west", "failover:done")
	b := plan.MayStrand[0]
	if next := s.write("async", "next"); b.Topic != "async" || *b.First > last || *b.Last < last || next <= last || next > *b.Last+1 {
		t.Errorf("offset %d was stranded and %d came next, but the plan said %d to %d", last, next, *b.First, *b.Last)
	}
	s.wantLog("sync", "first")
}

func TestUnderBlockTheProofWaitsForTheOldActive(t *testing.T) {
	s := newSite(t, func(p *regions.Policy) { p.OnStandbyLoss = regions.Block }, "sync")
	s.Stop(eastMirrors...)
	_, err := s.move(s.ctx, toWest(), decide.StepPromoted, func() {
		first := s.view().Elected()
		s.Stop(first)
		s.Await("a take-over", func(status failover.Status) bool { return status.Controller != first })
		if e := s.view().History()[0]; e.Outcome != decide.Proving {
			t.Errorf("with no standby to confirm a write, the entry is %+v", e)
		}
		s.Group.Run(append(eastMirrors, first)...)
	})
	s.check(err)
	s.wantHistory("west", "switchover:done")

	s.AwaitHealth()
	s.Stop("east-broker-1")
	s.AwaitLog(decide.EventDown)
	s.Group.Run("east-broker-1")
	s.wantLog("sync", "first")
	if n := s.Logged(decide.EventDropped); n > 0 {
		t.Errorf("the standby was dropped %d times", n)
	}
}

func TestAMoveNeedsAControllerAndARegion(t *testing.T) {
	s := newSite(t, nil)
	_, err := s.operator().Plan(s.ctx, toWest(func(m *failover.Move) { m.To = "witness" }))
	s.refused(err, "choose east or west")
	plan, err := s.operator().Plan(s.ctx, toWest(accepting))
	if s.check(err); !strings.Contains(strings.Join(plan.Warnings, ";"), "east still serves") {
		t.Errorf("the warnings are %q", plan.Warnings)
	}
	s.Stop(controllers...)
	_, err = s.operator().Plan(s.ctx, toWest())
	s.refused(err, "no controller is running")

	// A plan that was made while they ran must not be left for them to find.
	_, err = s.operator().Carry(s.ctx, plan, func(failover.Step) {})
	s.refused(err, "rolled back", "no controller carried it on")
	s.wantHistory("east", "failover:abandoned")
}
