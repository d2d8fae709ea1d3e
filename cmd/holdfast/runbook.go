package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/runbooks"
)

func runbookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       "runbook [NAME]",
		Short:     "Print what to do about a failure, or list the runbooks",
		Long:      "Print what to do about a failure, or list the runbooks. It needs no configuration.",
		Example:   "  holdfast runbook disk-full",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: runbookNames(),
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return listRunbooks(output)
		}
		runbook, ok := runbooks.Find(args[0])
		if !ok {
			return usagef("there is no runbook %.100q; choose one of: %s", args[0], strings.Join(runbookNames(), ", "))
		}
		return output.print(runbook, func(p *page) { fmt.Fprint(&p.text, runbook.Text) })
	}
	return cmd
}

func runbookNames() (names []string) {
	for _, runbook := range runbooks.All() {
		names = append(names, runbook.Name)
	}
	return names
}

func listRunbooks(output *format) error {
	all := runbooks.All()
	for i := range all {
		all[i].Text = ""
	}
	return output.print(all, func(p *page) {
		p.line("RUNBOOK\tWHEN")
		for _, runbook := range all {
			p.line("%s\t%s", runbook.Name, runbook.Title)
		}
		p.line("\nRead one with: holdfast runbook NAME")
	})
}
