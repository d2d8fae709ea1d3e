package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// change is one run of a command that shows its plan, asks, and acts. Its exported fields are the one
// object that -o json prints, whatever the exit status, unless the command line is wrong.
type change struct {
	*consent
	output *format

	// Plan is null if the change was refused before there was one.
	Plan any `json:"plan"`
	// Applied is set if the plan was carried out. A rebalance is, once its moves have begun.
	Applied bool `json:"applied"`
	// Entry is the history's account of a switchover or a failover that was followed to its end.
	Entry any `json:"entry,omitempty"`
	// Result is what was done, where that can differ from the plan.
	Result any    `json:"result,omitempty"`
	Error  string `json:"error,omitempty"`
}

func addChangeFlags(cmd *cobra.Command) *change {
	return &change{consent: addConsentFlags(cmd), output: addOutputFlag(cmd)}
}

// reported makes a command, which has its RunE, end with the JSON of the change.
func (c *change) reported(cmd *cobra.Command) *cobra.Command {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if *c.output != formatJSON || errors.As(err, new(usageError)) {
			return err
		}
		if err != nil {
			c.Error = err.Error()
		}
		return errors.Join(err, c.output.print(c, nil))
	}
	return cmd
}

// show prints a plan even with JSON, for whoever is asked. If it fails, nobody may be asked.
func (c *change) show(plan any, text func(*page)) error {
	c.Plan = plan
	var p page
	text(&p)
	_, err := io.WriteString(c.output.prose(), p.aligned())
	return err
}

// tell prints a line about what has been done, which stays done even if nobody can read of it.
func (c *change) tell(format string, args ...any) {
	fmt.Fprintf(c.output.prose(), format+"\n", args...)
}

// carryOut asks about the plan that was shown, and acts if the answer is yes.
func (c *change) carryOut(cmd *cobra.Command, question string, act func() error) error {
	agreed, err := c.ask(cmd, question)
	if agreed {
		err = act()
		c.Applied = err == nil
	}
	return err
}

// carryOutPlan is show and carryOut for an act whose result has the shape of its plan.
func carryOutPlan[T any](cmd *cobra.Command, c *change, plan T, question string, showPlan func(*page), act func() (T, error), showResult func(*page, T)) error {
	if err := c.show(plan, showPlan); err != nil {
		return err
	}
	return c.carryOut(cmd, question, func() error {
		result, err := act()
		if err == nil {
			var p page
			showResult(&p, result)
			c.Result = result
			fmt.Fprint(c.output.prose(), p.aligned())
		}
		return err
	})
}
