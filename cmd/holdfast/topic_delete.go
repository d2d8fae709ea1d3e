package main

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func topicDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete TOPIC", Short: "Delete a topic and its records in every region", Args: oneArgument("topic name")}
	c := addChangeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var plan topicSummary
		err := administer(cmd, func(ctx context.Context, admin *kadm.Client) error {
			t, err := findTopic(ctx, admin, args[0])
			if err != nil {
				return err
			}
			plan = summarizeTopic(t)
			return c.show(plan, func(p *page) {
				p.line("Plan: delete topic %s, with every record of its %s. This cannot be undone.", plan.Name, counted(int64(plan.Partitions), "partition"))
			})
		})
		if err != nil {
			return err
		}
		// A new exchange, since the answer may take longer than one is allowed.
		return c.carryOut(cmd, "Delete it?", func() error {
			return administer(cmd, func(ctx context.Context, admin *kadm.Client) error {
				if deleted, err := admin.DeleteTopic(ctx, plan.Name); err != nil {
					return topicError("delete", plan.Name, err, deleted.ErrMessage)
				}
				c.tell("Deleted topic %s.", plan.Name)
				return nil
			})
		})
	}
	return c.reported(cmd)
}
