package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/regions"
)

func standbyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "standby", Short: "Add a standby region, remove one, or make one sync or async", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usagef("say what to do: add, remove or set") },
	}
	cmd.AddCommand(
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
	return cmd
}

// standbyReport is what -o json prints, whatever the exit status.
type standbyReport struct {
	// Plan is null if the change was refused before there was one.
	Plan  *failover.StandbyPlan `json:"plan"`
	Error string                `json:"error,omitempty"`
}

func standbyChangeCommand(action string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = oneArgument("region")
	change := failover.StandbyChange{Action: action}
	output, consent, reason := addOutputFlag(cmd), addConsentFlags(cmd), addReasonFlag(cmd)
	switch action {
	case failover.AddStandby:
		cmd.Flags().StringVar(&change.Mode, "mode", "", "sync or async (default the region's mode in the configuration, or sync)")
	case failover.SetStandby:
		cmd.Flags().StringVar(&change.Mode, "mode", "", "sync or async")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (action == failover.SetStandby || cmd.Flags().Changed("mode")) && change.Mode != regions.Sync && change.Mode != regions.Async {
			return usagef("--mode is %q; use sync or async", change.Mode)
		}
		change.Region, change.Reason = args[0], reason.String()
		progress := os.Stdout
		if *output == formatJSON {
			progress = os.Stderr
		}
		var report standbyReport
		err := consent.permitted(cmd)
		if err == nil && paired(cmd) {
			err = usagef("a pair with Apache Kafka has two clusters, which the configuration names; this command is for Holdfast's own")
		} else if err == nil {
			err = withGroup(cmd, func(client *failover.Client) error { return report.run(cmd, client, change, consent, progress) })
		}
		if err != nil {
			report.Error = err.Error()
		}
		return errors.Join(err, output.print(report, func(*page) {}))
	}
	return cmd
}

func (r *standbyReport) run(cmd *cobra.Command, client *failover.Client, change failover.StandbyChange, consent *consent, out io.Writer) error {
	change.DryRun = true
	plan, err := client.ChangeStandby(cmd.Context(), caller(cmd), change)
	if err != nil {
		return err
	}
	r.Plan = &plan
	if fmt.Fprint(out, standbyPlanText(plan)); !plan.Needed {
		return nil
	}
	if agreed, err := consent.ask(cmd, "Go ahead?"); !agreed {
		return err
	}
	change.DryRun, change.Mode, change.Since = false, plan.Mode, new(plan.Seq)
	done, err := client.ChangeStandby(cmd.Context(), caller(cmd), change)
	if err == nil {
		plan.Changed = done.Changed
		fmt.Fprintf(out, "Done. See `holdfast status` for how %s stands.\n", plan.Region)
	}
	return err
}

func standbyPlanText(plan failover.StandbyPlan) string {
	var p page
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
	return p.text.String()
}
