package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/chaos"
	"github.com/holdfast/holdfast/internal/lab"
)

// The flags that every drill takes. The others are some drills' options.
var everyDrillsFlags = []string{"dir", "seed", "rtt", "report", "client-defaults", "max-rto", "secure", "gateway"}

func drillCommand() *cobra.Command {
	config := chaos.DefaultDrillConfig()
	var list bool
	var pagePath, stem string
	cmd := &cobra.Command{
		Use:   "drill (NAME | --list)",
		Short: "Cause a failure under load, and check that nothing was lost",
		Long: `Run a failure under load, on a deployment of the drill's own, and judge what the clients saw.
--list names the drills. No other deployment is touched, with one exception: pair-switchover with --config
asks, and then moves a scratch topic and group of its own between that file's Kafka clusters. It kills nothing.

A drill that fails keeps its folder, with the logs, history.jsonl and report.json, which has the seed.
One that passes leaves nothing.`,
		Example: `  holdfast drill zone-loss --report zone-loss.html
  holdfast drill switchover --secure
  holdfast drill random --seed 7 --duration 10m
  holdfast drill pair-switchover --config orders.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if !list {
				return oneArgument("drill name")(cmd, args)
			}
			if len(args) > 0 {
				return errors.New("--list takes no drill name")
			}
			return nil
		},
	}
	for _, d := range chaos.Drills() {
		cmd.ValidArgs = append(cmd.ValidArgs, cobra.CompletionWithDesc(d.Name, d.Description))
	}
	output := addOutputFlag(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&list, "list", false, "list the drills")
	flags.StringVar(&config.Dir, "dir", "", "the `folder` in which the drill makes its own (default the system's temporary one)")
	flags.Uint64Var(&config.Seed, "seed", 0, "fix every choice that the drill makes (default a new one)")
	flags.DurationVar(&config.RTT, "rtt", 0, "the round trip between sites (default 30ms for the drills that use the WAN, else none)")
	flags.StringVar(&pagePath, "report", "", "write the outcome to this `file` as one HTML page")
	flags.BoolVar(&config.ClientDefaults, "client-defaults", false, "leave franz-go's MetadataMinAge and retry backoff alone, in place of 250ms")
	flags.DurationVar(&config.MaxRTO, "max-rto", 0, "fail if service takes longer than this to return")
	flags.BoolVar(&config.Secure, "secure", false, "use TLS, logins and ACLs, and check who is refused; not for a pair's drills")
	flags.BoolVar(&config.Gateway, "gateway", false, "take the clients through two gateways, which random and transactions kill too; not for a pair's drills")
	option := func(name, usage string) string { return usage + " (" + strings.Join(drillsTaking(name), ", ") + ")" }
	flags.DurationVar(&config.Duration, "duration", 0, "how long to go on causing faults (default 1m for random, 20s for transactions, 15s for pair-workers, and 5s without a store for cold-storage)")
	flags.StringVar((*string)(&config.Leaders), "leaders", string(config.Leaders), option("leaders", "where etcd's leader and the elected controller are: in-zone, elsewhere or random"))
	flags.DurationVar(&config.StandbyLag, "standby-lag", config.StandbyLag, option("standby-lag", "freeze one of the standby's mirror workers this long before the failure; 0 does not"))
	flags.IntVar(&config.HistoryMB, "history-mb", config.HistoryMB, option("history-mb", "how many megabytes to write before the failure; it takes up to six times that on disk"))
	flags.StringVar(&config.SeaweedFS, "seaweedfs", "", option("seaweedfs", "serve the object stores with this `weed` executable, in place of folders"))
	flags.StringVar(&stem, "scratch", lab.DefaultScratch, "with --config: begin the scratch topic's and group's name with this `text`")
	consent := addConsentFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if list {
			return listDrills(cmd, output)
		}
		config.Name = args[0]
		if err := completeDrill(cmd, &config); err != nil {
			return usageError{err}
		}
		own, err := onOwnClusters(cmd, config.Name)
		if err != nil {
			return err
		}
		if flags.Changed("report") {
			if err := checkWritable(pagePath); err != nil {
				return usagef("cannot write the report: %w; choose another file with --report", err)
			}
		}
		if own {
			if config.Scratch, err = agreeOnScratch(cmd, stem, consent, output); config.Scratch == nil {
				return err
			}
		}
		return runDrill(cmd, config, output, pagePath)
	}
	return cmd
}

func drillOptions() (names []string) {
	for _, d := range chaos.Drills() {
		for _, o := range d.Options {
			names = append(names, string(o))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func drillsTaking(option string) (names []string) {
	for _, d := range chaos.Drills() {
		for _, o := range d.Options {
			if string(o) == option {
				names = append(names, d.Name)
			}
		}
	}
	return names
}

func listDrills(cmd *cobra.Command, output *format) error {
	for _, name := range slices.Concat(everyDrillsFlags, scratchFlags, drillOptions()) {
		if cmd.Flags().Changed(name) {
			return usagef("--%s does not apply to --list; name a drill instead", name)
		}
	}
	return output.print(chaos.Drills(), func(p *page) {
		for _, d := range chaos.Drills() {
			p.line("%s\t%s", d.Name, d.Description)
		}
	})
}

// completeDrill checks the flags against the drill, and fills in the defaults that depend on it.
func completeDrill(cmd *cobra.Command, config *chaos.DrillConfig) error {
	given := cmd.Flags().Changed
	for _, d := range chaos.Drills() {
		if d.Name == config.Name && !given("rtt") {
			config.RTT = time.Duration(d.DefaultRTT) * time.Millisecond
		}
		if d.Name == config.Name && !given("duration") {
			config.Duration = cmp.Or(time.Duration(d.DefaultDuration)*time.Millisecond, chaos.DefaultDrillConfig().Duration)
		}
	}
	if err := config.Validate(); err != nil {
		return err
	}
	for _, option := range drillOptions() {
		if takers := drillsTaking(option); given(option) && !slices.Contains(takers, config.Name) {
			return fmt.Errorf("--%s does not apply to %s, only to %s", option, config.Name, strings.Join(takers, ", "))
		}
	}
	if !given("seed") {
		// It is short enough to type, and exact in any reader of JSON.
		config.Seed = uint64(rand.Uint32())
	}
	return nil
}

func runDrill(cmd *cobra.Command, config chaos.DrillConfig, output *format, pagePath string) (err error) {
	if config.Executable, err = os.Executable(); err != nil {
		return err
	}
	config.OnStep = func(s chaos.Step) { fmt.Fprintf(output.prose(), "%5.1fs  %s\n", float64(s.At)/1000, s.Text) }

	report, err := chaos.Drill(cmd.Context(), config)
	if err != nil && *output == formatText && report.Evidence == "" {
		return err
	}
	if err == nil && pagePath != "" {
		err = writePage(pagePath, report, repeatCommand(cmd, config))
	}
	if report.Evidence != "" {
		err = errors.Join(fmt.Errorf("the drill failed with seed %d; its logs, history and report are in %s", report.Seed, report.Evidence), err)
	}
	return errors.Join(err, output.print(report, func(p *page) { drillPage(p, report) }))
}
