package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

func init() { ungrouped = append(ungrouped, certificateCommand) }

const (
	oneDay             = 24 * time.Hour
	maxCertificateDays = 3650
)

func certificateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "certificate",
		Short: "Issue, renew and list the certificates of servers and users",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return usagef("choose issue or list") },
	}
	cmd.AddCommand(certificateIssueCommand())
	return cmd
}

// loadSecured needs no certificate of the caller's: that may be the one that has expired.
func loadSecured(cmd *cobra.Command) (*regions.Topology, error) {
	topology, err := regions.Load(configPath(cmd))
	if err == nil && topology.Security == nil {
		return nil, usagef("%s has no `security:`, and so no certificates; add `security: {certificates: certs}`, or start from `holdfast init`", configPath(cmd))
	}
	return topology, err
}

func certificateIssueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "issue NAME… | --servers",
		Short: "Sign a new key for a server or a user",
		Long: `Write NAME.pem and NAME.key in the folder of certificates, in place of any that are there. Run it where the
authorities' keys are. Servers take up their new files with no restart.

A configured server's certificate names its hosts. Any other name is a user's, whom ACLs know as User:CN=NAME,
unless --host makes it that of a server outside the group, such as a member of an external etcd.`,
		Example: "  holdfast certificate issue alice --days 30\n  holdfast certificate issue --servers\n  holdfast certificate issue etcd-1 --host 10.1.0.9",
	}
	servers := cmd.Flags().Bool("servers", false, "every server of the configuration")
	days := cmd.Flags().Int("days", int(trust.Lifetime/oneDay), "how many `days` it is valid")
	hosts := cmd.Flags().StringArray("host", nil, "the `hosts` at which a server is dialled, besides any in the configuration")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		switch {
		case len(names) == 0 && !*servers:
			return usagef("name a server or a user, or give --servers")
		case *days < 1 || *days > maxCertificateDays:
			return usagef("--days is %d; use 1 to %d", *days, maxCertificateDays)
		case cmd.Flags().Changed("host") && len(commaList(*hosts...)) == 0:
			return usagef("--host is empty; give an IP address or a DNS name")
		}
		topology, err := loadSecured(cmd)
		if err != nil {
			return err
		}
		if *servers {
			for _, s := range topology.Servers() {
				names = append(names, s.Name)
			}
		}
		issued, err := topology.Issue(names, commaList(*hosts...), time.Duration(*days)*oneDay)
		for _, c := range issued {
			fmt.Printf("Wrote %s and its key: %s, until %s.\n", c.File, c.For, c.Expires.Format(time.DateOnly))
		}
		return err
	}
	return cmd
}
