package simulation

import (
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

// desk is a stage with a controller, whose clock and probes the test sets.
type desk struct {
	stage
	planner decide.Controller
	at      time.Time
	down    map[stream.BrokerID]bool
}

func newDesk(t *testing.T) *desk {
	return &desk{stage: newStage(t), at: time.Unix(1e9, 0), down: map[stream.BrokerID]bool{}, planner: decide.Controller{
		Name: "c", Norm: decide.Norm{Replicas: 1, MinInSync: 1}, CoolDown: time.Hour,
		Clusters: []decide.Cluster{{Region: "east", Brokers: []stream.BrokerID{0}}, {Region: "west", Brokers: []stream.BrokerID{1}}},
	}}
}

func (d *desk) plan() ([]decide.Write, error) {
	var report decide.Report
	for id := range stream.BrokerID(len(d.planner.Clusters)) {
		if m := (decide.Member{Broker: id, Session: d.view().Broker(id).Session}); d.down[id] {
			report.Down = append(report.Down, m)
		} else {
			report.Up = append(report.Up, m)
		}
	}
	return d.planner.Plan(d.view(), decide.Reports{"a": report, "b": report}, d.at)
}

func (d *desk) next() decide.Write {
	d.Helper()
	writes, _ := d.plan()
	if len(writes) != 1 {
		d.Fatalf("the controller wants %d writes", len(writes))
	}
	return writes[0]
}

// settle lets the controller write until it has nothing more to do, and returns why it is stuck.
func (d *desk) settle() error {
	d.Helper()
	for range 20 {
		writes, stuck := d.plan()
		if len(writes) == 0 {
			return stuck
		}
		d.lands(writes...)
	}
	d.Fatal("the controller never comes to rest")
	return nil
}

func (d *desk) addTopic(name string, protection decide.Protection) {
	topic := *d.view().Topic(d.topic.Name)
	topic.Name, topic.ID[0], topic.Protection = name, byte(1+len(d.view().Topics())), protection
	d.lands(decide.CreateTopic(d.view(), &topic))
	for _, region := range regions {
		if w, ok := decide.Elect(d.view(), d.view().Copy(region, &topic, 0)); ok {
			d.lands(w)
		}
	}
}

func (d *desk) consider(action string, acceptLoss bool) (decide.Operation, error) {
	p, err := decide.Consider(d.view(), decide.Request{Action: action, To: "west", AcceptLoss: acceptLoss, Who: "ann", Timeout: time.Minute})
	return p.Operation, err
}

func (d *desk) agree(action string, acceptLoss bool) decide.Operation {
	d.Helper()
	op, err := d.consider(action, acceptLoss)
	if err != nil {
		d.Fatal(err)
	}
	return op
}

func (d *desk) submit(op decide.Operation) { d.lands(decide.Submit(d.view(), op, 7, d.at)) }

func (d *desk) pause() { d.lands(decide.BeginPause(d.view(), decide.Pause{Who: "ann", Why: "work"})) }

func (d *desk) loseEast() {
	d.down[0] = true
	_ = d.settle()
}

func (d *desk) ended(outcome decide.Outcome, active, detail string) {
	d.Helper()
	e, _ := d.view().EntryOf(7)
	_, standing := d.view().Operation()
	if e.Outcome != outcome || !strings.Contains(e.Detail, detail) || d.view().Reign().Active != active || standing || d.view().Drain().ID != 0 {
		d.Fatalf("%s is active, the drain is %+v, and the entry is %+v", d.view().Reign().Active, d.view().Drain(), e)
	}
}

func TestWhatAnOperatorIsRefused(t *testing.T) {
	outOfSync := func(d *desk) { d.lands(decide.Blanket(d.view(), "west")) }
	async := func(d *desk) { d.addTopic("a", decide.Async) }
	unmirrored := func(d *desk) { d.addTopic("n", decide.None) }
	loseWest := func(d *desk) { d.down[1], d.planner.Block = true, true; _ = d.settle() }
	lost := (*desk).loseEast
	for name, c := range map[string]struct {
		steps                       []func(*desk)
		switchover, failover, force error
	}{
		"all is well":            {failover: decide.ErrStillServes},
		"out of sync":            {steps: []func(*desk){outOfSync}, switchover: decide.ErrOutOfSync, failover: decide.ErrStillServes},
		"the standby is down":    {steps: []func(*desk){loseWest}, switchover: decide.ErrNotServing, failover: decide.ErrNotServing, force: decide.ErrNotServing},
		"lost":                   {steps: []func(*desk){lost}, switchover: decide.ErrCannotDrain},
		"lost, and unmirrored":   {steps: []func(*desk){unmirrored, lost}, switchover: decide.ErrCannotDrain},
		"lost, and async":        {steps: []func(*desk){async, lost}, switchover: decide.ErrCannotDrain, failover: decide.ErrWouldStrand},
		"lost while out of sync": {steps: []func(*desk){outOfSync, lost}, switchover: decide.ErrCannotDrain, failover: decide.ErrWouldStrand},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.pause()
			for _, step := range c.steps {
				step(d)
			}
			if _, err := d.consider(decide.ActionSwitchover, false); !errors.Is(err, c.switchover) {
				t.Errorf("switchover: %v", err)
			}
			if _, err := d.consider(decide.ActionFailover, false); !errors.Is(err, c.failover) {
				t.Errorf("failover: %v", err)
			}
			if _, err := d.consider(decide.ActionFailover, true); !errors.Is(err, c.force) {
				t.Errorf("forced failover: %v", err)
			}
		})
	}
}

