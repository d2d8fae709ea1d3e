package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/mirror"
)

func salvageListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the stranded ranges, and the tails that brokers keep", Args: noArguments}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSalvage(cmd, func(s salvager) error {
			report := s.Report(cmd.Context(), mirror.Selection{})
			return output.print(report, func(p *page) {
				p.strandedRanges(report)
				p.otherTails(report.Tails)
				p.unknownToSalvage(report)
			})
		})
	}
	return cmd
}

func (p *page) strandedRanges(report mirror.SalvageReport) {
	if len(report.Ranges) == 0 {
		p.line("No stranded records are known.")
		return
	}
	p.line("TOPIC\tPARTITION\tTERM\tOFFSETS\tRECORDS\tRESENT\tREAD BY\tSTATE")
	for _, r := range report.Ranges {
		resent, readers := "?", "?"
		if r.Copies != nil && r.Pair == nil {
			resent = fmt.Sprint(r.Copies.Resent)
		} else if r.State != decide.SalvageFound || r.Pair != nil {
			resent = "-"
		}
		if r.Readers != nil {
			readers = fmt.Sprint(len(r.Readers.Groups)+r.Readers.More, either(r.Readers.More > 0, "+", ""),
				either(len(r.Readers.Groups) == 1, " group", " groups"))
		}
		p.line("%s\t%d\t%d\t%s\t%d\t%s\t%s\t%s%s%s", r.Topic, r.Index, r.Term, offsetsOf(r.Run), r.Count, resent, readers, salvageState(r),
			either(r.Replayed != nil, "; replayed", ""), either(r.Complete, "", "; may be incomplete"))
	}
}

func offsetsOf(r stream.Run) string { return fmt.Sprintf("%d-%d", r.From, r.To-1) }

func salvageState(r mirror.StrandedRange) string {
	switch {
	case r.Note != "":
		return fmt.Sprintf("%s, %s", r.State, graphic(r.Note))
	case r.Pair != nil && r.Copies != nil:
		return pairSalvageState(r)
	case r.State == decide.SalvageFound:
		return "found, and being copied"
	case r.State == decide.SalvageCopied:
		return fmt.Sprintf("copied to %s, not yet on the standby", r.Salvaged)
	case r.State == decide.SalvageProtected:
		return "protected in " + r.Salvaged
	case r.HoldsUndecided():
		return fmt.Sprintf("held: %d undecided in tails until discarded, %d protected in %s", r.Copies.Undecided, r.Copies.Records, r.Salvaged)
	case r.State == decide.SalvageHeld:
		return "held in tails until discarded"
	}
	return string(r.State)
}

// otherTails has a line for the tails of each partition that no range above accounts for.
func (p *page) otherTails(tails []mirror.Tail) {
	type row struct {
		mirror.Tail
		brokers []string
	}
	var rows []row
	for _, t := range tails {
		switch last := len(rows) - 1; {
		case t.Fate == decide.TailNeeded || t.Fate == decide.TailSpent:
		case last >= 0 && rows[last].Partition() == t.Partition() && slices.Equal(rows[last].Runs, t.Runs) && tailFate(rows[last].Tail) == tailFate(t):
			rows[last].brokers = append(rows[last].brokers, t.Broker)
		default:
			rows = append(rows, row{t, []string{t.Broker}})
		}
	}
	if len(rows) == 0 {
		return
	}
	p.line("\nOther tails, which `holdfast salvage export TOPIC FILE --tails` saves:\nTOPIC\tPARTITION\tOFFSETS\tRECORDS\tON\tSTATE")
	for _, r := range rows {
		p.line("%s\t%d\t%s\t%d\t%s\t%s", graphic(r.Topic), r.Index, tailOffsets(r.Tail), r.Count, strings.Join(r.brokers, ","), tailFate(r.Tail))
	}
}

func tailOffsets(t mirror.Tail) string {
	return offsetsOf(stream.Run{From: t.Runs[0].From, To: t.Runs[len(t.Runs)-1].To})
}

func tailFate(t mirror.Tail) string {
	expires := "expires " + t.Expires.UTC().Format(time.DateOnly)
	switch {
	case t.Fate == decide.TailUnexamined:
		return "may hold acknowledged records; waits for a mirror worker, or a better tail"
	case t.Fate == decide.TailNeeded:
		return "kept"
	case t.Fate == decide.TailSpent:
		return "being deleted"
	case t.Fate == decide.TailOrphaned:
		return "its partition was lost in a recovery of etcd; kept"
	case t.TopicDeleted:
		return "its topic was deleted; " + expires
	}
	return "holds no stranded ack; " + expires
}

func (p *page) unknownToSalvage(report mirror.SalvageReport) {
	if len(report.Unknown) > 0 {
		p.line("\nThere may be more:")
	}
	for _, why := range report.Unknown {
		p.line("  %s", graphic(why))
	}
}
