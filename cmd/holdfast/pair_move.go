package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/scope"
)

// shownLines is how many blockers, and how many warnings, a pair's plan lists as text.
const shownLines = 12

// switchoverFlags are those that only a pair's switchover takes.
var switchoverFlags = []string{"topics", "groups", "producers-stopped", "allow-replay"}

func addSwitchoverFlags(cmd *cobra.Command, move *failover.PairMove) {
	cmd.Flags().StringVar(&move.Topics, "topics", "", "with Apache Kafka: move only the topics whose whole names match this `regex`")
	cmd.Flags().StringVar(&move.Groups, "groups", "", "with Apache Kafka: wait only for the groups that match this `regex`")
	cmd.Flags().BoolVar(&move.ProducersStopped, "producers-stopped", false, "with Apache Kafka: go on without a fence if there can be none, since you have stopped the producers")
	cmd.Flags().BoolVar(&move.AllowReplay, "allow-replay", false, "with Apache Kafka: do not wait for groups that are still reading, or whose offsets cannot land")
}

func checkSwitchoverFlags(cmd *cobra.Command) error {
	for _, name := range switchoverFlags {
		switch flag := cmd.Flags().Lookup(name); {
		case flag == nil || !flag.Changed:
		case flag.Value.String() == "":
			return usagef("--%s is empty; give a pattern, or leave it out to move all", name)
		case !paired(cmd):
			if _, err := loadTopology(cmd); err != nil {
				return err
			}
			return usagef("--%s is only for a group with a `kind: kafka` region; Holdfast's own clusters move whole, and their clients follow", name)
		case flag.Value.Type() == "string":
			if _, err := scope.Whole(flag.Value.String()); err != nil {
				return usagef("--%s: %v", name, err)
			}
		}
	}
	return nil
}

// withPairClient is withGroup for a pair.
func withPairClient(cmd *cobra.Command, work func(*failover.Pair) error) error {
	topology, err := loadTopology(cmd)
	if err != nil {
		return err
	}
	pair, err := failover.NewPair(topology)
	if err != nil {
		return err
	}
	defer pair.Close()
	return work(pair)
}

func movePair(cmd *cobra.Command, c *change, pair *failover.Pair, move failover.PairMove) error {
	out := c.output.prose()
	plan, err := pair.Plan(cmd.Context(), move)
	if plan.State != "" {
		c.Plan = plan
		_, unwritten := io.WriteString(out, pairPlanText(plan, move))
		err = errors.Join(err, unwritten)
	}
	if err != nil || plan.State == failover.PlanAlreadyActive {
		return err
	}
	question := fmt.Sprintf("Make %s active?", plan.To)
	switch {
	case plan.State == failover.PlanRollBack:
		question = "Roll it back?"
	case plan.State == failover.PlanNeedsStop && c.yes:
		return fmt.Errorf("nothing was changed, for %s cannot be fenced; stop its producers, and add --producers-stopped, which --yes never implies", plan.From)
	case plan.State == failover.PlanNeedsStop:
		question = fmt.Sprintf("Have you stopped the producers of %s, and shall %s become active?", plan.From, plan.To)
	}
	if plan.State != failover.PlanUnderWay || c.dryRun {
		if agreed, err := c.ask(cmd, question); !agreed {
			return err
		}
	}
	if plan.State == failover.PlanNeedsStop {
		plan.State = failover.PlanReady
	}
	entry, err := pair.Carry(cmd.Context(), plan, stepPrinter(out))
	if c.Applied = err == nil; entry != nil {
		c.Entry = entry
	}
	switch {
	case err != nil:
	case plan.State == failover.PlanRollBack:
		fmt.Fprintf(out, "The switchover is rolled back, and %s is no longer fenced for it.\n", plan.To)
	case entry == nil:
		fmt.Fprintf(out, "%s became active in the meantime; see `holdfast history`.\n", plan.To)
	default:
		var p page
		p.line("%s is active in term %d%s, and takes writes. Point the clients at %s.", plan.To, entry.Term, either(plan.Alone, " for those topics", ""), plan.Bootstrap)
		outcomeLines(&p, *entry, "")
		if entry.Detail != "" {
			p.line("Note: %s", entry.Detail)
		}
		fmt.Fprint(out, p.aligned())
	}
	return err
}

