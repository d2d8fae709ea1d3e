package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/mirror"
)

// planned is the JSON of a command that shows a plan. Done is nil unless it was carried out.
type planned[T any] struct {
	Plan T  `json:"plan"`
	Done *T `json:"done"`
}

// carryOut shows a plan, asks, acts and shows the outcome.
func carryOut[T any](
	cmd *cobra.Command, output *format, agree *consent, plan T, question string, showPlan func(*page), act func() (T, error), showDone func(*page, T),
) (err error) {
	result := planned[T]{Plan: plan}
	// Whoever is asked must see the plan first.
	if *output == formatText || (!agree.yes && !agree.dryRun) {
		if err := output.print(result, showPlan); err != nil {
			return err
		}
	}
	agreed, err := agree.ask(cmd, question)
	if err != nil {
		return err
	}
	if agreed {
		done, err := act()
		if err != nil {
			return err
		}
		result.Done = &done
	}
	return output.print(result, func(p *page) {
		if agreed {
			showDone(p, *result.Done)
		}
	})
}

func salvageReplayCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "replay TOPIC", Short: "Put stranded records back at the end of their own partitions"}
	output, agree, why := addOutputFlag(cmd), addConsentFlags(cmd), addReasonFlag(cmd)
	return onSelection(cmd, func(s salvager, sel mirror.Selection) error {
		// Even the plan reads the records.
		if err := mayOperate(cmd); err != nil {
			return err
		}
		plan, err := s.PlanReplay(cmd.Context(), sel)
		if err != nil {
			return err
		}
		return carryOut(cmd, output, agree, plan, fmt.Sprintf("Put %s back in %s?", recordCount(plan.Write), plan.Topic),
			func(p *page) { p.replayPlan(plan) },
			func() (mirror.Replay, error) {
				return s.Replay(cmd.Context(), sel, mirror.Operator{Who: caller(cmd), Why: string(*why)})
			},
			func(p *page, done mirror.Replay) {
				p.line("Put %s back in %s (back already: %d, held back: %d).", recordCount(done.Write), done.Topic, done.Back, done.HeldBack)
			})
	})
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

func salvageDiscardCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "discard TOPIC", Short: "Give up stranded records that have not been copied, and delete their tails"}
	output, agree, why := addOutputFlag(cmd), addConsentFlags(cmd), addReasonFlag(cmd)
	return onSelection(cmd, func(s salvager, sel mirror.Selection) error {
		if err := agree.permitted(cmd); err != nil {
			return err
		}
		plan := slices.DeleteFunc(s.Report(cmd.Context(), sel).Ranges, func(r mirror.StrandedRange) bool { return !r.Discardable() })
		for i := range plan {
			plan[i].Count = plan[i].AtStake()
		}
		if len(plan) == 0 {
			return output.print(planned[[]mirror.StrandedRange]{Plan: plan}, func(p *page) {
				p.line("Nothing was changed: no stranded records of %s are held or waiting.", sel)
			})
		}
		question := fmt.Sprintf(either(plan[0].Pair == nil, "Delete %s for good?", "Give up %s?"), recordCount(recordsIn(plan)))
		return carryOut(cmd, output, agree, plan, question,
			func(p *page) {
				if plan[0].Pair != nil {
					p.pairDiscardPlan(plan)
					return
				}
				p.line("Plan: give up these records, and delete the tails that hold them.\n")
				p.strandedRanges(mirror.SalvageReport{Ranges: plan})
				p.line("\nWarning: they may have been acknowledged, and exist nowhere else. To keep a copy, first run")
				p.line("holdfast salvage export %s FILE", sel.Topic)
			},
			func() ([]mirror.StrandedRange, error) {
				return s.Discard(cmd.Context(), plan, mirror.Operator{Who: caller(cmd), Why: string(*why)})
			},
			func(p *page, done []mirror.StrandedRange) {
				p.line("Discarded %s of %s.", recordCount(recordsIn(done)), sel.Topic)
			})
	})
}

func recordsIn(ranges []mirror.StrandedRange) (n int64) {
	for _, r := range ranges {
		n += r.Count
	}
	return n
}
