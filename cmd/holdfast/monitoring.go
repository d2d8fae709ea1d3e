package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/holdfast/holdfast/regions"
	"github.com/holdfast/holdfast/runbooks"
)

func monitoringCommand() *cobra.Command {
	printer := func(name, short, text string) *cobra.Command {
		return &cobra.Command{Use: name, Short: short, Args: noArguments, RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Print(text)
			return err
		}}
	}
	return family("monitoring", "Print the files for Prometheus and Grafana", scrapeCommand(),
		printer("rules", "Print Prometheus's alert rules, which serve every group", runbooks.AlertRules),
		printer("dashboard", "Print Grafana's dashboard, which serves every group", runbooks.Dashboard))
}

// scrapeJob is an entry of Prometheus's scrape_configs.
type scrapeJob struct {
	Name     string `yaml:"job_name"`
	Interval string `yaml:"scrape_interval"`
	// HonorLabels keeps the group of holdfast_server_info from being renamed.
	HonorLabels bool           `yaml:"honor_labels"`
	Scheme      string         `yaml:"scheme,omitempty"`
	TLS         *scrapeTLS     `yaml:"tls_config,omitempty"`
	Targets     []scrapeTarget `yaml:"static_configs"`
}

type scrapeTLS struct {
	Authority   string `yaml:"ca_file"`
	Certificate string `yaml:"cert_file"`
	Key         string `yaml:"key_file"`
}

type scrapeTarget struct {
	Addresses []string          `yaml:"targets,flow"`
	Labels    map[string]string `yaml:"labels,flow"`
}

func scrapeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "scrape",
		Short:   "Print Prometheus's scrape configuration for every server of the group",
		Long:    "Print Prometheus's scrape configuration for every server of the group, with the labels that the rules and the dashboard go by.",
		Example: "  holdfast monitoring scrape --certificates /etc/prometheus/holdfast",
		Args:    noArguments,
	}
	reader := cmd.Flags().String("reader", "", "the `name` in security.readers that Prometheus goes by (default the first)")
	folder := cmd.Flags().String("certificates", "", "the `folder` on Prometheus's host with the authority, and the reader's certificate and key (default where they are here)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		topology, err := regions.Load(configPath(cmd))
		if err != nil {
			return err
		}
		job := scrapeJob{Name: "holdfast-" + topology.Group, Interval: "15s", HonorLabels: true}
		for _, s := range topology.Servers() {
			// Metrics have a region and a role of their own, which are those of what they tell about.
			labels := map[string]string{"job": "holdfast", "group": topology.Group, "instance": s.Name, "site": s.Region, "server_role": s.Role}
			job.Targets = append(job.Targets, scrapeTarget{[]string{s.HTTP}, labels})
		}
		switch {
		case len(job.Targets) == 0:
			return usagef("%s has no server to scrape; list the workers under `mirrors:`", configPath(cmd))
		case topology.Security != nil:
			job.Scheme = "https"
			if job.TLS, err = readersFiles(topology, *reader, *folder); err != nil {
				return err
			}
		case *reader != "" || *folder != "":
			return usagef("%s has no `security:`; leave out --reader and --certificates", configPath(cmd))
		}
		out := yaml.NewEncoder(os.Stdout)
		out.SetIndent(2)
		if err := out.Encode(map[string][]scrapeJob{"scrape_configs": {job}}); err != nil {
			return err
		}
		return out.Close()
	}
	return cmd
}

// readersFiles never names an operator's certificate: Prometheus has no need to move a region.
func readersFiles(topology *regions.Topology, reader, folder string) (*scrapeTLS, error) {
	readers := topology.Security.Readers
	switch {
	case len(readers) == 0:
		return nil, usagef("Prometheus needs a reader's certificate; add `readers: [prometheus]` under `security:`, " +
			"run `holdfast certificate issue prometheus`, and restart the servers in turn")
	case reader == "":
		reader = readers[0]
	case !slices.Contains(readers, reader):
		return nil, usagef("%.100q is not in security.readers; choose one of: %s", reader, strings.Join(readers, ", "))
	}
	authority := topology.Identity().ServersAuthority
	if folder == "" {
		folder = topology.Security.Certificates
	} else {
		authority = filepath.Join(folder, filepath.Base(authority))
	}
	return &scrapeTLS{authority, filepath.Join(folder, reader+".pem"), filepath.Join(folder, reader+".key")}, nil
}
