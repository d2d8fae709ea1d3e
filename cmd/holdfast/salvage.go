package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/pair/salvage"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/mirror"
)

func salvageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salvage",
		Short: "List, export and replay the records that a promotion stranded",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("choose list, show, export, replay or discard")
		},
	}
	cmd.AddCommand(salvageListCommand(), salvageShowCommand(), salvageExportCommand(), salvageReplayCommand(), salvageDiscardCommand())
	return cmd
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

func salvageListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the stranded ranges, and the tails that brokers keep", Args: cobra.NoArgs}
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

// graphic keeps control characters in what a server or a user wrote from reaching the terminal.
func graphic(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}
