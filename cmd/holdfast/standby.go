package main

import (
	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/regions"
)

func standbyCommand() *cobra.Command {
	return family("standby", "Add a standby region, remove one, or make one sync or async",
		standbyChangeCommand(failover.AddStandby, &cobra.Command{
			Use: "add REGION", Short: "Take a cluster into the group, as a standby",
			Long: `Take a cluster into the group, as a standby. It must be in the configuration, and its brokers must be running.

It copies every mirrored topic, and counts once it has caught up; holdfast status shows how far it is.`,
		}),
		standbyChangeCommand(failover.RemoveStandby, &cobra.Command{
			Use: "remove REGION", Short: "Take a standby out of the group, running or not",
			Long: `Take a standby out of the group, running or not. Neither acks nor cleaning wait for it any more.

Its brokers delete their logs, now or when they next start. They keep what salvage may want.`,
		}),
		standbyChangeCommand(failover.SetStandby, &cobra.Command{
			Use: "set REGION --mode sync|async", Short: "Make a standby sync or async",
			Long: `Make a standby sync or async.

An async standby holds every topic within its holdfast.max.stranded, and no ack waits for it otherwise.
It does not protect the group, and is promoted only by a switchover or by failover --accept-data-loss.`,
		}))
}

func standbyChangeCommand(action string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = oneArgument("region")
	request := failover.StandbyChange{Action: action}
	c, reason := addChangeFlags(cmd), addReasonFlag(cmd)
	switch action {
	case failover.AddStandby:
		cmd.Flags().StringVar(&request.Mode, "mode", "", "sync or async (default the region's mode in the configuration, or sync)")
	case failover.SetStandby:
		cmd.Flags().StringVar(&request.Mode, "mode", "", "sync or async")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (action == failover.SetStandby || cmd.Flags().Changed("mode")) && request.Mode != regions.Sync && request.Mode != regions.Async {
			return usagef("--mode is %q; use sync or async", request.Mode)
		}
		request.Region, request.Reason = args[0], reason.String()
		if err := c.permitted(cmd); err != nil {
			return err
		}
		if paired(cmd) {
			return usagef("a pair with Apache Kafka has two clusters, which the configuration names; this command is for Holdfast's own")
		}
		return withGroup(cmd, func(client *failover.Client) error { return changeStandby(cmd, c, client, request) })
	}
	return c.reported(cmd)
}

func changeStandby(cmd *cobra.Command, c *change, client *failover.Client, request failover.StandbyChange) error {
	request.DryRun = true
	plan, err := client.ChangeStandby(cmd.Context(), caller(cmd), request)
	if err != nil {
		return err
	}
	if err := c.show(&plan, func(p *page) { standbyPlanPage(p, plan) }); err != nil || !plan.Needed {
		return err
	}
	return c.carryOut(cmd, "Go ahead?", func() error {
		request.DryRun, request.Mode, request.Since = false, plan.Mode, new(plan.Seq)
		done, err := client.ChangeStandby(cmd.Context(), caller(cmd), request)
		if err == nil {
			plan.Changed = done.Changed
			c.tell("Done. See `holdfast status` for how %s stands.", plan.Region)
		}
		return err
	})
}

func standbyPlanPage(p *page, plan failover.StandbyPlan) {
	switch {
	case !plan.Needed && plan.Action == failover.RemoveStandby:
		p.line("%s does not belong to the group. Nothing was changed.", plan.Region)
	case !plan.Needed:
		p.line("%s already belongs to the group, and is %s. Nothing was changed.", plan.Region, plan.Mode)
	case plan.Action == failover.AddStandby:
		p.line("Plan: add %s as a standby, in mode %s.", plan.Region, plan.Mode)
		p.line("  1. Place every topic on its brokers, and copy the mirrored ones from %s. Cleaning waits for the copy.", plan.Active)
		p.line("  2. Count each partition as in sync once it has caught up.")
	case plan.Action == failover.RemoveStandby:
		p.line("Plan: remove %s from the group.", plan.Region)
		p.line("  1. Stop mirroring to it. Acks and cleaning no longer wait for it, and it cannot be promoted.")
		p.line("  2. Its brokers delete their logs, now or when they next start. To add it again copies everything.")
	case plan.Mode == regions.Async:
		p.line("Plan: make %s async. Acks wait for it only at a topic's bound, and it is never promoted automatically.", plan.Region)
	default:
		p.line("Plan: make %s sync. As a standby it is out of sync until it has caught up, and acks then wait for it.", plan.Region)
	}
	for _, warning := range plan.Warnings {
		p.line("Warning: %s.", warning)
	}
}
