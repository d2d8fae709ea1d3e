package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// usageError is a mistake on the command line that only the command itself can find.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// family is a command that only gathers others.
func family(name, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: noArguments, RunE: func(cmd *cobra.Command, _ []string) error {
		return usagef("choose %s", subcommands(cmd))
	}}
	cmd.AddCommand(members...)
	return cmd
}

func subcommands(cmd *cobra.Command) string {
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " or " + names[last]
	}
	return strings.Join(names, "")
}

func synopsis(cmd *cobra.Command) string { return strings.TrimSuffix(cmd.UseLine(), " [flags]") }

// noArguments is cobra.NoArgs with an error that says what would be right.
func noArguments(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.HasSubCommands():
		return fmt.Errorf("`%s` has no command %q; choose %s", cmd.CommandPath(), args[0], subcommands(cmd))
	}
	return fmt.Errorf("%q is out of place; use it as: %s", args[0], synopsis(cmd))
}

// oneArgument is cobra.ExactArgs(1) with an error that says what the argument is.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give one %s, as in: %s", what, synopsis(cmd))
		}
		if args[0] == "" {
			return fmt.Errorf("the %s is empty", what)
		}
		return nil
	}
}

// refuseUnknownHelp makes `holdfast help TYPO` bad usage, which cobra takes for a success.
func refuseUnknownHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "help" {
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		}
	}
}
