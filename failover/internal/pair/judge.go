package pair

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/regions"
)

// namedTopics is how many topics, partitions or groups a problem names.
const namedTopics = 10

// judge makes a status of a pair's flows. It does no I/O, and lists the gravest problems first.
type judge struct {
	topology *regions.Topology
	s        *Status
}

func (j *judge) problem(format string, args ...any) {
	j.s.Problems = append(j.s.Problems, oneLine(format, args...))
}

func (j *judge) warn(format string, args ...any) {
	j.s.Warnings = append(j.s.Warnings, oneLine(format, args...))
}

func oneLine(format string, args ...any) string {
	return strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; ")
}

// regions takes the zero sight, if neither cluster could be reached.
func (j *judge) regions(sight move.Sight, endpoints ...kafka.Endpoint) {
	for i, e := range endpoints {
		r := Region{Name: e.Name, Kind: cmp.Or(j.topology.Sides()[i].Kind, regions.Holdfast), Bootstrap: strings.Join(e.Bootstrap, ",")}
		for _, side := range sight.Sides() {
			if side == nil || side.Name != e.Name {
				continue
			}
			if r.Up = side.Down == nil; side.Self == sight.Reign.All.Active {
				r.Role = "active"
			} else if sight.Reign.Origin != "" {
				r.Role = "standby"
			}
		}
		j.s.Regions = append(j.s.Regions, r)
	}
}

// flows takes the flow that leaves the active region first.
func (j *judge) flows(flows []move.Flow) error {
	s, main := j.s, flows[0]
	s.Active, s.Term, s.Bootstrap = main.Source.Name, int(main.Reign.Term()), BootstrapOf(main.Source)
	s.Stale, s.Serving, s.Protected = main.Target.Err() != nil, true, true
	for _, topic := range slices.Sorted(maps.Keys(main.Reign.Moved)) {
		if seat := main.Reign.Moved[topic]; seat.Active == main.Target.Self {
			s.Moved = append(s.Moved, MovedTopic{topic, main.Target.Name, int(seat.Term)})
		}
	}
	for _, side := range main.Sides() {
		if err := side.Err(); err != nil {
			s.Protected = false
			j.problem("%v", err)
		}
	}
	j.operation(main.Sight)
	for _, f := range flows {
		if err := j.flow(f); err != nil {
			return err
		}
	}
	pause, err := main.Pause()
	s.Pause = pause
	j.readiness(main)
	err = errors.Join(err, j.salvage(main.Sight))
	s.Next = j.advise(flows)
	return err
}

func (j *judge) operation(sight move.Sight) {
	for _, way := range []move.Sight{sight, sight.Reversed()} {
		if op := way.Target.Operation; op != nil {
			last := op.Steps[len(op.Steps)-1]
			j.s.Operation = &status.OperationStatus{Action: op.Action, To: way.Target.Name, Who: op.Who, Why: op.Why, Step: last.Name, At: last.At}
			if op.Reached(decide.StepPromoted) {
				j.s.Serving = false
				j.problem("%s is promoted, and may refuse producers until the %s is finished", way.Target.Name, op.Action)
			}
		}
		if h := way.Source.Hold; h != nil && h.State != ledger.Withdrawn && way.Reign.Leads(way.Source.Self) {
			j.s.Serving = false
			j.problem("%s is fenced for a switchover by %s, so producers are refused", way.Source.Name, h.Who)
		}
	}
}

