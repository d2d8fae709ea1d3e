package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which region is active, and whether it is protected",
		Long:  "Show which region is active, and whether it is protected. The exit status is 1 if there is any problem.",
		Args:  cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := fetchStatus(cmd)
		if err != nil && len(status.Problems) == 0 {
			status.Problems = []string{err.Error()}
		}
		if err == nil && !status.Healthy {
			err = errors.New("the deployment is not healthy")
		}
		if *output == formatText && status.Group == "" {
			return err
		}
		return errors.Join(err, output.print(status, func(p *page) { statusPage(p, status) }))
	}
	return cmd
}

func fetchStatus(cmd *cobra.Command) (failover.Status, error) {
	topology, err := loadTopology(cmd)
	if err != nil {
		return failover.Status{}, err
	}
	client, err := failover.NewClient(topology)
	if err != nil {
		return failover.Status{}, err
	}
	defer client.Close()
	return client.Status(cmd.Context())
}

func headline(s failover.Status) string {
	if s.Active == "" {
		return fmt.Sprintf("Group %s: the active region is unknown.", s.Group)
	}
	return fmt.Sprintf("Group %s: %s is active in term %d, %s and %s.", s.Group, s.Active, s.Term,
		either(s.Serving, "serving", "NOT SERVING"), either(s.Protected, "protected", "NOT PROTECTED"))
}

func statusPage(p *page, s failover.Status) {
	p.line("%s", headline(s))
	p.line("Bootstrap: %s", s.Bootstrap)

	if len(s.Regions) > 0 {
		p.line("\nREGION\tROLE\tBROKERS\tMIRRORS\tPARTITIONS\tLEADERLESS\tUNDER-REPLICATED\tOUT OF SYNC")
	}
	for _, r := range s.Regions {
		counts := fmt.Sprintf("%d\t%d\t%d\t%d", r.Partitions, r.Leaderless, r.UnderReplicated, r.OutOfSync)
		if r.Role == "witness" {
			counts = "-\t-\t-\t-"
		}
		p.line("%s\t%s\t%s\t%s\t%s", r.Name, r.Role, countUp(s, r.Name, "broker"), countUp(s, r.Name, "mirror"), counts)
	}

	var controllers, members []string
	for _, n := range s.Nodes {
		if n.Role == "controller" {
			controllers = append(controllers, n.Name+either(n.Up, either(n.Name == s.Controller, " (elected)", ""), " (DOWN)"))
		}
	}
	for _, m := range s.Etcd {
		members = append(members, m.Name+either(m.Healthy, either(m.Leader, " (leader)", ""), " (DOWN)"))
	}
	p.line("\nControllers:\t%s", strings.Join(controllers, ", "))
	p.line("etcd:\t%s", strings.Join(members, ", "))

	p.line("\n%s", either(len(s.Problems) == 0, "No problems.", "Problems:"))
	for _, problem := range s.Problems {
		p.line("  - %s", problem)
	}
}

func countUp(s failover.Status, region, role string) string {
	up, all := 0, 0
	for _, n := range s.Nodes {
		if n.Region == region && n.Role == role {
			all++
			if n.Up {
				up++
			}
		}
	}
	return either(all == 0, "-", fmt.Sprintf("%d/%d up", up, all))
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
