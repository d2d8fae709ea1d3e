package main

import (
	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
)

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause --reason TEXT",
		Short: "Hold back automatic failover",
		Long:  "Hold back automatic failover until `holdfast resume`. Elections go on, and switchover and failover still work.",
		Args:  cobra.NoArgs,
	}
	output, reason := addOutputFlag(cmd), addReasonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *reason == "" {
			return usagef("say why with --reason, for whoever finds the pause")
		}
		return withGroup(cmd, func(client *failover.Client) error {
			result, err := client.Pause(cmd.Context(), operator(), reason.String())
			if err != nil {
				return err
			}
			return output.print(result, func(p *page) {
				if result.Changed {
					p.line("Automatic failover is paused until `holdfast resume`.")
				} else {
					p.line("Automatic failover was already paused, by %s at %s: %s", result.Pause.Who, result.Pause.At.UTC().Format(entryTime), result.Pause.Why)
				}
			})
		})
	}
	return cmd
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "Allow automatic failover again",
		Long:  "Allow automatic failover again. If the active region is lost, the standby is promoted at once.",
		Args:  cobra.NoArgs,
	}
	output, reason := addOutputFlag(cmd), addReasonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withGroup(cmd, func(client *failover.Client) error {
			result, err := client.Resume(cmd.Context(), operator(), reason.String())
			if err != nil {
				return err
			}
			return output.print(result, func(p *page) {
				switch {
				case !result.Changed:
					p.line("Automatic failover was not paused.")
				case result.Paused:
					p.line("The pause by %s has ended, but another has begun; see `holdfast history`.", result.Pause.Who)
				default:
					p.line("Automatic failover is on again. It was paused by %s: %s", result.Pause.Who, result.Pause.Why)
				}
			})
		})
	}
	return cmd
}
