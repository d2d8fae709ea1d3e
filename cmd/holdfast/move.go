package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
)

// shownBounds is how many partitions a plan lists as text.
const shownBounds = 24

func switchoverCommand() *cobra.Command {
	move := new(failover.PairMove)
	cmd := moveCommand(move, &cobra.Command{
		Use:   "switchover --to REGION",
		Short: "Make a standby active while the active region is up, and strand nothing",
		Long: `Make a standby active while the active region is up, and strand nothing.

It drains the async topics, promotes the standby, and proves the move with a write. If the drain takes
longer than --timeout, it rolls back. The controllers do the work: it goes on if this command is
interrupted, and running the command again follows it.

With Apache Kafka this command does the work. It fences the active's producers, copies the rest, and lands
the groups' offsets; you then point the clients at the new cluster. An interrupt rolls it back, and after
a crash it resumes. --dry-run checks that all is ready. See holdfast runbook kafka-switchover.`,
	})
	addSwitchoverFlags(cmd, move)
	return cmd
}

func failoverCommand() *cobra.Command {
	move := &failover.PairMove{Move: failover.Move{Forced: true}}
	cmd := moveCommand(move, &cobra.Command{
		Use:   "failover --to REGION",
		Short: "Make the standby active when the active is gone",
		Long: `Make the standby active when the active is gone.

The plan bounds what each partition may strand. If any may, the command needs --accept-data-loss,
which --yes never implies. See holdfast runbook forced-failover.

With Apache Kafka it always needs that flag, and the plan says what is lost at the least. See
holdfast runbook kafka-failover.`,
	})
	cmd.Flags().BoolVar(&move.AcceptDataLoss, "accept-data-loss", false, "promote even if acknowledged records may be stranded")
	return cmd
}

func moveCommand(move *failover.PairMove, cmd *cobra.Command) *cobra.Command {
	cmd.Args = noArguments
	cmd.SetFlagErrorFunc(needsFile)
	c, reason := addChangeFlags(cmd), addReasonFlag(cmd)
	cmd.Flags().StringVar(&move.To, "to", "", "the `region` to make active")
	cmd.Flags().StringVar(&move.ExpectActive, "expect-active", "", "refuse unless this `region` is active")
	cmd.Flags().DurationVar(&move.Timeout, "timeout", failover.DefaultMoveTimeout, "roll back if the region cannot be promoted within this time")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case move.To == "":
			return usagef("name the region to make active with --to")
		case move.ExpectActive == "" && cmd.Flag("expect-active").Changed:
			return usagef("--expect-active is empty; name a region")
		case move.Timeout < failover.MinMoveTimeout || move.Timeout > failover.MaxMoveTimeout:
			return usagef("--timeout %v is out of range; choose from %v to %v", move.Timeout, failover.MinMoveTimeout, failover.MaxMoveTimeout)
		}
		if err := checkSwitchoverFlags(cmd); err != nil {
			return err
		}
		move.Who, move.Why = caller(cmd), reason.String()
		if err := c.permitted(cmd); err != nil {
			return err
		}
		if paired(cmd) {
			return withPairClient(cmd, func(pair *failover.Pair) error { return movePair(cmd, c, pair, *move) })
		}
		return withGroup(cmd, func(client *failover.Client) error { return moveGroup(cmd, c, client, move.Move) })
	}
	return c.reported(cmd)
}

func moveGroup(cmd *cobra.Command, c *change, client *failover.Client, move failover.Move) error {
	plan, err := client.Plan(cmd.Context(), move)
	if plan.State != "" {
		err = errors.Join(err, c.show(plan, func(p *page) { movePlanPage(p, plan, move.Timeout) }))
	}
	if err != nil || plan.State == failover.PlanAlreadyActive {
		return err
	}
	if plan.State == failover.PlanReady || c.dryRun {
		if agreed, err := c.ask(cmd, fmt.Sprintf("Make %s active?", plan.To)); !agreed {
			return err
		}
	}
	out := c.output.prose()
	entry, err := client.Carry(cmd.Context(), plan, stepPrinter(out))
	if c.Applied = err == nil; entry != nil {
		c.Entry = entry
	}
	switch {
	case err != nil:
	case entry == nil:
		fmt.Fprintf(out, "%s became active in the meantime; see `holdfast history`.\n", plan.To)
	default:
		fmt.Fprintf(out, "%s is active in term %d, and takes writes. %s\n", entry.To, entry.Term, strandingText(*entry))
	}
	return err
}

func stepPrinter(out io.Writer) func(failover.Step) {
	return func(s failover.Step) { fmt.Fprintf(out, "%s  %s\n", s.At.UTC().Format("15:04:05.000Z"), s.Name) }
}

func movePlanPage(p *page, plan failover.Plan, timeout time.Duration) {
	switch {
	case plan.State == failover.PlanAlreadyActive:
		p.line("%s is already active, in term %d. Nothing was changed.", plan.To, plan.Term)
	case plan.State == failover.PlanUnderWay:
		p.line("A %s from %s to %s by %s is under way.", plan.Action, plan.From, plan.To, plan.Who)
	case plan.Action == "switchover":
		p.line("Plan: switch over from %s to %s, in term %d.", plan.From, plan.To, plan.Term+1)
		p.line("  1. Drain: every ack waits for %s. Roll back if it has not caught up in %v.", plan.To, timeout)
		p.line("  2. Promote %s. Writes pause briefly, and clients follow by themselves.", plan.To)
		p.line("  3. Prove the move with a write.")
		p.line("No mirrored record will be stranded.")
	default:
		p.line("Plan: fail over from %s to %s, in term %d.", plan.From, plan.To, plan.Term+1)
		p.line("  1. Promote %s, without waiting for %s.", plan.To, plan.From)
		p.line("  2. Prove the move with a write.")
		boundsText(p, plan)
	}
	for _, warning := range plan.Warnings {
		p.line("Warning: %s.", warning)
	}
}

func boundsText(p *page, plan failover.Plan) {
	if len(plan.MayStrand) == 0 {
		p.line("No mirrored record will be stranded.")
		return
	}
	p.line("Acknowledged records may be stranded in %s, until its disks return:", plan.From)
	for i, b := range plan.MayStrand {
		switch {
		case i == shownBounds:
			p.line("  and %d more partitions, which -o json lists", len(plan.MayStrand)-i)
			return
		case b.AtMost == nil:
			p.line("  %s\tpartition %d\tunknown: %s", b.Topic, b.Partition, b.Unknown)
		default:
			p.line("  %s\tpartition %d\tat most %d records, offsets %d to %d", b.Topic, b.Partition, *b.AtMost, *b.First, *b.Last)
		}
	}
}
