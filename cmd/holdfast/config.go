package main

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/regions"
)

const (
	configVariable      = "HOLDFAST_CONFIG"
	certificateVariable = "HOLDFAST_CERT"
	defaultDir          = ".holdfast"
	defaultConfig       = defaultDir + "/" + lab.ConfigFile
)

func configPath(cmd *cobra.Command) string {
	return cmp.Or(cmd.Flag("config").Value.String(), os.Getenv(configVariable), defaultConfig)
}

func loadTopology(cmd *cobra.Command) (*regions.Topology, error) {
	if flags, given := pairFlags(cmd); given {
		return flagTopology(cmd, flags)
	}
	topology, err := regions.Load(configPath(cmd))
	if err != nil {
		return nil, err
	}
	return topology.As(certificatePath(cmd))
}

// loadServerTopology leaves the certificate to the server's name, unless --cert gives another file. The
// variable is ignored: it holds the certificate of whoever starts the server.
func loadServerTopology(cmd *cobra.Command) (*regions.Topology, error) {
	topology, err := regions.Load(configPath(cmd))
	if certificate := cmd.Flag("cert").Value.String(); err == nil && certificate != "" {
		return topology.As(certificate)
	}
	return topology, err
}

func certificatePath(cmd *cobra.Command) string {
	return cmp.Or(cmd.Flag("cert").Value.String(), os.Getenv(certificateVariable))
}

// loadOwnTopology is for a command that needs one of Holdfast's own clusters.
func loadOwnTopology(cmd *cobra.Command) (*regions.Topology, error) {
	topology, err := loadTopology(cmd)
	if err == nil && len(topology.Clusters()) == 0 {
		return nil, usagef("`%s` is for Holdfast's own clusters, and both of these are Apache Kafka; see docs/apache-kafka.md", cmd.CommandPath())
	}
	return topology, err
}

// withGroup gives work a client of the configured deployment's etcd and servers.
func withGroup(cmd *cobra.Command, work func(*failover.Client) error) error {
	topology, err := loadOwnTopology(cmd)
	if err != nil {
		return err
	}
	client, err := failover.NewClient(topology)
	if err != nil {
		return err
	}
	defer client.Close()
	return work(client)
}

func addDirFlag(cmd *cobra.Command) {
	cmd.Flags().String("dir", "", "the deployment's `folder` (default that of --config, or "+defaultDir+")")
}

// deploymentDir is the folder that up and down work in. The configuration chooses it only if up wrote
// that configuration: one for production must not be started on this machine by accident.
func deploymentDir(cmd *cobra.Command) (string, error) {
	if dir := cmd.Flag("dir"); dir.Changed {
		if dir.Value.String() == "" {
			return "", usagef("--dir is empty; name a folder")
		}
		return dir.Value.String(), nil
	}
	config := configPath(cmd)
	if writtenByUp(config) {
		return filepath.Dir(config), nil
	}
	if cmd.Flag("config").Changed {
		return "", usagef("%s was not written by `holdfast up`; name the deployment's folder with --dir", config)
	}
	return defaultDir, nil
}

func writtenByUp(config string) bool {
	_, err := os.Stat(filepath.Join(filepath.Dir(config), lab.ProcessesFile))
	return err == nil && filepath.Base(config) == lab.ConfigFile
}

func openClient(cmd *cobra.Command) (*failover.Client, error) {
	topology, err := loadTopology(cmd)
	if err != nil {
		return nil, err
	}
	return failover.NewClient(topology)
}