func (j *judge) flow(f move.Flow) error {
	s, loss := j.s, f.Loss()
	row := Flow{From: f.Source.Name, To: f.Target.Name, Topics: len(f.Topics), Partitions: len(f.Partitions), LeftOut: len(f.LeftOut), AtLeast: loss.AtLeast, AsOf: loss.AsOf}
	defer func() { s.Mirror = append(s.Mirror, row) }()
	silent := len(f.Partitions) - f.Served()
	if s.Serving = s.Serving && f.Source.Down == nil && silent == 0; f.Source.Down == nil && silent > 0 {
		p := f.Partitions[slices.IndexFunc(f.Partitions, func(p move.Progress) bool { return p.Unasked != nil })]
		j.problem("%s: %d of %d partitions do not answer, such as %s: %v", f.Source.Name, silent, len(f.Partitions), p.Partition, p.Unasked)
	}
	if f.Target.Err() != nil {
		return nil
	}
	if f.Source.Down == nil && silent == 0 {
		row.Records = &loss.AtLeast
	}
	if loss.AtLeast > 0 {
		row.Furthest = &reach.PartitionName{Topic: loss.Behind[0].Topic, Partition: loss.Behind[0].Index}
	}
	before := len(s.Problems)
	j.workers(f, &row)
	j.partitions(f, &row)
	err := j.topics(f, &row)
	s.Protected = s.Protected && silent == 0 && len(s.Problems) == before
	j.lost(f)
	return errors.Join(err, j.followers(f, &row))
}

func (j *judge) workers(f move.Flow, row *Flow) {
	row.Workers, row.Unheld = []string{}, []int{}
	for _, lane := range f.Unheld() {
		row.Unheld = append(row.Unheld, int(lane))
	}
	for page, pulse := range f.Pulses {
		if f.Alive(page) && page != ledger.Control && !slices.Contains(row.Workers, pulse.Worker) {
			row.Workers = append(row.Workers, pulse.Worker)
		}
	}
	slices.Sort(row.Workers)
	if trouble := unworked(f); trouble != "" {
		j.problem("%s", trouble)
	}
	var problems []string
	for page := range ledger.Page(ledger.Lanes) {
		if pulse := f.Pulses[page]; f.Alive(page) && pulse.Problem != "" && f.Source.Down == nil && !slices.Contains(problems, pulse.Problem) {
			problems = append(problems, pulse.Problem)
			j.problem("worker %s: %s", pulse.Worker, pulse.Problem)
		}
	}
}

// unworked says which work of a flow has no live worker, if any has none.
func unworked(f move.Flow) string {
	switch unheld := f.Unheld(); {
	case !f.Alive(ledger.Notes) && (len(unheld) > 0 || len(f.Partitions) == 0):
		return fmt.Sprintf("no worker copies from %s to %s", f.Source.Name, f.Target.Name)
	case !f.Alive(ledger.Notes):
		return fmt.Sprintf("no worker looks after the topics and groups of %s", f.Target.Name)
	case len(unheld) > 0:
		return fmt.Sprintf("lanes %v from %s to %s have no live worker", unheld, f.Source.Name, f.Target.Name)
	}
	return ""
}

func (j *judge) partitions(f move.Flow, row *Flow) {
	for _, p := range f.Partitions {
		if p.Head == nil {
			row.Waiting++
		} else if p.Head.Fault != nil {
			if row.Faulted++; row.Faulted <= namedTopics {
				j.problem("%s has stopped (%s): %s", p.Partition, p.Head.Fault.Cause, p.Head.Fault.Message)
			}
			j.s.Faults = append(j.s.Faults, PartitionFault{p.Partition, *p.Head.Fault})
		}
	}
	if more := row.Faulted - namedTopics; more > 0 {
		j.problem("%d more partitions have stopped", more)
	}
	if row.Waiting > 0 {
		j.problem("%d of %d partitions are not being copied to %s yet", row.Waiting, row.Partitions, f.Target.Name)
	}
}

// lost is a warning, since an operator has accepted it.
func (j *judge) lost(f move.Flow) {
	for _, p := range f.Partitions {
		if p.Head == nil {
			continue
		}
		for _, span := range p.Head.Lost {
			j.s.Lost = append(j.s.Lost, PartitionRange{Region: f.Source.Name, Partition: p.Partition, Span: span})
			j.warn("offsets %d-%d of %s were deleted in %s before they were copied", span.From, span.To-1, p.Partition, f.Source.Name)
		}
	}
}

var reaches = []ledger.Reach{"", ledger.FencedFully, ledger.FencedByName, ledger.Unfenced}

