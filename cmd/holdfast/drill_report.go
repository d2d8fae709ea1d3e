package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/chaos"
)

// checkWritable leaves the path as it found it, so that an interrupted drill costs no earlier report.
func checkWritable(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		return errors.Join(file.Close(), os.Remove(path))
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if file, err = os.OpenFile(path, os.O_WRONLY, 0); err != nil {
		return err
	}
	return file.Close()
}

func writePage(path string, report chaos.Report, command string) error {
	file, err := os.Create(path)
	if err == nil {
		err = errors.Join(report.WritePage(file, command, thisBuild().Version), file.Close())
	}
	if err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

// repeatCommand is the command line that makes the same choices again.
func repeatCommand(cmd *cobra.Command, config chaos.DrillConfig) string {
	command := fmt.Sprintf("holdfast drill %s --seed %d", config.Name, config.Seed)
	for _, name := range append(drillOptions(), "rtt", "client-defaults", "max-rto", "secure", "gateway") {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			command += fmt.Sprintf(" --%s=%s", name, shellWord(flag.Value.String()))
		}
	}
	if config.Scratch != nil {
		// The stem is a topic's name, and needs no quotes.
		command += fmt.Sprintf(" --config='%s' --scratch=%s", strings.ReplaceAll(cmd.Flag("config").Value.String(), "'", `'\''`), cmd.Flag("scratch").Value)
	}
	return command
}

func drillPage(p *page, r chaos.Report) {
	p.line("")
	if r.Acked > 0 {
		var kinds []string
		for _, kind := range slices.Sorted(maps.Keys(r.FaultsByKind)) {
			kinds = append(kinds, fmt.Sprint(r.FaultsByKind[kind], " ", kind))
		}
		p.line("faults\t%s", either(r.Faults > 0, strings.Join(kinds, ", "), "none"))
		p.line("promotions\t%d", r.Promotions)
		p.line("acknowledged\t%d (%d before the failure, with %d more in flight)", r.Acked, r.AckedBefore, r.InFlight)
		p.line("lost\t%d", r.Lost)
		if r.Stranded > 0 {
			p.line("stranded\t%d, and %d commits", r.Stranded, r.CommitsStranded)
		}
		if r.Salvaged > 0 {
			p.line("stranded and salvaged\t%d", r.Salvaged)
		}
		if r.Unreadable > 0 {
			p.line("unreadable\t%d", r.Unreadable)
		}
		p.line("duplicated\t%d", r.Duplicated)
		p.line("reordered\t%d", r.Reordered)
		p.line("two values at one offset\t%d", r.TwoValues)
		p.line("read, then gone\t%d", r.ReadThenGone)
		p.line("skipped by the group\t%d", r.Skipped)
		if r.Replayed != nil {
			p.line("replayed to the group\t%d", *r.Replayed)
		}
		p.line("commits lost\t%d of %d", r.CommitsLost, r.CommitsAcked)
		p.line("time to recover\t%s%s (every partition %s, the group %s)",
			duration(r.RTO), either(r.RTOFromRepair, " from the repair", ""), duration(r.ProduceRTO), duration(r.CommitRTO))
		p.line("longest pause\t%d ms", r.LongestPause)
		if r.BrokerPause != nil {
			p.line("longest pause at the brokers\t%d ms", *r.BrokerPause)
		}
		if r.Leaders != "" {
			p.line("leaders\t%s", r.Leaders)
		}
		if r.Secure {
			p.line("security\tTLS, SCRAM logins and ACLs; %d requests were refused, as they had to be", r.Refusals)
		}
		p.line("")
	}
	// The Makefile shows this line for each run.
	p.line("%s: %s (seed %d, %d faults, %d promotions, %d acknowledged, longest pause %d ms)",
		r.Drill, either(r.Passed, "PASSED", "FAILED"), r.Seed, r.Faults, r.Promotions, r.Acked, r.LongestPause)
	for _, failure := range r.Failures {
		p.line("  - %s", failure)
	}
}

func duration(milliseconds *int64) string {
	if milliseconds == nil {
		return "never"
	}
	return fmt.Sprintf("%d ms", *milliseconds)
}
