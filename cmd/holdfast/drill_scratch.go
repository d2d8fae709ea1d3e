package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/chaos"
	"github.com/holdfast/holdfast/internal/lab"
)

// scratchFlags go only with a drill on the clusters of --config.
var scratchFlags = []string{"scratch", "dry-run", "yes"}

// onOwnClusters reports whether the drill is to run on the clusters of a file. Only the flag can ask for that,
// and neither the environment nor the default path.
func onOwnClusters(cmd *cobra.Command, name string) (bool, error) {
	drills := chaos.Drills()
	drill := drills[slices.IndexFunc(drills, func(d chaos.DrillInfo) bool { return d.Name == name })]
	var harmless []string
	for _, d := range drills {
		if d.Harmless {
			harmless = append(harmless, d.Name)
		}
	}
	switch file := cmd.Flag("config"); {
	case file.Changed && drill.Harmless && file.Value.String() == "":
		return false, usagef("--config is empty; name your pair's file, or leave it out for clusters of the drill's own")
	case file.Changed && drill.Harmless:
		return true, nil
	case file.Changed && drill.Paired:
		return false, usagef("%s kills processes, so it runs only on clusters of its own; leave out --config, or choose %s", name, strings.Join(harmless, ", "))
	}
	for _, flag := range scratchFlags {
		if cmd.Flags().Changed(flag) {
			return false, usagef("--%s applies only to %s with --config", flag, strings.Join(harmless, ", "))
		}
	}
	return false, nil
}

// agreeOnScratch shows what the drill would do to the clusters, and returns nil unless it may.
func agreeOnScratch(cmd *cobra.Command, stem string, consent *consent, output *format) (*chaos.Scratch, error) {
	s, err := chaos.PlanScratch(cmd.Context(), cmd.Flag("config").Value.String(), stem)
	if err != nil {
		return nil, err
	}
	var p page
	p.line("Plan: rehearse a switchover between %s (%s) and %s (%s).",
		s.Active.Name, strings.Join(s.Active.Bootstrap, ","), s.Standby.Name, strings.Join(s.Standby.Bootstrap, ","))
	p.line("  1. Create the topic %s in %s, write %d small records a second, and read them as the group %s.", s.Active.Topic, s.Active.Name, lab.ScratchRate, s.Name)
	p.line("  2. Switch only those over to %s, and back. The term rises from %d to %d, and the history tells of it.", s.Standby.Name, s.Term, s.Term+2)
	p.line("  3. Check every record, and delete the topic, the group and their fence from both clusters.")
	p.line("No process is stopped, and no other topic is fenced or moved. Their copying pauses for a moment, three times.")
	if s.Webhooks > 0 {
		p.line("Warning: each webhook is told of two promotions of this topic alone. Their `active` and `bootstrap` stay as they are.")
	}
	fmt.Fprint(output.prose(), p.text.String())
	if agreed, err := consent.ask(cmd, "Go ahead?"); !agreed {
		return nil, err
	}
	return s, nil
}