func (j *judge) topics(f move.Flow, row *Flow) error {
	if !f.Target.Kept {
		return nil
	}
	duty, err := ledger.TopicsDuty.Get(f.Target.Ledger, "")
	notes, notesErr := ledger.Topics.All(f.Target.Ledger)
	if err := errors.Join(err, notesErr); err != nil {
		return err
	}
	var unseen []string
	for _, t := range f.Topics {
		if t.Note == nil {
			unseen = append(unseen, t.Source)
			continue
		}
		if trouble := t.Trouble(); trouble != "" {
			j.problem("topic %s: %s", t.Source, trouble)
		}
		for _, line := range t.Note.Differs {
			j.warn("topic %s: %s", t.Source, line)
		}
		row.Fence = reaches[max(slices.Index(reaches, row.Fence), slices.Index(reaches, t.Note.Fence))]
	}
	if len(unseen) > 0 && f.Alive(ledger.Notes) && f.Source.Down == nil {
		j.problem("the workers have not taken up %s; if they are to leave that out, give this command their patterns", named(unseen))
	}
	for _, name := range slices.Sorted(maps.Keys(notes)) {
		_, listed := f.Source.Layout.Topics[notes[name].Source]
		if note := notes[name]; !listed && f.Source.Down == nil && !note.Ready && note.Problem != "" && f.Reign.Seat(f.Target.Self, name).Active == f.Source.Self {
			j.warn("%s", note.Problem)
		}
	}
	if duty == nil {
		return nil
	}
	if duty.Problem != "" && f.Source.Down == nil {
		j.problem("topics do not follow to %s: %s", f.Target.Name, duty.Problem)
	}
	if duty.FenceProblem != "" {
		j.warn("%s is not fenced: %s", f.Target.Name, duty.FenceProblem)
	}
	if len(duty.Unmatched) > 0 {
		j.warn("only the standby %s has %s", f.Target.Name, named(duty.Unmatched))
	}
	if len(duty.Clashing) > 0 {
		j.warn("left out, since another topic is renamed to the same name: %s", named(duty.Clashing))
	}
	return nil
}

// followers judges the ACLs and the groups.
func (j *judge) followers(f move.Flow, row *Flow) error {
	if !f.Target.Kept {
		return nil
	}
	acls, err := ledger.ACLsDuty.Get(f.Target.Ledger, "")
	if acls != nil && acls.Problem != "" && f.Source.Down == nil {
		j.problem("ACLs do not follow to %s: %s", f.Target.Name, acls.Problem)
	}
	if acls != nil && acls.Missing > 0 {
		j.warn("%s lacks %d of %s's ACLs: %s", f.Target.Name, acls.Missing, f.Source.Name, named(acls.Differs))
	}
	groups, groupsErr := f.Target.Groups()
	if groups == nil {
		return errors.Join(err, groupsErr)
	}
	if row.Groups = &groups.Groups; groups.Problem != "" && f.Source.Down == nil {
		j.problem("groups do not follow to %s: %s", f.Target.Name, groups.Problem)
	}
	j.s.GroupExceptions = append(j.s.GroupExceptions, groups.Exceptions...)
	for i, e := range groups.Exceptions {
		switch {
		case i == namedTopics:
			j.warn("%d more groups do not follow to %s", len(groups.Exceptions)-i+groups.Unlisted, f.Target.Name)
			return err
		case e.Reason == ledger.GroupDenied || e.Reason == ledger.GroupFailed:
			j.problem("group %q: %s", e.Group, e.Message)
		default:
			j.warn("group %q: %s", e.Group, e.Message)
		}
	}
	return err
}

func named(names []string) string { return tally.Some(names, namedTopics) }

