package main

import (
	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/translate"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/mirror"
)

func pairTranslate(cmd *cobra.Command, output *format, position mirror.Position) error {
	return withPair(cmd, func(pair ledger.Pair, _ scope.Scope) error {
		region, err := chosenRegion(cmd, pair)
		if err != nil {
			return err
		}
		if region == pair.Target.Name {
			pair = pair.Reversed()
		}
		t, err := translate.Pair(cmd.Context(), pair, position)
		if err != nil {
			return err
		}
		return output.print(t, func(p *page) { pairTranslationPage(p, t) })
	})
}

func pairTranslationPage(p *page, t translate.PairTranslation) {
	p.line("Offset %d of %s/%d in %s is offset %d of %s/%d in %s.", t.Offset, t.Topic, t.Partition, t.Region, t.Translated, t.ToTopic, t.Partition, t.ToRegion)
	switch t.Match {
	case translate.MatchAhead:
		p.line("That is as far as the partition is known to be copied, so a consumer may read some records again.")
	case translate.MatchStranded:
		p.line("A consumer there has read stranded records, which %s lacks; see holdfast salvage list.", t.ToRegion)
	case translate.MatchDeleted:
		p.line("Its record has been deleted, and that is the first after it that is left.")
	}
}

func pairReset(cmd *cobra.Command, request failover.ResetRequest, c *change) error {
	return withPairClient(cmd, func(pair *failover.Pair) error { return resetGroup(cmd, pair, request, c) })
}
