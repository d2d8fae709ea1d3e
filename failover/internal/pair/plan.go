package pair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/failover/internal/operate"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
)

// The states that only a pair's plan has.
const (
	// PlanNotReady is a switchover with Blockers.
	PlanNotReady operate.PlanState = "not-ready"
	// PlanNeedsStop is ready, once the operator has stopped the producers and set ProducersStopped.
	PlanNeedsStop operate.PlanState = "needs-producers-stopped"
	// PlanRollBack ends a switchover away from the region, which its command has left.
	PlanRollBack operate.PlanState = "roll-back"
)

// Move is a Move in a pair. The fields of its own are for a switchover.
type Move struct {
	operate.Move
	// Topics and Groups are patterns for whole names, topics' as in the origin. Empty means all.
	Topics, Groups string
	// ProducersStopped lets it go on where the source cannot be fenced.
	ProducersStopped bool
	// AllowReplay lets it go on without groups that are still reading, or whose offsets cannot land.
	AllowReplay bool
}

// Plan is what a move in a pair would do, as of one moment.
type Plan struct {
	State operate.PlanState `json:"state"`
	// Action is "switchover" or "failover". From is active in Term.
	Action string `json:"action"`
	From   string `json:"from"`
	To     string `json:"to"`
	Term   int    `json:"term"`
	Who    string `json:"who"`
	// Bootstrap is where clients must go afterwards.
	Bootstrap string `json:"bootstrap"`
	// Topics move, by their names in the origin. Alone means that the others stay where they are.
	Topics []string `json:"topics"`
	Alone  bool     `json:"alone"`
	// Groups move with them, and LiveGroups are those of them that have members in From.
	Groups     []string `json:"groups"`
	LiveGroups []string `json:"live_groups"`
	// LeftOut names the topics that are not mirrored.
	LeftOut []string `json:"left_out_topics"`
	// Unfenced says why a switchover cannot stop the producers, if it cannot.
	Unfenced string `json:"unfenced,omitempty"`
	// Behind is what To lacks. A switchover copies it first, and a failover strands it.
	Behind   *ledger.Loss `json:"behind"`
	Blockers []string     `json:"blockers"`
	Warnings []string     `json:"warnings"`

	sight     move.Sight
	flow      move.Flow
	operation ledger.Operation
	move      Move
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, oneLine(format, args...))
}

func (p *Plan) block(format string, args ...any) {
	p.Blockers = append(p.Blockers, oneLine(format, args...))
}

