package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
)

// pauser is a group or a pair.
type pauser interface {
	Pause(ctx context.Context, who, why string) (failover.PauseResult, error)
	Resume(ctx context.Context, who, why string) (failover.PauseResult, error)
}

func withPauser(cmd *cobra.Command, work func(pauser) error) error {
	if err := mayOperate(cmd); err != nil {
		return err
	}
	if paired(cmd) {
		return withPairClient(cmd, func(pair *failover.Pair) error { return work(pair) })
	}
	return withGroup(cmd, func(client *failover.Client) error { return work(client) })
}

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause --reason TEXT",
		Short: "Hold back automatic failover",
		Long:  "Hold back automatic failover until `holdfast resume`. Elections go on, and switchover and failover still work.",
		Args:  noArguments,
	}
	output, reason := addOutputFlag(cmd), addReasonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *reason == "" {
			return usagef("say why with --reason, for whoever finds the pause")
		}
		return withPauser(cmd, func(client pauser) error {
			result, err := client.Pause(cmd.Context(), caller(cmd), reason.String())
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
		Args:  noArguments,
	}
	output, reason := addOutputFlag(cmd), addReasonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withPauser(cmd, func(client pauser) error {
			result, err := client.Resume(cmd.Context(), caller(cmd), reason.String())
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
