package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
)

func lagCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lag [GROUP]",
		Short: "Show how far consumer groups are behind",
		Long: `Show how far consumer groups are behind: the records that each has yet to read, and the age of the
first of them by its timestamp. What a broker does not answer is shown as "?", and the exit status is then 1.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return oneArgument("group name")(cmd, args)
		},
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := openClient(cmd)
		if err != nil {
			return err
		}
		defer client.Close()
		lag, err := client.Lag(cmd.Context(), strings.Join(args, ""))
		if err != nil {
			return err
		}
		if len(lag.Problems) > 0 {
			err = fmt.Errorf("%s; see holdfast status", strings.Join(lag.Problems, "; "))
		}
		return errors.Join(err, output.print(lag, func(p *page) { lagPage(p, lag) }))
	}
	return cmd
}

func lagPage(p *page, lag failover.ConsumerLag) {
	if len(lag.Groups) == 0 && len(lag.Problems) == 0 {
		p.line("There are no consumer groups.")
	}
	for i, g := range lag.Groups {
		if i > 0 {
			p.line("")
		}
		title := fmt.Sprintf("Group %s (%s)", printable(g.Group), either(g.State == "Empty", "no members", g.State))
		switch {
		case len(g.Partitions) == 0:
			p.line("%s has committed nothing.", title)
			continue
		case g.Records == nil:
			p.line("%s is behind by an unknown amount.", title)
		case *g.Records == 0:
			p.line("%s has read everything.", title)
		default:
			p.line("%s is %s and %s behind.", title, recordCount(*g.Records), known(g.Seconds, "an unknown time", timeSpan))
		}
		p.line("TOPIC\tPARTITION\tCOMMITTED\tEND\tRECORDS\tAGE")
		for _, row := range g.Partitions {
			p.line("%s\t%d\t%s\t%s\t%s\t%s", row.Topic, row.Partition, known(row.Committed, "none", offsetText), known(row.End, "?", offsetText),
				known(row.Records, "?", grouped), known(row.Seconds, "?", timeSpan))
		}
	}
}

// offsetText has no commas, so that it can be pasted.
func offsetText(offset int64) string { return fmt.Sprint(offset) }
