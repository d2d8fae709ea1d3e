package main

import (
	"fmt"
	"strings"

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
	output, agree, why := addOutputFlag(cmd), addConsentFlags(cmd), addReasonFlag(cmd)
	partition := cmd.Flags().Int32P("partition", "p", 0, "only this partition")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *partition < 0 {
			return usagef("--partition is 0 or more")
		} else if !cmd.Flag("partition").Changed {
			partition = nil
		}
		if err := agree.permitted(cmd); err != nil {
			return err
		}
		return withRepair(cmd, func(r repair.Pair) error {
			plan, err := r.PlanAccept(cmd.Context(), args[0], partition)
			if err != nil {
				return err
			}
			if plan.Idle() {
				return output.print(planned[repair.Acceptance]{Plan: plan}, func(p *page) { p.accepted(plan) })
			}
			return carryOut(cmd, output, agree, plan, fmt.Sprintf(either(plan.Forget, "Forget %s?", "Go on mirroring %s?"), plan.Topic),
				func(p *page) { p.acceptPlan(plan) },
				func() (repair.Acceptance, error) {
					return r.Accept(cmd.Context(), plan, mirror.Operator{Who: caller(cmd), Why: string(*why)})
				},
				(*page).accepted)
		})
	}
	return cmd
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

func mirrorReseedCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reseed TOPIC", Args: oneArgument("topic name"), Short: "Delete the standby's topic, so that it is copied afresh"}
	output, agree, why := addOutputFlag(cmd), addConsentFlags(cmd), addReasonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := agree.permitted(cmd); err != nil {
			return err
		}
		return withRepair(cmd, func(r repair.Pair) error {
			plan, err := r.PlanReseed(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if plan.Idle() {
				return output.print(planned[repair.Reseed]{Plan: plan}, func(p *page) {
					p.line("Nothing was changed: %s has no topic %s, and a worker copies it afresh.", plan.Standby, plan.Topic)
				})
			}
			return carryOut(cmd, output, agree, plan, fmt.Sprintf("Delete %s in %s?", plan.Topic, plan.Standby),
				func(p *page) { p.reseedPlan(plan) },
				func() (repair.Reseed, error) {
					return r.Reseed(cmd.Context(), plan, mirror.Operator{Who: caller(cmd), Why: string(*why)})
				},
				func(p *page, done repair.Reseed) {
					p.line("Deleted %s in %s. A worker now copies it afresh; holdfast status shows how far it is.", done.Topic, done.Standby)
				})
		})
	}
	return cmd
}

func (p *page) reseedPlan(plan repair.Reseed) {
	p.line("Plan: delete %s in %s, and copy up to %s from %s afresh.\n", plan.Topic, plan.Standby, recordCount(plan.ToCopy), plan.Active)
	if len(plan.OnlyStandby) == 0 {
		p.line("%s has no record that %s lacks.", plan.Standby, plan.Active)
	} else {
		p.line("Only %s has these:\nPARTITION\tOFFSETS\tRECORDS\tWHY", plan.Standby)
	}
	for _, s := range plan.OnlyStandby {
		p.line("%d\t%d-%d\t%d\t%s", s.Partition, s.From, s.To-1, s.Records, s.Why.Explained())
	}
	p.line("")
	if lost := plan.Lost(); lost > 0 {
		p.line("Warning: this deletes up to %s for good.", recordCount(lost))
	}
	p.line("Warning: until the copy has caught up, a failover to %s strands the rest of the topic.", plan.Standby)
	if len(plan.Groups) > 0 {
		names := make([]string, min(len(plan.Groups), shownGroups))
		for i := range names {
			names[i] = fmt.Sprintf("%q", plan.Groups[i])
		}
		p.line("Groups lose their offsets in %s's topic, and those that are mirrored get them anew: %s%s.", plan.Standby,
			strings.Join(names, ", "), either(len(plan.Groups) > len(names), fmt.Sprintf(" and %d more", len(plan.Groups)-len(names)), ""))
	}
}
