package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/pair/salvage"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/mirror"
)

func salvageCommand() *cobra.Command {
	return family("salvage", "List, export and replay the records that a promotion stranded",
		salvageListCommand(), salvageShowCommand(), salvageExportCommand(), salvageReplayCommand(), salvageDiscardCommand())
}

// onSelection makes a command of what is done with some of one topic's stranded records.
func onSelection(cmd *cobra.Command, run func(salvager, mirror.Selection) error) *cobra.Command {
	cmd.Args = oneArgument("topic name")
	partition := cmd.Flags().Int32P("partition", "p", 0, "only this partition")
	term := cmd.Flags().Int32("term", 0, "only what the promotion to this term stranded")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		sel := mirror.Selection{Topic: args[0], Term: stream.Term(*term)}
		if cmd.Flag("partition").Changed {
			sel.Partition = partition
		}
		// A foreign write to a pair's standby needs no promotion.
		first := int32(2)
		if paired(cmd) {
			first = 1
		}
		if *partition < 0 || (cmd.Flag("term").Changed && *term < first) {
			return usagef("--partition is 0 or more, and --term is %d or more", first)
		}
		return withSalvage(cmd, func(s salvager) error { return run(s, sel) })
	}
	return cmd
}

// salvager is a group's, or a pair's.
type salvager interface {
	Report(context.Context, mirror.Selection) mirror.SalvageReport
	Export(context.Context, mirror.Selection, func(mirror.StrandedRecord) error) error
	ExportTails(context.Context, mirror.Selection, func(mirror.StrandedRecord) error) error
	PlanReplay(context.Context, mirror.Selection) (mirror.Replay, error)
	Replay(context.Context, mirror.Selection, mirror.Operator) (mirror.Replay, error)
	Discard(context.Context, []mirror.StrandedRange, mirror.Operator) ([]mirror.StrandedRange, error)
}

func withSalvage(cmd *cobra.Command, use func(salvager) error) error {
	if paired(cmd) {
		return withPairSalvage(cmd, func(s salvage.Pair) error { return use(s) })
	}
	topology, err := loadTopology(cmd)
	if err != nil {
		return err
	}
	return mirror.WithSalvage(cmd.Context(), topology, func(s mirror.Salvage) error { return use(s) })
}