func TestAPromotionIsNoLossierThanItsPlan(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*desk)
		detail string
	}{
		"nothing changes":      {func(*desk) {}, ""},
		"the standby is wiped": {func(d *desk) { d.wipeWest() }, "out of sync"},
		"a new async topic":    {func(d *desk) { d.addTopic("new", decide.Async) }, "topic new was created"},
		"a new none topic":     {func(d *desk) { d.addTopic("new", decide.None) }, "not mirrored"},
		"a higher reservation": {func(d *desk) {
			c := d.copy("east")
			c.Reserved += 500
			d.lands(decide.Write{Changes: []decide.Change{{Key: decide.PartitionKey("east", c.ID), Value: c.Partition}}})
		}, "reserved"},
	} {
		// The change comes while the operator reads the plan, or while the promotion is on its way to etcd.
		for _, inFlight := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				d := newDesk(t)
				d.addTopic("a", decide.Async)
				d.pause()
				d.loseEast()
				op := d.agree(decide.ActionFailover, true)
				if !inFlight {
					c.change(d)
				}
				if d.submit(op); inFlight && c.detail != "" {
					d.lands(d.next())
					promotion := d.next()
					c.change(d)
					d.shutOut("the promotion", promotion)
				}
				if _ = d.settle(); c.detail == "" {
					standing, _ := d.view().Operation()
					d.lands(decide.Proved(d.view(), standing, d.at))
					d.ended(decide.Done, "west", "")
				} else {
					d.ended(decide.Abandoned, "east", c.detail)
				}
			})
		}
	}
}

func TestAnOperationsLateWritesAreShutOut(t *testing.T) {
	d := newDesk(t)
	op := d.agree(decide.ActionSwitchover, false)
	submission, rival, blanket := decide.Submit(d.view(), op, 7, d.at), decide.Submit(d.view(), op, 8, d.at), decide.Blanket(d.view(), "west")
	d.lands(submission)
	d.shutOut("a second operation", rival)
	drain := d.next()
	d.lands(drain)
	d.shutOut("a drop during the drain", blanket)
	promotion := d.next()
	d.at = d.at.Add(op.Timeout)
	d.lands(d.next())
	d.ended(decide.Abandoned, "east", "within 1m")
	d.shutOut("the promotion, after the roll-back,", promotion)
	d.shutOut("the drain", drain)
	d.shutOut("the submission", submission)
}

func TestHowAnOperationEnds(t *testing.T) {
	for name, c := range map[string]struct {
		async          bool
		then           func(*desk)
		outcome        decide.Outcome
		active, detail string
	}{
		"the active is lost in the drain":   {true, func(d *desk) { d.down[0] = true }, decide.Abandoned, "west", "another promotion came first"},
		"likewise, during a pause":          {true, func(d *desk) { d.pause(); d.down[0] = true }, decide.Abandoned, "east", "paused"},
		"the target is lost in the drain":   {true, func(d *desk) { d.down[1] = true }, decide.Abandoned, "east", "west was lost"},
		"the target is lost after":          {false, func(d *desk) { d.down[1] = true }, decide.Unproven, "west", "west was lost"},
		"the target acknowledges nothing":   {false, func(d *desk) { d.at = d.at.Add(decide.ProofLimit) }, decide.Unproven, "west", "no write"},
		"the old active is lost, and block": {false, func(d *desk) { d.down[0], d.planner.Block = true, true }, decide.Unproven, "west", "block"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			if c.async {
				d.addTopic("a", decide.Async)
			}
			d.submit(d.agree(decide.ActionSwitchover, false))
			_ = d.settle()
			c.then(d)
			_ = d.settle()
			d.ended(c.outcome, c.active, c.detail)
		})
	}
}

