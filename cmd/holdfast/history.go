package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
)

const (
	entryTime = "2006-01-02 15:04:05Z"
	noHistory = "There has been no promotion and no operator's action."
)

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history", Short: "List the promotions and operators' actions, oldest first", Args: noArguments}
	output := addOutputFlag(cmd)
	last := cmd.Flags().Int("last", 0, "show only the newest `N`; 0 shows all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *last < 0 {
			return usagef("--last must not be negative")
		}
		if paired(cmd) {
			return pairHistory(cmd, *last, output)
		}
		return withGroup(cmd, func(client *failover.Client) error {
			entries, err := client.History(cmd.Context())
			if err != nil {
				return err
			}
			if *last > 0 {
				entries = entries[max(len(entries)-*last, 0):]
			}
			stranded, err := client.StrandedByTerm(cmd.Context())
			if err != nil {
				return err
			}
			told := make([]toldEntry, len(entries))
			for i, e := range entries {
				if told[i].Entry = e; e.Stranding != nil {
					told[i].Stranded = stranded[e.Term]
				}
			}
			return output.print(told, func(p *page) {
				if len(entries) == 0 {
					p.line(noHistory)
				}
				for _, e := range told {
					if entryText(p, e.Entry); e.Stranding != nil {
						p.line("    %s", strandingText(e.Entry))
					}
					strandedText(p, e.Stranded)
				}
			})
		})
	}
	return cmd
}

// toldEntry is an entry with what its promotion has since been found to have stranded.
type toldEntry struct {
	failover.Entry
	Stranded []failover.StrandedTopic `json:"stranded,omitempty"`
}

func strandedText(p *page, topics []failover.StrandedTopic) {
	const shown = 5
	for _, t := range topics[:min(len(topics), shown)] {
		var states []string
		for _, state := range slices.Sorted(maps.Keys(t.States)) {
			states = append(states, fmt.Sprint(t.States[state], " ", state))
		}
		p.line("    Stranded: %s of %s (%s)", recordCount(t.Records), t.Topic, strings.Join(states, ", "))
	}
	if more := len(topics) - shown; more > 0 {
		p.line("    Stranded: records of %d more topics; see `holdfast salvage list`.", more)
	}
}

func entryText(p *page, e failover.Entry) {
	what := e.Action
	if e.From != "" && e.To != "" {
		what += fmt.Sprintf(" from %s to %s", e.From, e.To)
	}
	p.line("#%d  %s  %s: %s, term %d", e.Seq, e.At.UTC().Format(entryTime), what, e.Outcome, e.Term)
	p.line("    By %s%s", e.Who, either(e.Why == "", "", ": "+e.Why))
	if len(e.Steps) > 0 {
		steps := []string{e.Steps[0].Name}
		for _, s := range e.Steps[1:] {
			since := s.At.Sub(e.Steps[0].At).Round(time.Millisecond)
			steps = append(steps, fmt.Sprintf("%s %s%v", s.Name, either(since < 0, "", "+"), since))
		}
		p.line("    Steps: %s", strings.Join(steps, ", "))
	}
	if e.Detail != "" {
		p.line("    Note: %s", e.Detail)
	}
}

// strandingText is for a promotion's entry.
func strandingText(e failover.Entry) string {
	text := "No mirrored record was stranded."
	if n := e.Stranding.Partitions; n > 0 {
		text = fmt.Sprintf("Records of %s may be stranded in %s; see `holdfast salvage list`.", partitionCount(n), e.From)
	}
	if n := e.Stranding.Unmirrored; n > 0 {
		text += fmt.Sprintf(" Not mirrored, and so emptied: %s.", partitionCount(n))
	}
	return text
}

func partitionCount(n int) string { return fmt.Sprint(n, either(n == 1, " partition", " partitions")) }
