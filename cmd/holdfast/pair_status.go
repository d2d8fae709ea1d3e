package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/regions"
)

// What keeps a pair's screen within 40 lines.
const (
	shownMoved    = 5
	shownWarnings = 4
)

func pairScreen(s failover.PairStatus) string {
	var p page
	p.line("%s\n", pairHeadline(s))
	p.line("Fail over now?\t%s: %s", readinessWords[s.Failover.Verdict], s.Failover.Reason)
	p.line("Would be lost\t%s", known(s.WouldLose, "UNKNOWN", func(e failover.PairExposure) string {
		return known(e.Records, lossText(e.Loss), func(n int64) string { return recordCount(n) + ", and whatever is written until then" })
	}))
	adviceLines(&p, s.Next)

	p.line("\nREGION\tROLE\tKIND\tSTATE\tBOOTSTRAP")
	for _, r := range s.Regions {
		p.line("%s\t%s\t%s\t%s\t%s", r.Name, cmp.Or(r.Role, "?"), r.Kind, either(r.Up, "up", "DOWN"), r.Bootstrap)
	}
	flowLines(&p, s)
	p.line("")
	pairControlLines(&p, s)
	listLines(&p, "Warnings:", s.Warnings, shownWarnings)
	if listLines(&p, "Problems:", s.Problems, shownProblems); len(s.Problems) == 0 {
		p.line("\nNo problems.")
	}
	return p.aligned()
}

// pairHeadline does not say "protected", which promises that a failover loses nothing.
func pairHeadline(s failover.PairStatus) string {
	if s.Active == "" {
		return fmt.Sprintf("Group %s: the active region is UNKNOWN.", s.Group)
	}
	text := fmt.Sprintf("Group %s: %s is active in term %d, %s and %s.", s.Group, s.Active, s.Term,
		either(s.Serving, "serving", "NOT SERVING"), either(s.Protected, "mirrored", "NOT PROTECTED"))
	if s.Stale {
		text += fmt.Sprintf("\nThat is POSSIBLY STALE: a promotion of %s would be known only there.", s.Failover.Target)
	}
	if len(s.Moved) > 0 {
		var names []string
		for _, m := range s.Moved[:min(len(s.Moved), shownMoved)] {
			names = append(names, m.Topic)
		}
		more := len(s.Moved) - len(names)
		text += fmt.Sprintf("\nMoved alone to %s: %s%s.", s.Moved[0].Active, strings.Join(names, ", "), either(more > 0, fmt.Sprintf(" and %d more", more), ""))
	}
	return text
}

// lossText never shows what is unknown as none.
func lossText(l failover.Loss) string {
	if l.Unmeasured == l.Partitions && l.Partitions > 0 {
		return fmt.Sprintf("UNKNOWN: none of %s was measured", partitionCount(l.Partitions))
	}
	text := "at least " + recordCount(l.AtLeast) + asOf(l.AsOf)
	if l.Unmeasured > 0 {
		text += fmt.Sprintf(", and an UNKNOWN number in %s", partitionCount(l.Unmeasured))
	}
	return text
}

func asOf(at *time.Time) string {
	return known(at, " as of an unknown time", func(t time.Time) string { return " as of " + t.UTC().Format(entryTime) })
}

var fenceWords = map[ledger.Reach]string{
	"": "no", ledger.Unfenced: "NOT FENCED", ledger.FencedByName: "all but our principal", ledger.FencedFully: "fully",
}

func flowLines(p *page, s failover.PairStatus) {
	if len(s.Mirror) > 0 {
		p.line("\nMIRROR\tTOPICS\tPARTITIONS\tBEHIND\tSTOPPED\tGROUPS\tWORKERS\tSTANDBY FENCED")
	}
	for _, f := range s.Mirror {
		if f.Workers == nil {
			p.line("%s to %s\t%d\t%d\t?\t?\t?\t?\t?", f.From, f.To, f.Topics, f.Partitions)
			continue
		}
		p.line("%s to %s\t%d\t%d\t%s\t%d\t%s\t%d\t%s", f.From, f.To, f.Topics, f.Partitions,
			known(f.Records, either(f.AtLeast > 0, grouped(f.AtLeast)+"+", "?"), grouped), f.Faulted,
			known(f.Groups, "?", func(n int) string { return grouped(int64(n)) }), len(f.Workers), either(f.Fence == "" && f.Waiting > 0, "?", fenceWords[f.Fence]))
	}
}

func pairControlLines(p *page, s failover.PairStatus) {
	if own := s.Holdfast; own != nil {
		for _, r := range own.Regions {
			if r.Role != "witness" {
				p.line("Holdfast\t%s: brokers %s, %d partitions, %d leaderless, %d with a short ISR", r.Name, countUp(*own, r.Name, "broker"), r.Partitions, r.Leaderless, r.UnderReplicated)
			}
		}
	}
	if len(s.Etcd) > 0 {
		serverLines(p, s.Nodes, s.Etcd, known(s.Holdfast, "", func(own failover.Status) string { return own.Controller }))
	}
	ago := func(at time.Time) string { return timeSpan(max(s.At.Sub(at).Seconds(), 0)) + " ago" }
	switch {
	case s.Pause != nil:
		p.line("Auto failover\tPAUSED %s by %s: %s", ago(s.Pause.At), s.Pause.Who, s.Pause.Why)
	case s.Failover.FromKafka == regions.Automatic && s.Failover.StrandAsync != regions.Never:
		p.line("Auto failover\ton")
	default:
		p.line("Auto failover\toff: a failover waits for a person")
	}
	if op := s.Operation; op != nil {
		p.line("Operation\t%s to %s by %s, IN PROGRESS: %s %s", op.Action, op.To, op.Who, op.Step, ago(op.At))
	}
	p.line("Salvage\t%s%s", known(s.Salvage, "?", salvageSummary), either(len(s.Tails) == 0, "", "; "+counted(int64(len(s.Tails)), "tail")+" that only one cluster has"))
	p.line("With Kafka\t%s", strings.Join(s.Limits, "\n\t"))
	p.line("Measured\t%s, within %s", s.At.Format("2006-01-02 15:04:05 MST"), timeSpan(s.AgeSeconds))
}

// listLines writes nothing of an empty list. Its lines may have what a client or a broker chose.
func listLines(p *page, title string, lines []string, shown int) {
	if len(lines) > 0 {
		p.line("\n%s", title)
	}
	for _, line := range lines[:min(len(lines), shown)] {
		p.line("  - %s", graphic(line))
	}
	if more := len(lines) - shown; more > 0 {
		p.line("  - and %d more, which -o json lists", more)
	}
}