func TestARequestFromLongAgoIsNotCarriedOut(t *testing.T) {
	d := newDesk(t)
	d.submit(d.agree(decide.ActionSwitchover, false))
	d.at = d.at.Add(time.Hour)
	_ = d.settle()
	d.ended(decide.Abandoned, "east", "no controller took it up")
}

func TestAPauseShutsOutAPromotionOnItsWay(t *testing.T) {
	d := newDesk(t)
	d.down[0] = true
	d.lands(d.next())
	promotion := d.next()
	d.pause()
	d.shutOut("the promotion", promotion)
	if err := d.settle(); !errors.Is(err, decide.ErrPaused) {
		t.Errorf("it waits because: %v", err)
	}
}

func TestWhenALostStandbyIsDropped(t *testing.T) {
	for _, block := range []bool{false, true} {
		d := newDesk(t)
		d.down[1], d.planner.Block = true, block
		if _ = d.settle(); d.view().Blanketed("west") == block {
			t.Errorf("with block %t, dropped is %[1]t", block)
		}
	}
}

func TestTheHistoryIsBounded(t *testing.T) {
	d := newDesk(t)
	for range decide.HistoryLength + 2 {
		d.lands(decide.Recorded(d.view(), decide.Write{}, decide.Entry{Action: "test"}))
	}
	last := decide.Recorded(d.view(), decide.Write{}, decide.Entry{Why: "\x1b[2J\n\u202e" + strings.Repeat("é", 1000), Steps: make([]decide.Step, 100)})
	d.lands(last)
	d.shutOut("a repeat", last)
	history := d.view().History()
	e := history[len(history)-1]
	if len(history) != decide.HistoryLength || history[0].Seq != 4 || e.Seq != decide.HistoryLength+3 {
		t.Errorf("%d entries, from %d to %d", len(history), history[0].Seq, e.Seq)
	}
	if len(e.Why) > decide.MaxText || !utf8.ValidString(e.Why) || strings.ContainsAny(e.Why, "\x1b\n\u202e") || len(e.Steps) > 10 {
		t.Errorf("it keeps %d steps, and %q", len(e.Steps), e.Why)
	}
}

func TestAClockThatWasAheadPutsOffNoDeadline(t *testing.T) {
	for outcome, active := range map[decide.Outcome]string{decide.Abandoned: "east", decide.Unproven: "west"} {
		t.Run(string(outcome), func(t *testing.T) {
			d := newDesk(t)
			if outcome == decide.Abandoned {
				d.addTopic("a", decide.Async)
			}
			op, successor := d.agree(decide.ActionSwitchover, false), d.planner
			d.submit(op)
			_ = d.settle()
			d.planner, d.at = successor, d.at.Add(-time.Hour)
			_ = d.settle()
			if _, standing := d.view().Operation(); !standing {
				t.Fatal("the next controller gave it no time")
			}
			d.at = d.at.Add(op.Timeout)
			_ = d.settle()
			d.ended(outcome, active, "")
		})
	}
}

// A forced promotion leaves its target's exceptions standing, with their old reasons.
func TestAnOldExceptionDoesNotHideADemotion(t *testing.T) {
	d := newDesk(t)
	key := decide.ExceptionKey("west", d.copy("west").ID)
	d.lands(decide.Write{Changes: []decide.Change{{Key: key, Value: decide.Exception{Reason: decide.ReasonSilent}}}})
	for _, target := range []string{"west", "east"} {
		w, err := decide.Promote(d.view(), decide.Promotion{Target: target, Loss: decide.LossOutOfSync}, d.view().Live)
		d.lands(d.wanted(w, err == nil))
		_ = d.settle()
	}
	if v := d.view(); v.Blanketed("west") || !v.Rejoining(d.copy("west")) {
		t.Errorf("west may have a tail, but its exception is %+v, and blanketed is %t", v.Get(key).Value, v.Blanketed("west"))
	}
}
