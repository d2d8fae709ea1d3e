package main

import (
	"cmp"
	"os"
	account "os/user"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/trust"
)

// ownCertificate reports false without security, and if the configuration cannot be read: the command
// says why when it loads that.
func ownCertificate(cmd *cobra.Command) (trust.Peer, bool) {
	topology, err := loadTopology(cmd)
	if err != nil || topology.Security == nil {
		return trust.Peer{}, false
	}
	self, err := topology.Identity().Self()
	return self, err == nil
}

// caller is who runs the command, for the history: the certificate's name, if there is security.
func caller(cmd *cobra.Command) string {
	if self, secured := ownCertificate(cmd); secured {
		return self.Name
	}
	return operator()
}

// mayOperate refuses before any plan or question what the servers would refuse afterwards.
func mayOperate(cmd *cobra.Command) error {
	if self, secured := ownCertificate(cmd); secured {
		return self.Lacks(trust.Operator)
	}
	return nil
}

// permitted is mayOperate, except for a dry run.
func (c *consent) permitted(cmd *cobra.Command) error {
	if c.dryRun {
		return nil
	}
	return mayOperate(cmd)
}

// operator is user@host. Nothing verifies it.
func operator() string {
	name := os.Getenv("SUDO_USER")
	if u, err := account.Current(); err == nil {
		name = cmp.Or(name, u.Username)
	}
	host, _ := os.Hostname() // Or it is unknown.
	return cmp.Or(name, "unknown") + "@" + cmp.Or(host, "unknown")
}
