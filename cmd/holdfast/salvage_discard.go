package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/mirror"
)

func salvageDiscardCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "discard TOPIC", Short: "Give up stranded records that have not been copied, and delete their tails"}
	c, why := addChangeFlags(cmd), addReasonFlag(cmd)
	return c.reported(onSelection(cmd, func(s salvager, sel mirror.Selection) error {
		if err := c.permitted(cmd); err != nil {
			return err
		}
		plan := slices.DeleteFunc(s.Report(cmd.Context(), sel).Ranges, func(r mirror.StrandedRange) bool { return !r.Discardable() })
		for i := range plan {
			plan[i].Count = plan[i].AtStake()
		}
		if len(plan) == 0 {
			return c.show(plan, func(p *page) {
				p.line("Nothing was changed: no stranded records of %s are held or waiting.", sel)
			})
		}
		question := fmt.Sprintf(either(plan[0].Pair == nil, "Delete %s for good?", "Give up %s?"), recordCount(recordsIn(plan)))
		return carryOutPlan(cmd, c, plan, question,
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
	}))
}

func recordsIn(ranges []mirror.StrandedRange) (n int64) {
	for _, r := range ranges {
		n += r.Count
	}
	return n
}
