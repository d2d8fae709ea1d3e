package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/metadata/member"
)

func etcdResetCommand() *cobra.Command {
	var config member.Config
	cmd := &cobra.Command{
		Use:   "reset --name NAME",
		Short: "Have the last member start a new, empty etcd alone",
		Long: `Have a running member move its data aside, and start a new, empty etcd alone. Run this on its host.
With security, it uses the member's own certificate.

It is refused while any member has a quorum. See holdfast runbook etcd-quorum-loss.`,
		Args: noArguments,
	}
	cmd.Flags().StringVar(&config.Name, "name", "", "the member's name in the configuration")
	consent := addConsentFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if config.Name == "" {
			return usagef("say which member to reset with --name")
		}
		if config.Topology, err = loadServerTopology(cmd); err != nil {
			return err
		}
		if err := member.CheckReset(cmd.Context(), config); errors.Is(err, member.ErrAlone) {
			fmt.Printf("Nothing to do for %s: %v.\n", config.Name, err)
			return nil
		} else if err != nil {
			return err
		}
		fmt.Printf("Plan: no member has a quorum. %s moves its data aside, and starts a new, empty etcd alone.\n", config.Name)
		if goAhead, err := consent.ask(cmd, "Are the other members gone for good?"); !goAhead {
			return err
		}
		if err := member.Reset(cmd.Context(), config); err != nil {
			return err
		}
		fmt.Printf("%s is running alone, and is empty. Fill it with holdfast recover.\n", config.Name)
		return nil
	}
	return cmd
}
