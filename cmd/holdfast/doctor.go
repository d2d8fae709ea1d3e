package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/doctor"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check a deployment's file, addresses, certificates, hosts and quorum",
		Long: `Check a deployment from this machine, and change nothing: its file, insecure settings, what is left after the
loss of each site, certificates, every address, and each server's disk, clock and limit of open files.

It needs no server to be up, and only a reader's certificate. The exit status is 1 if anything fails, and 0
if there are only warnings.`,
		Args: noArguments,
	}
	output := addOutputFlag(cmd)
	timeout := cmd.Flags().Duration("timeout", 3*time.Second, "how long to wait for answers")
	all := cmd.Flags().Bool("all", false, "list each finding that is ok, as JSON always does")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *timeout <= 0 || *timeout > time.Minute {
			return usagef("--timeout %v is out of range; use more than 0s, and at most 1m", *timeout)
		}
		report, err := doctor.Examine(cmd.Context(), doctor.Config{File: configPath(cmd), Certificate: certificatePath(cmd), Timeout: *timeout, Probe: probeOne})
		switch {
		case cmd.Context().Err() != nil:
			return errors.New("interrupted")
		case err != nil && *output == formatText:
			return err
		case err == nil && report.Failures > 0:
			err = fmt.Errorf("%s failed", counted(int64(report.Failures), "check"))
		}
		return errors.Join(err, output.print(report, func(p *page) { doctorPage(p, report, *all) }))
	}
	return cmd
}

// doctorPage gives a remedy once, below all the findings that share it. It has no tabs: paths are too unlike names in length.
func doctorPage(p *page, r doctor.Report, all bool) {
	for _, check := range doctor.Checks {
		findings := slices.DeleteFunc(slices.Clone(r.Findings), func(f doctor.Finding) bool { return f.Check != check })
		line := func(level doctor.Level, text string) { p.line("%-7s  %-12s  %s", level, check, graphic(text)) }
		var remedies []string
		var fine []doctor.Finding
		for _, f := range findings {
			if f.Level == doctor.OK {
				fine = append(fine, f)
			} else if !slices.Contains(remedies, f.Remedy) {
				remedies = append(remedies, f.Remedy)
			}
		}
		if len(fine) > 1 && !all && check != doctor.Sites {
			line(doctor.OK, fmt.Sprintf("%d of %d checks", len(fine), len(findings)))
			fine = nil
		}
		for _, f := range fine {
			line(f.Level, f.Subject+": "+f.Detail)
		}
		for _, remedy := range remedies {
			for _, f := range findings {
				if f.Remedy == remedy {
					line(f.Level, f.Subject+": "+f.Detail)
				}
			}
			p.line("%23s-> %s", "", graphic(remedy))
		}
	}
	p.line("\n%s, %s.", counted(int64(r.Failures), "failure"), counted(int64(r.Warnings), "warning"))
}
