package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/mirror"
)

func salvageShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show TOPIC", Short: "Show where a topic's stranded records are, and who had read them"}
	output := addOutputFlag(cmd)
	return onSelection(cmd, func(s salvager, sel mirror.Selection) error {
		report := s.Report(cmd.Context(), sel)
		if len(report.Ranges)+len(report.Tails) == 0 {
			return fmt.Errorf("no stranded records or tails of %s are known; see holdfast salvage list", sel)
		}
		return output.print(report, func(p *page) {
			for i, r := range report.Ranges {
				if i > 0 {
					p.line("")
				}
				p.strandedRange(r, report.Tails)
			}
			if len(report.Ranges) == 0 {
				p.strandedRanges(report)
			}
			p.otherTails(report.Tails)
			p.unknownToSalvage(report)
		})
	})
}

func (p *page) strandedRange(r mirror.StrandedRange, tails []mirror.Tail) {
	p.line("%s partition %d, offsets %s: %s%s, stranded in %s by term %d", r.Topic, r.Index, offsetsOf(r.Run), recordCount(r.Count),
		either(r.Pair == nil, fmt.Sprint(" of epoch ", r.Epoch), ""), r.Region, r.Term)
	p.line("  State\t%s", salvageState(r))
	if !r.Complete {
		p.line("  Warning\tno replica of the last ISR has given its tail: more may be stranded, and some of these never acknowledged")
	}
	if c := r.Copies; c != nil {
		if c.Records > 0 {
			p.line("  Copies\t%d, at offsets %s of partition %d of %s", c.Records, offsetsOf(stream.Run{From: c.From, To: c.To}), r.Index, r.Salvaged)
		}
		if c.Resent > 0 {
			p.line("  Resent\t%d, left out because their producers sent them again", c.Resent)
		}
		if c.Aborted > 0 {
			p.line("  Aborted\t%d, left out because their transactions were", c.Aborted)
		}
		if c.Undecided > 0 {
			p.line("  Undecided\t%d, of transactions that may have committed but have no marker; %s", c.Undecided,
				either(r.Settled(), "they were discarded", "only holdfast salvage export gives them"))
		}
	}
	switch {
	case r.Readers == nil:
		p.line("  Read by\tunknown: not every coordinator has answered yet")
	case len(r.Readers.Groups) == 0:
		p.line("  Read by\tno group has committed an offset in it")
	default:
		for i, g := range r.Readers.Groups {
			p.line("  %s\t%q, up to offset %d", either(i == 0, "Read by", ""), g.Group, min(g.Offset, r.To)-1)
		}
		if r.Readers.More > 0 {
			p.line("  \tand at least %d more groups", r.Readers.More)
		}
	}
	if done := r.Replayed; done != nil {
		p.line("  Replayed\t%s, with %d held back, at %s", recordCount(done.Records), done.HeldBack, done.At.Format(time.RFC3339))
	}
	if r.Pair != nil {
		p.pairRange(r)
	}
	var brokers []string
	for _, t := range tails {
		if t.Partition() == r.Partition() && slices.ContainsFunc(t.Runs, func(run stream.TailRun) bool { return run.Overlaps(r.Run) }) {
			brokers = append(brokers, t.Broker)
		}
	}
	if len(brokers) > 0 {
		p.line("  Tails on\t%s", strings.Join(slices.Compact(brokers), ", "))
	}
}
