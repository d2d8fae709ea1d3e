package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/holdfast/holdfast/internal/decide"
)

// consent is the flags of a command that shows its plan and asks before it acts.
type consent struct{ dryRun, yes bool }

func addConsentFlags(cmd *cobra.Command) *consent {
	c := new(consent)
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	return c
}

// ask follows the printing of a plan, and reports whether to carry it out. It returns false with no
// error only for a dry run. The question goes to standard error, so that JSON output stays whole.
func (c *consent) ask(cmd *cobra.Command, question string) (bool, error) {
	switch {
	case c.dryRun:
		fmt.Fprintln(os.Stderr, "This was a dry run: nothing was changed.")
		return false, nil
	case c.yes:
		return true, nil
	case !isTerminal(os.Stdin):
		return false, errors.New("nothing was changed, for there is no terminal to ask on; add --yes to go ahead")
	}
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // The end of input is a no.
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		if answer == "y" || answer == "yes" {
			return true, nil
		}
	case <-cmd.Context().Done():
		fmt.Fprintln(os.Stderr)
	}
	return false, errors.New("nothing was changed, for the answer was not yes")
}

func isTerminal(f *os.File) bool {
	_, err := unix.IoctlGetWinsize(int(f.Fd()), unix.TIOCGWINSZ)
	return err == nil
}

// reason is the value of --reason.
type reason string

func addReasonFlag(cmd *cobra.Command) *reason {
	r := new(reason)
	cmd.Flags().Var(r, "reason", "why, for the history")
	return r
}

func (r *reason) String() string { return string(*r) }
func (r *reason) Type() string   { return "text" }

func (r *reason) Set(value string) error {
	if err := decide.CheckText(value); err != nil {
		return err
	}
	*r = reason(strings.TrimSpace(value))
	return nil
}
