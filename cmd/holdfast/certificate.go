package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/doctor"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

const (
	oneDay             = 24 * time.Hour
	maxCertificateDays = 3650
)

func certificateCommand() *cobra.Command {
	return family("certificate", "Issue, renew and list the certificates of servers and users",
		certificateIssueCommand(), certificateListCommand(), certificateInitCommand())
}

// loadSecured needs no certificate of the caller's: that may be the one that has expired.
func loadSecured(cmd *cobra.Command) (*regions.Topology, error) {
	topology, err := regions.Load(configPath(cmd))
	if err == nil && topology.Security == nil {
		return nil, usagef("%s has no `security:`, and so no certificates; add `security: {certificates: certs}`, and run `holdfast certificate init`", configPath(cmd))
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
		issued, err := topology.Issuer().Issue(names, commaList(*hosts...), time.Duration(*days)*oneDay)
		for _, c := range issued {
			holder := either(len(c.Hosts) == 0, "the user User:CN="+c.Name, "a server at "+strings.Join(c.Hosts, ", "))
			fmt.Printf("Wrote %s and its key, for %s, until %s.\n", c.File, graphic(holder), c.Expires.UTC().Format(time.DateOnly))
			if len(c.Dropped) > 0 {
				fmt.Printf("  It no longer names %s. To keep a host, give it with --host.\n", graphic(strings.Join(c.Dropped, ", ")))
			}
		}
		return err
	}
	return cmd
}

func certificateListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the certificates on this machine, and when they expire",
		Long:  "List the certificates on this machine, and when they expire. `holdfast doctor` checks those that servers present.",
		Args:  noArguments,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		topology, err := loadSecured(cmd)
		if err != nil {
			return err
		}
		all := doctor.Inventory(topology)
		return output.print(all, func(p *page) {
			p.line("FILE\tNAME\tKIND\tEXPIRES\tHOSTS")
			for _, c := range all {
				expires := either(c.Expires.IsZero(), "-", c.Expires.UTC().Format(time.DateOnly)) + either(c.Soon && c.Problem == "", " (soon)", "")
				last := either(c.Problem == "", cmp.Or(strings.Join(c.Hosts, ","), "-"), "unusable: "+c.Problem)
				p.line("%s\t%s\t%s\t%s\t%s", graphic(filepath.Base(c.File)), graphic(c.Name), c.Kind, expires, graphic(last))
			}
		})
	}
	return cmd
}

func certificateInitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Make the authorities and every certificate, for a configuration that has none",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			topology, err := loadSecured(cmd)
			if err != nil {
				return err
			}
			s := topology.Security
			if s.CAFile != "" || s.UsersCAFile != "" {
				return usagef("the file names authorities of your own; get certificates from those, or remove ca_file and users_ca_file")
			}
			if entries, _ := os.ReadDir(s.Certificates); len(entries) > 0 { // One that is missing is made.
				return fmt.Errorf("%s is not empty, so nothing was written; use `holdfast certificate issue`, or move it away", s.Certificates)
			}
			if err := topology.Issuer().Found(); err != nil {
				return err
			}
			var p page
			p.line("Wrote the authorities and the certificates in %s.", s.Certificates)
			whereFilesGo(&p, topology, s.Certificates)
			_, err = fmt.Print(p.aligned())
			return err
		},
	}
}