// Plan changes nothing. An error refuses the move, and says what to do instead.
func (p *Client) Plan(ctx context.Context, m Move) (Plan, error) {
	if err := cmp.Or(p.KnownCluster(m.To), p.KnownCluster(m.ExpectActive)); err != nil {
		return Plan{}, err
	}
	topics, topicsErr := move.Chooser(m.Topics)
	groups, groupsErr := move.Chooser(m.Groups)
	if err := errors.Join(topicsErr, groupsErr); err != nil {
		return Plan{}, err
	}
	if m.To == "" || m.Timeout <= 0 || m.Timeout > move.MaxTimeout || (m.Forced && m.Topics+m.Groups != "") {
		return Plan{}, errors.New("a move needs a region and a timeout, and a failover moves everything")
	}
	s, err := p.See(ctx, move.Look)
	if err != nil {
		return Plan{}, err
	}
	if s.Source.Name == m.To {
		s = s.Reversed()
	}
	if m.Forced {
		s = s.Forsaken()
	}
	plan := planIn(s, m)
	if err := s.Target.Err(); err != nil {
		if s.Source.Hold != nil {
			err = fmt.Errorf("%w; to end the switchover that fenced %s, run `holdfast switchover --to %[2]s`", err, s.Source.Name)
		}
		return Plan{}, fmt.Errorf("%s cannot take over: %w", m.To, err)
	}
	if decided, err := plan.underWay(); err != nil {
		return Plan{}, err
	} else if decided {
		return plan, nil
	}
	f, err := s.Measure(ctx, p.scope, topics)
	if err != nil {
		return Plan{}, err
	}
	switch moved := p.alreadyMoved(f, m, topics); {
	case moved:
		plan.State, plan.From = operate.PlanAlreadyActive, m.To
		if err := s.Source.Err(); err != nil {
			plan.warn("that is as far as %s knows: %v", m.To, err)
		}
		return plan, nil
	case m.ExpectActive != "" && m.ExpectActive != s.Source.Name:
		return Plan{}, fmt.Errorf("%s is active, not %s as expected; see `holdfast history`", s.Source.Name, m.ExpectActive)
	case !m.Forced && s.Source.Err() != nil:
		return Plan{}, fmt.Errorf("%w: %w; if it is gone, use `holdfast failover --to %s`, and see holdfast runbook kafka-failover", decide.ErrCannotDrain, s.Source.Err(), m.To)
	case m.Topics != "" && len(f.Topics) == 0:
		return Plan{}, fmt.Errorf("--topics %q matches the whole name of no mirrored topic; see `holdfast topic list`", m.Topics)
	}
	plan.Topics, plan.LeftOut, plan.Behind = append(plan.Topics, f.Homes()...), append(plan.LeftOut, f.LeftOut...), new(f.Loss())
	plan.operation.Topics, plan.flow = plan.Topics, f
	if err := plan.compare(f); err != nil {
		return Plan{}, err
	}
	if m.Forced {
		return plan, plan.failover(f)
	}
	err = plan.switchover(ctx, f, func(name string) bool { return p.scope.TakesGroup(name) && groups(name) })
	return plan, err
}

func planIn(s move.Sight, m Move) Plan {
	op := ledger.Operation{
		Action: decide.ActionSwitchover, Who: m.Who, Why: m.Why, Term: s.Reign.Term(), TopicPattern: m.Topics, GroupPattern: m.Groups, AllowReplay: m.AllowReplay,
	}
	if m.Forced {
		op.Action = decide.ActionFailover
	}
	return Plan{
		State: operate.PlanReady, Action: op.Action, From: s.Source.Name, To: m.To, Term: int(op.Term), Who: m.Who, Bootstrap: BootstrapOf(s.Target), Alone: m.Topics != "",
		Topics: []string{}, Groups: []string{}, LiveGroups: []string{}, LeftOut: []string{}, Blockers: []string{}, Warnings: []string{},
		sight: s, operation: op, move: m,
	}
}

// underWay reports whether the plan is decided by an operation that has begun. A failover overtakes any
// that has not promoted its own target.
func (p *Plan) underWay() (bool, error) {
	s, m := p.sight, p.move
	op, back, hold := s.Target.Operation, s.Source.Operation, s.Target.Hold
	left := func(deadline time.Time) bool { return s.At.After(deadline) }
	switch {
	case op != nil && op.Reached(decide.StepPromoted) && (!m.Forced || !s.Reign.Leads(s.Source.Self)), op != nil && !m.Forced && op.TopicPattern == m.Topics:
		if !op.Reached(decide.StepPromoted) && s.Source.Err() != nil {
			return false, nil
		}
		p.State, p.Action, p.Term, p.Who, p.Alone, p.operation = operate.PlanUnderWay, op.Action, int(op.Term), op.Who, op.TopicPattern != "", *op
		p.Topics = append(p.Topics, op.Topics...)
		if op.TopicPattern != m.Topics || op.GroupPattern != m.Groups || op.AllowReplay != m.AllowReplay {
			p.warn("it goes on with the flags that it began with")
		}
		return true, nil
	case m.Forced && s.Reign.Leads(s.Source.Self):
		return false, nil
	case op != nil:
		return false, move.BusyError(op, s.Target.Name)
	case back != nil && (back.Reached(decide.StepPromoted) || !left(back.Deadline)):
		return false, move.BusyError(back, s.Source.Name)
	case back == nil && (hold == nil || !s.Reign.Leads(s.Target.Self)):
		return false, nil
	case back == nil && s.Source.Err() != nil && hold.State == ledger.HandedOver:
		return false, fmt.Errorf("%s does not answer, and may have been promoted; bring it back, or run `holdfast failover --to %s --accept-data-loss`", s.Source.Name, m.To)
	case back == nil && s.Source.Err() != nil && !left(hold.Deadline) && hold.State == ledger.Held:
		return false, fmt.Errorf("a switchover by %s has fenced %s, and has until %s; run this again then", hold.Who, m.To, hold.Deadline.UTC().Format(time.TimeOnly+"Z"))
	}
	p.State = PlanRollBack
	return true, nil
}

