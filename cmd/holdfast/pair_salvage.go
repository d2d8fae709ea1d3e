package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/salvage"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/mirror"
)

// shownKeys is how many keys of a range the text names. JSON has more.
const shownKeys = 20

func withPairSalvage(cmd *cobra.Command, use func(salvage.Pair) error) error {
	return withPair(cmd, func(pair ledger.Pair, s scope.Scope) error {
		opened, err := salvage.Open(cmd.Context(), pair, s)
		if err != nil {
			return err
		}
		return use(opened)
	})
}

// pairSalvageState is that of a range that has been read to its end.
func pairSalvageState(r mirror.StrandedRange) (state string) {
	switch {
	case r.Copies.Records == 0 && r.Pair.Lost > 0:
		return either(r.State == decide.SalvageDiscarded, "discarded", "lost") + ": deleted before it was salvaged"
	case r.Copies.Records == 0:
		state = "no committed record to salvage"
	case r.State == decide.SalvageProtected:
		state = "protected in " + r.Salvaged
	case r.Pair.Unmirrored:
		state = fmt.Sprintf("copied to %s in %s, which is not mirrored", r.Salvaged, r.Pair.SalvagedIn)
	default:
		state = fmt.Sprintf("copied to %s, not yet on the standby", r.Salvaged)
	}
	if r.Pair.Lost > 0 {
		state += fmt.Sprintf("; %d lost", r.Pair.Lost)
	}
	if r.Pair.StaleKeys > 0 {
		state += fmt.Sprintf("; %d stale %s", r.Pair.StaleKeys, either(r.Pair.StaleKeys == 1, "key", "keys"))
	}
	return state
}

func (p *page) pairRange(r mirror.StrandedRange) {
	if r.Pair.Lost > 0 {
		p.line("  Lost\t%d offsets, which %s deleted before they were salvaged", r.Pair.Lost, r.Region)
	}
	if r.Pair.Compacted > 0 {
		p.line("  Compacted\t%d offsets, which %s cleaned away before they were salvaged", r.Pair.Compacted, r.Region)
	}
	if r.Pair.LastingKeys == 0 {
		return
	}
	p.line("  Keys\t%d have their last value in this tail, so the regions disagree on them; %d of those are stale", r.Pair.LastingKeys, r.Pair.StaleKeys)
	shown := r.Pair.Keys[:min(len(r.Pair.Keys), shownKeys)]
	for _, k := range shown {
		p.line("  \t%q%s at offset %d%s", k.Key, either(k.Longer, "…", ""), k.Offset, either(k.Stale, ", after a value that may be newer", ""))
	}
	if more := r.Pair.LastingKeys - len(shown); more > 0 && len(shown) > 0 {
		p.line("  \tand %d more", more)
	}
	p.line("  \tWrite them again in the active, or run holdfast mirror reseed %s while %s is the standby.", r.Topic, r.Region)
}

func (p *page) pairReplayWarnings(plan mirror.Replay) {
	p.line("\nWarning: applications may have sent these records again, which cannot be told. Consumers get them")
	p.line("after newer records, and a second time if they read them before. A replay cannot be undone.")
	for _, region := range slices.Sorted(maps.Keys(plan.Twice)) {
		p.line("Warning: %s still has up to %s of these in a tail, and will then have them twice.", region, recordCount(plan.Twice[region]))
		p.line("To avoid that, first run holdfast mirror reseed %s while %s is the standby.", plan.Topic, region)
	}
}

func (p *page) pairDiscardPlan(plan []mirror.StrandedRange) {
	p.line("Plan: salvage no more of these ranges, and stop reporting what they lost or override.\n")
	p.strandedRanges(mirror.SalvageReport{Ranges: plan})
	p.line("\nWarning: records that are not copied may have been acknowledged. They stay in their tails until")
	p.line("retention or a reseed deletes them. To keep a copy, run holdfast salvage export %s FILE --tails", plan[0].Topic)
}
