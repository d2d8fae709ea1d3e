package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// restoring is one run of etcd restore.
type restoring struct {
	cmd      *cobra.Command
	consent  *consent
	why      *reason
	to       string
	accepted bool
	chosen   []string

	topology *regions.Topology
	store    *metadata.Store
	snapshot *metadata.Snapshot
}

func etcdRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring back topics, users, ACLs and quotas from a snapshot",
		Long: `Bring back topics, users, ACLs and quotas from a snapshot.

A snapshot is stale, so its terms, leaders and replica sets never return. This goes in two steps, and each shows its
plan and asks first. With security, it needs a server's certificate.

1. If etcd has lost the group and the brokers hold it, rebuild it from their copies, as holdfast recover does.
2. List what the snapshot has and the group lacks, and bring back what is chosen. Nothing is changed or removed.

Topics come back empty. Into a group that was founded anew, topics and quotas come back unless --bring-back says
otherwise. Users and ACLs may have been revoked since, so they come back only if it names them.`,
		Example: "  holdfast etcd restore shop.snapshot --dry-run\n  holdfast etcd restore shop.snapshot --bring-back topics,acls,users/alice",
		Args:    oneArgument("file"),
	}
	r := &restoring{cmd: cmd, consent: addConsentFlags(cmd), why: addReasonFlag(cmd)}
	cmd.Flags().StringSliceVar(&r.chosen, "bring-back", nil, "`what` to bring back: topics, users, acls, quotas, or keys as the plan lists them")
	cmd.Flags().StringVar(&r.to, "to", "", "in a recovery, the `region` to make active (default the one that was)")
	cmd.Flags().BoolVar(&r.accepted, "accept-data-loss", false, "in a recovery, accept that whatever the region lacks is stranded")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return r.run(args[0]) }
	return cmd
}

func (r *restoring) run(path string) error {
	if r.cmd.Flags().Changed("bring-back") && len(r.chosen) == 0 {
		return usagef("--bring-back is empty; choose topics, users, acls or quotas")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if r.snapshot, err = metadata.ReadSnapshot(file); err != nil {
		return fmt.Errorf("cannot restore %q: %w", path, err)
	}
	for _, choice := range r.chosen {
		if err := r.snapshot.CheckChoice(choice); err != nil {
			return err
		}
	}
	if r.topology, r.store, err = openEtcd(r.cmd); err != nil {
		return err
	}
	defer r.store.Close()
	if r.snapshot.Group != r.topology.Group {
		return fmt.Errorf("%q is of group %q, and the configuration is of %q; use that group's", path, r.snapshot.Group, r.topology.Group)
	}
	fmt.Printf("Read %s.\n", summarizeSnapshot(path, r.snapshot))

	newer, err := r.store.Outlived(r.cmd.Context())
	if err != nil {
		return withEtcdRunbook(err)
	}
	if newer != nil {
		if recovered, err := r.recoverTo(cmp.Or(r.to, newer.Reign.Active)); !recovered {
			return err
		}
	}
	return r.bringBack()
}

// recoverTo takes nothing from the snapshot. It returns false with no error only for a dry run.
func (r *restoring) recoverTo(region string) (bool, error) {
	ctx := r.cmd.Context()
	client, err := failover.NewClient(r.topology)
	if err != nil {
		return false, err
	}
	defer client.Close()
	fmt.Print("etcd lacks what the brokers hold. Their copies, and not the snapshot, say what the logs are, so a recovery comes first.\n\n")
	plan, err := client.PlanRecovery(ctx, failover.RecoveryRequest{To: region, Who: caller(r.cmd), Why: string(*r.why)})
	if err != nil {
		return false, fmt.Errorf("%w\nRun holdfast recover, and then this again", err)
	}
	c := &change{consent: r.consent, output: new(formatText)}
	if err := carryOutRecovery(r.cmd, c, client, plan, r.accepted); !c.Applied {
		return false, err
	}
	fmt.Println()
	err = r.store.Refresh(ctx)
	return err == nil, err
}

func (r *restoring) bringBack() error {
	plan, err := r.store.PlanRestore(r.snapshot, r.chosen)
	if err != nil {
		return err
	}
	var p page
	restoralPage(&p, plan)
	fmt.Print(p.aligned())
	var counts []string
	for _, kind := range plan.Kinds {
		if len(kind.Back) > 0 {
			counts = append(counts, fmt.Sprintf("%s: %d", kind.Name, len(kind.Back)))
		}
	}
	if len(counts) == 0 {
		fmt.Println("Nothing comes back from the snapshot.")
		return nil
	}
	what := strings.Join(counts, ", ")
	if goAhead, err := r.consent.ask(r.cmd, "Bring these back ("+what+")?"); !goAhead {
		return err
	}
	entry := decide.Entry{Who: caller(r.cmd), Why: string(*r.why), Detail: fmt.Sprintf("from a snapshot of %s (%s)", r.snapshot.TakenAt.Format(time.RFC3339), what)}
	ctx, stop := context.WithCancel(r.cmd.Context())
	defer stop()
	watchErr := serve.Together(ctx, r.store.Run, func(ctx context.Context) error {
		defer stop()
		err = r.store.Restore(ctx, plan, entry)
		return nil
	})
	if err := cmp.Or(watchErr, err); err != nil {
		return fmt.Errorf("%w\nSome may be back; run it again for the rest", err)
	}
	fmt.Printf("Brought back %s.\n", what)
	return nil
}

func restoralPage(p *page, plan metadata.Restoral) {
	if plan.SameGroup {
		p.line("The group is the snapshot's own, so whatever it lacks has been deleted or revoked since.\n")
	} else {
		p.line("The group has been founded anew. Whatever was deleted or revoked after the snapshot is still in it.\n")
	}
	left := false
	for _, kind := range plan.Kinds {
		p.line("%s: %d as in the snapshot, %d changed since and kept so, %d lacking", kind.Name, kind.Same, len(kind.Changed), len(kind.Back)+len(kind.Left))
		for _, record := range kind.Back {
			p.line("  COMES BACK\t%q\t%s", record.Key, restoredAs(record))
		}
		for _, record := range kind.Left {
			p.line("  left out\t%q\t%s", record.Key, restoredAs(record))
			left = true
		}
		for _, record := range kind.Changed {
			p.line("  changed\t%q", record.Key)
		}
	}
	if p.line(""); left {
		p.line("To have what is left out, name its kind or its key with --bring-back.")
	}
}

// restoredAs never shows what a password can be tried against.
func restoredAs(r decide.Record) string {
	if t, ok := r.Value.(*decide.Topic); ok {
		return fmt.Sprintf("a new, empty topic; partitions: %d", t.Partitions())
	}
	if b, ok := r.Value.(acl.Binding); ok {
		return graphic(b.String())
	}
	if r.Key.Under(decide.UsersPrefix) {
		return "with the password that it had then"
	}
	value, _ := json.Marshal(r.Value) // It has come from JSON.
	return graphic(string(value))
}
