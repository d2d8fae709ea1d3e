package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
)

func resetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset GROUP --topic TOPIC (--to-time TIME | --to-offset N | --to-earliest | --to-latest)",
		Short: "Move a group's committed offsets",
		Long:  "Move a group's committed offsets in one topic, after showing the plan. Stop the group's consumers first.",
		Args:  oneArgument("group name"),
	}
	c := addChangeFlags(cmd)
	cmd.Flags().String("topic", "", "the topic's `name`")
	cmd.Flags().Int32P("partition", "p", 0, "the `number` of one partition (default all)")
	cmd.Flags().String("to-time", "", "the first record since a `time`: RFC 3339, or a duration ago such as 90m")
	cmd.Flags().Int64("to-offset", 0, "an `offset`")
	cmd.Flags().Bool("to-earliest", false, "the start of the log")
	cmd.Flags().Bool("to-latest", false, "the end of the log")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := resetRequest(cmd, args[0])
		if err != nil {
			return err
		}
		if paired(cmd) {
			return pairReset(cmd, request, c)
		}
		client, err := openClient(cmd)
		if err != nil {
			return err
		}
		defer client.Close()
		return resetGroup(cmd, client, request, c)
	}
	return c.reported(cmd)
}

// resetter is a Holdfast group or a pair.
type resetter interface {
	PlanReset(context.Context, failover.ResetRequest) (failover.ResetPlan, error)
	Reset(context.Context, failover.ResetPlan) error
}

func resetGroup(cmd *cobra.Command, client resetter, request failover.ResetRequest, c *change) error {
	plan, err := client.PlanReset(cmd.Context(), request)
	if err != nil {
		return err
	}
	if err := c.show(plan, func(p *page) { resetPage(p, plan) }); err != nil {
		return err
	}
	if !plan.Changes() {
		c.tell("The group is there already, so nothing was changed.")
		return nil
	}
	return c.carryOut(cmd, "Reset these offsets?", func() error {
		err := client.Reset(cmd.Context(), plan)
		if err == nil {
			c.tell("The offsets have been reset.")
		}
		return err
	})
}

// resetRequest drops the errors of the flags' getters, which fail only for a flag that is not defined.
func resetRequest(cmd *cobra.Command, group string) (r failover.ResetRequest, err error) {
	flags := cmd.Flags()
	r.Group, r.Topic = group, cmd.Flag("topic").Value.String()
	r.Offset, _ = flags.GetInt64("to-offset")
	partition, _ := flags.GetInt32("partition")
	if flags.Changed("partition") {
		r.Partition = &partition
	}
	chosen := 0
	for name, target := range map[string]failover.ResetTarget{
		"to-time": failover.ToTime, "to-offset": failover.ToOffset, "to-earliest": failover.ToEarliest, "to-latest": failover.ToLatest,
	} {
		if flags.Changed(name) && cmd.Flag(name).Value.String() != "false" {
			r.Target = target
			chosen++
		}
	}
	switch {
	case r.Topic == "":
		err = usagef("give --topic")
	case chosen != 1:
		err = usagef("give one of --to-time, --to-offset, --to-earliest and --to-latest")
	case partition < 0 || r.Offset < 0:
		err = usagef("--partition and --to-offset cannot be negative")
	case r.Target == failover.ToTime:
		r.Time, err = pastTime(cmd.Flag("to-time").Value.String(), time.Now())
	}
	return r, err
}

func pastTime(text string, now time.Time) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	if ago, notDuration := time.ParseDuration(text); notDuration == nil {
		if ago <= 0 {
			return at, usagef("--to-time %q is not above zero; 90m means 90 minutes ago", text)
		}
		at, err = now.Add(-ago), nil
	}
	switch {
	case err != nil:
		return at, usagef("--to-time %q is neither a time such as 2026-01-31T09:30:00Z nor a duration ago such as 90m", text)
	case at.After(now):
		return at, usagef("--to-time %q is in the future; check its time zone, or use --to-latest", text)
	}
	return at, nil
}

func resetPage(p *page, plan failover.ResetPlan) {
	p.line("Plan: reset group %s in topic %s%s.\n", printable(plan.Group), plan.Topic, either(plan.Region == "", "", " of "+plan.Region))
	p.line("PARTITION\tFROM\tTO\tSKIPPED\tREREAD\tLEFT TO READ")
	var skipped, reread, fresh int64
	for _, move := range plan.Partitions {
		p.line("%d\t%s\t%d\t%s\t%s\t%s", move.Partition, known(move.From, "none", offsetText), move.To,
			known(move.Skipped, "-", grouped), known(move.Reread, "-", grouped), grouped(move.Unread))
		if move.From == nil {
			fresh++
		} else {
			skipped, reread = skipped+*move.Skipped, reread+*move.Reread
		}
	}
	if fresh == int64(len(plan.Partitions)) {
		p.line("\nThe group has committed nothing here. Check its name, unless it is new.")
		return
	}
	p.line("\nIt skips %s and reads %s again%s.", recordCount(skipped), grouped(reread),
		either(fresh > 0, ", besides "+counted(fresh, "partition")+" where it has committed nothing", ""))
}
