package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/chaos"
)

func drillCommand() *cobra.Command {
	var config chaos.DrillConfig
	cmd := &cobra.Command{
		Use:   "drill NAME",
		Short: "Destroy a zone under load, and check that nothing was lost",
		Long: `Run a failure under load, on a deployment of the drill's own, and judge what the clients saw.
No other deployment is touched, whatever --config names.

  zone-loss   SIGKILL every process in the active zone, and delete its disks

A drill that fails keeps its folder, with the logs and history.jsonl. One that passes leaves nothing.`,
		Args:      oneArgument("drill name"),
		ValidArgs: chaos.Drills(),
	}
	output := addOutputFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&config.Dir, "dir", "", "the `folder` in which the drill makes its own (default the system's temporary one)")
	flags.StringVar((*string)(&config.Leaders), "leaders", string(chaos.Random), "where etcd's leader and the elected controller are: in-zone, elsewhere or random")
	flags.DurationVar(&config.StandbyLag, "standby-lag", chaos.DefaultStandbyLag, "freeze one of the standby's mirror workers this long before the failure; 0 does not")
	flags.BoolVar(&config.ClientDefaults, "client-defaults", false, "leave franz-go's MetadataMinAge and retry backoff alone, in place of 250ms")
	flags.DurationVar(&config.MaxRTO, "max-rto", 0, "fail if service takes longer than this to return")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		config.Name = args[0]
		if err := config.Validate(); err != nil {
			return usageError{err}
		}
		if config.Executable, err = os.Executable(); err != nil {
			return err
		}
		steps := os.Stdout
		if *output == formatJSON {
			steps = os.Stderr
		}
		config.OnStep = func(s chaos.Step) { fmt.Fprintf(steps, "%5.1fs  %s\n", float64(s.At)/1000, s.Text) }

		report, err := chaos.Drill(cmd.Context(), config)
		if err != nil && *output == formatText {
			return err
		}
		if err == nil && !report.Passed {
			err = fmt.Errorf("the drill failed; its logs and history are in %s", report.Evidence)
		}
		return errors.Join(err, output.print(report, func(p *page) { drillPage(p, report) }))
	}
	return cmd
}

func drillPage(p *page, r chaos.Report) {
	p.line("")
	if r.Acked > 0 {
		p.line("acknowledged\t%d (%d before the failure, with %d more in flight)", r.Acked, r.AckedBefore, r.InFlight)
		p.line("lost\t%d", r.Lost)
		if r.Unreadable > 0 {
			p.line("unreadable\t%d", r.Unreadable)
		}
		p.line("duplicated\t%d", r.Duplicated)
		p.line("reordered\t%d", r.Reordered)
		p.line("two values at one offset\t%d", r.TwoValues)
		p.line("read, then gone\t%d", r.ReadThenGone)
		p.line("skipped by the group\t%d", r.Skipped)
		p.line("commits lost\t%d of %d", r.CommitsLost, r.CommitsAcked)
		p.line("time to recover\t%s (every partition %s, the group %s)", duration(r.RTO), duration(r.ProduceRTO), duration(r.CommitRTO))
		p.line("leaders\t%s\n", r.Leaders)
	}
	p.line("%s: %s", r.Drill, either(r.Passed, "PASSED", "FAILED"))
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