func (j *judge) readiness(f move.Flow) {
	r, row := &j.s.Failover, j.s.Mirror[0]
	r.Target = f.Target.Name
	if f.Target.Err() != nil {
		r.Verdict, r.Reason = status.VerdictImpossible, f.Target.Name+" does not answer"
		return
	}
	j.s.WouldLose = &Exposure{Records: row.Records, Loss: f.Loss()}
	if slices.ContainsFunc(f.Partitions, move.Progress.Doubtful) {
		j.s.WouldLose.Records = nil
	}
	if behind := row.Waiting + row.Faulted; behind > 0 {
		r.Verdict, r.Reason = status.VerdictOutOfSync, fmt.Sprintf("%d of %d partitions are not being copied to %s", behind, row.Partitions, f.Target.Name)
	} else if trouble := unworked(f); trouble != "" {
		r.Verdict, r.Reason = status.VerdictOutOfSync, trouble
	} else {
		r.Verdict, r.Reason = status.VerdictAsync, fmt.Sprintf("what %s has not yet sent to %s stays behind", f.Source.Name, f.Target.Name)
	}
}

func (j *judge) salvage(sight move.Sight) error {
	all, err := sight.Pair().Salvages()
	if err != nil {
		return err
	}
	pending := new(status.PendingSalvage)
	for _, tail := range all {
		state := tail.State()
		j.s.Tails = append(j.s.Tails, PartitionRange{sight.From(tail.Cluster).Source.Name, tail.Partition, tail.Span, string(state)})
		if state == decide.SalvageFound || (state == decide.SalvageCopied && !tail.Done.Unmirrored) {
			pending.Ranges++
			pending.Records += tail.Len()
		}
		if trouble := tail.Trouble(); trouble != "" {
			j.problem("%s", trouble)
		}
	}
	history, err := sight.History()
	for _, e := range history {
		if e.Stranding != nil && e.Term == sight.Reign.All.Term && e.Lost != nil && (j.s.Mirror[0].Workers == nil || j.s.Mirror[0].Waiting > 0) {
			pending.Awaits = e.From
		}
	}
	j.s.Salvage = pending
	return err
}

// advise answers the gravest trouble.
func (j *judge) advise(flows []move.Flow) status.Advice {
	s, main := j.s, flows[0]
	if op := s.Operation; op != nil && main.Target.Err() == nil && main.Source.Err() == nil {
		return status.Advice{Text: fmt.Sprintf("A %s is under way. If its command has died, run it again, or a worker ends it soon after its timeout.", op.Action), Command: status.WatchCommand, Runbook: "kafka-switchover"}
	}
	for _, f := range flows {
		switch {
		case f.Source.Down != nil && f.Target.Err() == nil:
			text := fmt.Sprintf("Failover waits for you. Bring %s back, or give up what it has not sent:", f.Source.Name)
			if s.Failover.FromKafka == regions.Automatic && s.Pause == nil && s.Failover.StrandAsync != regions.Never && s.Failover.Verdict == status.VerdictAsync {
				text = fmt.Sprintf("The controllers fail over if two sites miss %s, and their log says if they cannot. To do it yourself:", f.Source.Name)
			}
			return status.Advice{Text: text, Command: fmt.Sprintf("holdfast failover --to %s --expect-active %s --accept-data-loss", f.Target.Name, f.Source.Name), Runbook: "kafka-failover"}
		case f.Source.Hold != nil && f.Source.Hold.State != ledger.Withdrawn:
			return status.Advice{Text: fmt.Sprintf("A switchover has left %s fenced.", f.Source.Name), Runbook: "kafka-switchover"}
		case f.Target.Err() != nil:
			return status.Advice{Text: fmt.Sprintf("Bring %s back. It catches up by itself, if %s has not deleted what it lacks.", f.Target.Name, f.Source.Name), Command: status.WatchCommand}
		case unworked(f) != "":
			return status.Advice{Text: fmt.Sprintf("Start a worker that copies from %s to %s, with `holdfast mirror`.", f.Source.Name, f.Target.Name)}
		}
	}
	switch {
	case len(s.Faults) > 0:
		return status.Advice{Text: "Mend the partitions that have stopped, as each problem below says. The others go on."}
	case len(s.Problems) > 0:
		return status.Advice{Text: "See to the problems below, if they last.", Command: status.WatchCommand}
	case s.Salvage.Ranges > 0:
		return status.Advice{Text: "Stranded records are being salvaged.", Command: "holdfast salvage list"}
	}
	return status.Advice{Text: "Nothing to do."}
}
