package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/mirror"
)

func salvageReplayCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "replay TOPIC", Short: "Put stranded records back at the end of their own partitions"}
	c, why := addChangeFlags(cmd), addReasonFlag(cmd)
	return c.reported(onSelection(cmd, func(s salvager, sel mirror.Selection) error {
		// Even the plan reads the records.
		if err := mayOperate(cmd); err != nil {
			return err
		}
		plan, err := s.PlanReplay(cmd.Context(), sel)
		if err != nil {
			return err
		}
		return carryOutPlan(cmd, c, plan, fmt.Sprintf("Put %s back in %s?", recordCount(plan.Write), plan.Topic),
			func(p *page) { p.replayPlan(plan) },
			func() (mirror.Replay, error) {
				return s.Replay(cmd.Context(), sel, mirror.Operator{Who: caller(cmd), Why: string(*why)})
			},
			func(p *page, done mirror.Replay) {
				p.line("Put %s back in %s (back already: %d, held back: %d).", recordCount(done.Write), done.Topic, done.Back, done.HeldBack)
			})
	}))
}

func (p *page) replayPlan(plan mirror.Replay) {
	p.line("Plan: put %s back in %s, at the end of each partition.\n", recordCount(plan.Write), plan.Topic)
	p.line("PARTITION\tOFFSETS\tTO WRITE\tALREADY BACK\tRESENT\tHELD BACK")
	for _, r := range plan.Ranges {
		p.line("%d\t%s\t%d\t%d\t%d\t%d", r.Partition, offsetsOf(r.Run), r.Write, r.Back, r.Resent, r.HeldBack)
	}
	if plan.Twice != nil {
		p.pairReplayWarnings(plan)
	} else {
		p.line("\nWarning: applications may have sent these records again, and only an idempotent producer's")
		p.line("own retries can be told. Consumers get them after newer records, and a second time if they")
		p.line("read them before the failover. A replay cannot be undone.")
	}
	if plan.Compacted {
		p.line("The topic is compacted, so a record whose key has a newer value is held back.")
	}
	if plan.Uncommitted > 0 {
		p.line("It leaves out %s of transactions that were aborted or are undecided.", recordCount(plan.Uncommitted))
	}
	if plan.Cleaned && plan.Write > 0 {
		p.line("Warning: retention or compaction has removed records that were written since the failover.")
		p.line("A record that was among them is put back again%s.", either(plan.Compacted, ", and so is one whose key's tombstone has expired", ""))
	}
}