func pairPlanText(plan failover.PairPlan, move failover.PairMove) string {
	var p page
	switch {
	case plan.State == failover.PlanAlreadyActive:
		p.line("%s is already active%s, in term %d. Nothing was changed.", plan.To, either(plan.Alone, " for those topics", ""), plan.Term)
	case plan.State == failover.PlanUnderWay:
		p.line("A %s from %s to %s by %s is under way.", plan.Action, plan.From, plan.To, plan.Who)
	case plan.State == failover.PlanRollBack:
		p.line("Plan: roll back the switchover from %s to %s that was left unfinished, and lift its fence.", plan.To, plan.From)
	case plan.Action == "switchover":
		switchoverLines(&p, plan, move)
	default:
		p.line("Plan: fail over from %s to %s, in term %d.", plan.From, plan.To, plan.Term+1)
		p.line("  1. Promote %s, without waiting for %s. No worker can copy to it afterwards.", plan.To, plan.From)
		p.line("  2. Prove the move with a write.")
		p.line("  3. You point the clients at %s.", plan.Bootstrap)
		p.line("Would be stranded in %s, until it returns: %s.", plan.From, lossText(*plan.Behind))
		shortfallLines(&p, *plan.Behind, "")
	}
	listLines(&p, "Warnings:", plan.Warnings, shownLines)
	listLines(&p, "Not ready:", plan.Blockers, shownLines)
	return p.aligned()
}

func switchoverLines(p *page, plan failover.PairPlan, move failover.PairMove) {
	p.line("Plan: switch %s and %s over from %s to %s, in term %d.", counted(int64(len(plan.Topics)), "topic"), counted(int64(len(plan.Groups)), "group"),
		plan.From, plan.To, plan.Term+1)
	if plan.Alone {
		p.line("Only these topics move: %s.", someOf(plan.Topics))
	}
	if plan.Unfenced == "" {
		p.line("  1. Catch up, and fence %s. Its producers get an error that they do not retry.", plan.From)
	} else {
		p.line("  1. You stop the producers, and say so with --producers-stopped. %s cannot be fenced: %s.", plan.From, graphic(plan.Unfenced))
	}
	p.line("  2. Drain: copy the rest (now %s), and land the groups' offsets. Roll back if that takes over %v.", recordCount(plan.Behind.AtLeast), move.Timeout)
	p.line("  3. Promote %s, and prove the move with a write.", plan.To)
	p.line("  4. You point the clients at %s.", plan.Bootstrap)
	if len(plan.LiveGroups) > 0 {
		p.line("Still live in %s: %s. %s", plan.From, someOf(plan.LiveGroups),
			either(move.AllowReplay, "They replay what they have not committed by then.", "The drain waits until each has stopped, or has committed all."))
	}
}

func someOf(names []string) string {
	var shown []string
	for _, name := range names[:min(len(names), shownLines)] {
		shown = append(shown, printable(name))
	}
	more := len(names) - len(shown)
	return strings.Join(shown, ", ") + either(more > 0, fmt.Sprintf(" and %d more", more), "")
}

func shortfallLines(p *page, loss failover.Loss, indent string) {
	for i, b := range loss.Behind {
		switch {
		case i == shownBounds:
			p.line("%s  and more partitions, which -o json lists", indent)
			return
		case b.AtLeast == nil:
			p.line("%s  %s\tpartition %d\tunknown", indent, b.Topic, b.Index)
		default:
			p.line("%s  %s\tpartition %d\tat least %s from offset %d,%s", indent, b.Topic, b.Index, recordCount(*b.AtLeast), b.First, asOf(b.AsOf))
		}
	}
}

// outcomeLines is for a promotion's entry.
func outcomeLines(p *page, e failover.PairEntry, indent string) {
	if e.Lost == nil {
		p.line("%sNo mirrored record was stranded.", indent)
		return
	}
	p.line("%sStranded in %s: %s. Salvage finds the rest once it is back.", indent, e.From, lossText(*e.Lost))
	shortfallLines(p, *e.Lost, indent)
}
