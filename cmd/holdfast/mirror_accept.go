package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/repair"
	"github.com/holdfast/holdfast/internal/pair/salvage"
	"github.com/holdfast/holdfast/mirror"
)

// shownGroups is how many groups a plan's text names.
const shownGroups = 10

func withRepair(cmd *cobra.Command, use func(repair.Pair) error) error {
	if !paired(cmd) {
		if _, err := loadTopology(cmd); err != nil {
			return err
		}
		return usagef("this is for a pair with an Apache Kafka cluster; a Holdfast standby mends itself")
	}
	return withPairSalvage(cmd, func(s salvage.Pair) error { return use(repair.Pair{Pair: s}) })
}

func mirrorAcceptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "accept TOPIC", Args: oneArgument("topic name"),
		Short: "Go on mirroring past trimmed, foreign or diverged records, or forget a deleted topic",
	}
	c, why := addChangeFlags(cmd), addReasonFlag(cmd)
	partition := cmd.Flags().Int32P("partition", "p", 0, "only this partition")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *partition < 0 {
			return usagef("--partition is 0 or more")
		} else if !cmd.Flag("partition").Changed {
			partition = nil
		}
		if err := c.permitted(cmd); err != nil {
			return err
		}
		return withRepair(cmd, func(r repair.Pair) error {
			plan, err := r.PlanAccept(cmd.Context(), args[0], partition)
			if err != nil {
				return err
			}
			if plan.Idle() {
				return c.show(plan, func(p *page) { p.accepted(plan) })
			}
			return carryOutPlan(cmd, c, plan, fmt.Sprintf(either(plan.Forget, "Forget %s?", "Go on mirroring %s?"), plan.Topic),
				func(p *page) { p.acceptPlan(plan) },
				func() (repair.Acceptance, error) {
					return r.Accept(cmd.Context(), plan, mirror.Operator{Who: caller(cmd), Why: string(*why)})
				},
				(*page).accepted)
		})
	}
	return c.reported(cmd)
}

func (p *page) acceptPlan(plan repair.Acceptance) {
	if plan.Forget {
		p.line("Plan: forget %s, which %s has deleted.\n", plan.Topic, plan.Active)
		p.line("Its offset map is dropped. Any copy in %s stays until you delete it, and is mirrored", plan.Standby)
		p.line("back if %s is promoted.", plan.Standby)
		return
	}
	p.line("Plan: go on mirroring %s from %s to %s.\n", plan.Topic, plan.Active, plan.Standby)
	p.line("PARTITION\tFAULT\tOFFSETS\tOUTCOME")
	tails := false
	for _, f := range plan.Faults {
		offsets, outcome := fmt.Sprintf("%d-%d", f.From, f.To-1), ""
		switch f.Cause {
		case ledger.Trimmed:
			outcome = fmt.Sprintf("lost: %s never gets them", plan.Standby)
		case ledger.Foreign:
			outcome, tails = fmt.Sprintf("they stay in %s as a tail, and are salvaged", plan.Standby), true
		case ledger.Diverged:
			outcome, tails = fmt.Sprintf("their copies stay in %s as a tail, and are salvaged", plan.Standby), true
		default:
			offsets, outcome = "-", "the reseed is called off"
		}
		p.line("%d\t%s\t%s\t%s", f.Partition, f.Cause, offsets, outcome)
	}
	if tails {
		p.line("\nWarning: readers of %s see a tail. In a compacted topic it may override newer values, and", plan.Standby)
		p.line("holdfast salvage show then names the keys. holdfast mirror reseed removes it.")
	}
}

func (p *page) accepted(done repair.Acceptance) {
	switch {
	case done.Idle():
		p.line("Nothing was changed: %s has no fault to accept.", done.Topic)
	case done.Forget:
		p.line("Forgot %s.", done.Topic)
	default:
		p.line("Accepted for %s. A worker now goes on.", done)
	}
}
