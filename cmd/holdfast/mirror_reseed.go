package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/pair/repair"
	"github.com/holdfast/holdfast/mirror"
)

func mirrorReseedCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reseed TOPIC", Args: oneArgument("topic name"), Short: "Delete the standby's topic, so that it is copied afresh"}
	c, why := addChangeFlags(cmd), addReasonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := c.permitted(cmd); err != nil {
			return err
		}
		return withRepair(cmd, func(r repair.Pair) error {
			plan, err := r.PlanReseed(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if plan.Idle() {
				return c.show(plan, func(p *page) {
					p.line("Nothing was changed: %s has no topic %s, and a worker copies it afresh.", plan.Standby, plan.Topic)
				})
			}
			return carryOutPlan(cmd, c, plan, fmt.Sprintf("Delete %s in %s?", plan.Topic, plan.Standby),
				func(p *page) { p.reseedPlan(plan) },
				func() (repair.Reseed, error) {
					return r.Reseed(cmd.Context(), plan, mirror.Operator{Who: caller(cmd), Why: string(*why)})
				},
				func(p *page, done repair.Reseed) {
					p.line("Deleted %s in %s. A worker now copies it afresh; holdfast status shows how far it is.", done.Topic, done.Standby)
				})
		})
	}
	return c.reported(cmd)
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