// alreadyMoved reports whether the target is active for all that is asked.
func (p *Client) alreadyMoved(f move.Flow, m Move, chosen func(string) bool) bool {
	if m.Topics == "" || !f.Reign.Leads(f.Source.Self) {
		return !f.Reign.Leads(f.Source.Self)
	}
	for name := range f.Target.Layout.Topics {
		if home, named := f.Reign.Home(f.Target.Self, name); named && chosen(home) && p.scope.TakesTopic(home) && f.Reign.Seat(f.Target.Self, name).Active == f.Target.Self {
			return len(f.Topics) == 0
		}
	}
	return false
}

// compare warns of what the target will lack afterwards, besides records.
func (p *Plan) compare(f move.Flow) error {
	if len(f.LeftOut) > 0 && !p.Alone {
		p.warn("these topics are not mirrored, and stay in %s: %s", p.From, named(f.LeftOut))
	}
	for _, t := range f.Topics {
		if t.Note == nil {
			continue
		}
		for _, line := range t.Note.Differs {
			p.warn("topic %s: %s", t.Source, line)
		}
	}
	if !f.Target.Kept {
		return nil
	}
	acls, err := ledger.ACLsDuty.Get(f.Target.Ledger, "")
	switch {
	case acls == nil:
	case acls.Problem != "" && f.Source.Down == nil:
		p.warn("ACLs do not follow: %s", acls.Problem)
	case acls.Missing > 0:
		p.warn("%s lacks %d of %s's ACLs: %s", p.To, acls.Missing, p.From, named(acls.Differs))
	case acls.Off != "":
		p.warn("ACLs are not copied: %s", acls.Off)
	}
	pause, pauseErr := f.Pause()
	if pause != nil {
		p.warn("automatic failover was paused by %s, and stays so", pause.Who)
	}
	return errors.Join(err, pauseErr)
}

// Doubtful names the partitions of which the target may lack more than the flow's loss counts.
func Doubtful(f move.Flow) (names []string) {
	for _, p := range f.Partitions {
		if p.Doubtful() {
			names = append(names, fmt.Sprintf("%s (%s)", p.Partition, p.Head.Fault.Cause))
		}
	}
	return names
}

func (p *Plan) failover(f move.Flow) error {
	if doubtful := Doubtful(f); len(doubtful) > 0 {
		p.warn("%s may lack more than is counted of %s; see `holdfast status`", p.To, named(doubtful))
	}
	served := f.Served()
	if served > 0 {
		p.warn("%s still serves %d of %d partitions, and what it takes from now on is stranded too", p.From, served, len(f.Partitions))
	}
	if op := f.Target.Operation; op != nil {
		p.warn("this ends the %s by %s", op.Action, op.Who)
	}
	if note, _ := f.Target.Groups(); note != nil && len(note.Exceptions) > 0 { // Status reports a damaged note.
		p.warn("%d groups have not followed; see `holdfast status`", len(note.Exceptions)+note.Unlisted)
	}
	switch {
	case p.move.AcceptDataLoss:
		return nil
	case f.Source.Down == nil && served == len(f.Partitions):
		p.State = ""
		return operate.WithRemedy(decide.ErrStillServes, p.To)
	}
	p.State = operate.PlanNeedsConsent
	return fmt.Errorf("%w; bring %s back, or add --accept-data-loss; see holdfast runbook kafka-failover", decide.ErrWouldStrand, p.From)
}
