package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/chaos"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
)

func aimAtPair(cmd *cobra.Command, c *chaos.BenchConfig) error {
	text := func(name string) string { return cmd.Flag(name).Value.String() }
	topology, err := flagTopology(cmd, scope.Flags{
		From: text("from"), To: text("to"), FromProperties: text("from-properties"), ToProperties: text("to-properties"),
	})
	if err == nil {
		c.Cluster, c.Target, _, err = topology.Pair()
	}
	if err == nil {
		err = probe(cmd.Context(), c.Cluster, c.Target)
	}
	if err != nil || len(c.Command) > 0 {
		return err
	}
	self, err := os.Executable()
	scratch := lab.BenchPrefix + ".*"
	c.Command = []string{self, "mirror", "--topics", scratch, "--groups", scratch, "--no-acls"}
	for _, name := range []string{"from", "to", "from-properties", "to-properties"} {
		if text(name) != "" {
			c.Command = append(c.Command, "--"+name+"="+text(name))
		}
	}
	return err
}

// benchOwnMirror leaves the clusters no pair. A worker's ledger would otherwise fix the direction and the
// names of any real mirror between them.
func benchOwnMirror(ctx context.Context, c chaos.BenchConfig) (r chaos.BenchResult, err error) {
	pair, err := ledger.Connect(ctx, c.Cluster, c.Target)
	if err != nil {
		return r, err
	}
	defer pair.Close()
	for _, l := range []*ledger.Ledger{pair.Source, pair.Target} {
		if err := l.Sync(ctx, ledger.Control); err == nil {
			return r, fmt.Errorf("these clusters are a pair already, as the topic %s in %s shows, and a benchmark would join its workers; use others", l.Topic(), l.Name)
		} else if !errors.Is(err, ledger.ErrNoLedger) {
			return r, err
		}
	}
	r, err = chaos.Bench(ctx, c)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
	defer cancel()
	if _, left := pair.Target.Admin.DeleteTopic(ctx, pair.Target.Topic()); left != nil && !errors.Is(left, kerr.UnknownTopicOrPartition) {
		err = errors.Join(err, fmt.Errorf("delete the topic %s in %s before you mirror in earnest: %w", pair.Target.Topic(), pair.Target.Name, left))
	}
	return r, err
}
