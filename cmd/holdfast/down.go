package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/chaos"
)

func downCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Stop what up started, and keep the data",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := deploymentDir(cmd)
			if err != nil {
				return err
			}
			return down(cmd.Context(), dir)
		},
	}
	addDirFlag(cmd)
	return cmd
}

func down(ctx context.Context, dir string) error {
	stopped, err := chaos.Down(ctx, dir)
	if err != nil {
		return err
	}
	if stopped == 0 {
		fmt.Printf("Nothing was running in %s.\n", dir)
	} else {
		fmt.Printf("Stopped %d processes. The data stays in %s.\n", stopped, dir)
	}
	return nil
}
