package main

import (
	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/ledger"
)

func pairLag(cmd *cobra.Command, group string) (lag failover.ConsumerLag, err error) {
	err = withPairClient(cmd, func(pair *failover.Pair) error {
		lag, err = pair.Lag(cmd.Context(), cmd.Flag("region").Value.String(), group)
		return err
	})
	return lag, err
}

// chosenRegion is what --region names, or empty.
func chosenRegion(cmd *cobra.Command, pair ledger.Pair) (string, error) {
	flag := cmd.Flag("region")
	region := flag.Value.String()
	if flag.Changed && region != pair.Source.Name && region != pair.Target.Name {
		return "", usagef("--region %q is neither %s nor %s", region, pair.Source.Name, pair.Target.Name)
	}
	return region, nil
}
