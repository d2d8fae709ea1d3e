package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
)

func recoverCommand() *cobra.Command {
	var request failover.RecoveryRequest
	var accepted bool
	cmd := &cobra.Command{
		Use:   "recover --to REGION --accept-data-loss",
		Short: "Make a region active when etcd's data is gone for good",
		Long: `Rebuild the metadata from what the brokers hold, and make a region active on it.

This is for when etcd has lost its quorum for good, or its data. It needs an empty etcd to write to: see
holdfast runbook etcd-quorum-loss, or etcd-total-loss. If it is cut short, run it again.

With security it needs the certificate of one of the servers, for only they reach etcd: name it with --cert.`,
		Args: noArguments,
	}
	cmd.Flags().StringVar(&request.To, "to", "", "the `region` to make active")
	cmd.Flags().BoolVar(&accepted, "accept-data-loss", false, "accept that whatever the region lacks is stranded")
	cmd.Flags().BoolVar(&request.BestEffort, "best-effort", false, "go on even where too few replicas answer to be sure of every protected message")
	c, why := addChangeFlags(cmd), addReasonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if request.To == "" {
			return usagef("name the region to make active with --to")
		}
		request.Who, request.Why = caller(cmd), why.String()
		return withGroup(cmd, func(client *failover.Client) error {
			plan, err := client.PlanRecovery(cmd.Context(), request)
			if err != nil {
				return err
			}
			return carryOutRecovery(cmd, c, client, plan, accepted)
		})
	}
	return c.reported(cmd)
}

// carryOutRecovery shows the plan and asks, unless it only finishes a recovery that was agreed to before.
func carryOutRecovery(cmd *cobra.Command, c *change, client *failover.Client, plan failover.RecoveryPlan, accepted bool) error {
	if err := c.show(plan, func(p *page) { recoveryPage(p, plan) }); err != nil {
		return err
	}
	act := func() error {
		began := time.Now()
		tell := func(step string) { fmt.Fprintf(os.Stderr, "%5.1fs  %s\n", time.Since(began).Seconds(), step) }
		result, err := client.Recover(cmd.Context(), plan, tell)
		if err == nil {
			c.Result = result
			tell(result.To + " is serving")
		}
		return err
	}
	switch {
	case plan.Done && c.dryRun:
		return nil
	case plan.Done:
		err := act()
		c.Applied = err == nil
		return err
	case !c.dryRun && plan.Etcd == "":
		return errors.New("nothing was changed, for etcd has no quorum; " + plan.NoEtcd)
	case !c.dryRun && !accepted:
		return errors.New("nothing was changed: a recovery cannot know what it strands; add --accept-data-loss to go ahead")
	}
	return c.carryOut(cmd, fmt.Sprintf("Recover to %s? This cannot be undone.", plan.To), act)
}

func recoveryPage(p *page, plan failover.RecoveryPlan) {
	if plan.Done {
		p.line("Nothing to do: %s has been active since the recovery to term %d.", plan.To, plan.Term)
		return
	}
	p.line("Plan: make %s active in term %d, on metadata rebuilt from the brokers.\n", plan.To, plan.Term)
	p.line("  metadata\t%d topics and %d partitions from %s; %s was active in term %d", plan.Topics, plan.Partitions, plan.Source, plan.Former, plan.FormerTerm)
	if plan.Etcd == "" {
		p.line("  etcd\tno quorum: %s", plan.NoEtcd)
	} else {
		p.line("  etcd\t%s", plan.Etcd)
	}
	if len(plan.Absent) > 0 {
		p.line("  absent\t%s; a topic known only there is not recovered", strings.Join(plan.Absent, ", "))
	}
	if len(plan.Unsure) == 0 {
		p.line("  kept\tall that %s has committed, which includes every protected message", plan.To)
	}
	for _, loss := range []struct {
		label, why string
		names      []string
	}{
		{"UNSURE", "too few replicas answer, so protected messages may be lost", plan.Unsure},
		{"NO LEADER", "only damaged replicas answer", plan.Leaderless},
		{"BEHIND", "another region answers and has more; consider recovering to it", plan.Behind},
		{"UNPROTECTED", plan.To + " was out of sync", plan.OutOfSync},
		{"async", "what was not shipped is stranded", plan.Async},
		{"emptied", "not mirrored", plan.Emptied},
	} {
		if len(loss.names) > 0 {
			p.line("  %s\t%s: %s", loss.label, loss.why, firstFew(loss.names))
		}
	}
	p.line("  unknown\twhat another region acknowledged alone, unheard of here; it is stranded")
	p.line("  offsets\tevery partition skips at least 2^40")
	p.line("  transactions\tmay be torn, and every transactional producer is fenced")
	if plan.Blocked {
		p.line("  acks\tnone until a standby is back, for on_standby_loss is block")
	}
	p.line("")
}

// firstFew lists the first names, and counts the rest.
func firstFew(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
