package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/adopt"
	"github.com/holdfast/holdfast/internal/scope"
)

const (
	// adoptQuiet spans a few of MirrorMaker 2's heartbeats, at their default interval.
	adoptQuiet = 3 * time.Second
	// adoptRows is how many partitions the text lists. JSON has them all.
	adoptRows = 50
)

func adoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt [TOPIC...]",
		Short: "Take over a target that MirrorMaker 2 filled, without copying it again",
		Long: `Take over a target that MirrorMaker 2 filled, without copying it again. With no topic, it takes all.

Stop MirrorMaker 2 first. This reads both clusters, pairs each record with its copy, and shows where
copying will go on. It refuses a partition in which a record was skipped, or which holds something else.
It changes no record. The exit status is 1 if any partition is refused.`,
		Example: `  holdfast mirror adopt --from kafka-a:9092 --to kafka-b:9092 --prefix a. --dry-run
  holdfast mirror adopt orders payments`,
	}
	c := addChangeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, topics []string) error {
		if !paired(cmd) {
			_, err := loadTopology(cmd)
			return cmp.Or(err, usagef("no region is Apache Kafka, so MirrorMaker 2 has left nothing to take over; see docs/mirrormaker.md"))
		}
		if err := c.permitted(cmd); err != nil {
			return err
		}
		return withPair(cmd, func(pair ledger.Pair, s scope.Scope) error {
			plan, err := planTakeover(cmd.Context(), pair, s, topics)
			if err != nil {
				return err
			}
			return takeOver(cmd, plan, c)
		})
	}
	return c.reported(cmd)
}

func planTakeover(ctx context.Context, pair ledger.Pair, s scope.Scope, topics []string) (*adopt.Plan, error) {
	options := adopt.Options{Topics: topics, Quiet: adoptQuiet}
	if isTerminal(os.Stderr) {
		var read atomic.Int64
		options.Progress = func(p kafka.Partition, of int) { fmt.Fprintf(os.Stderr, "Read %s (%d of %d).\n", p, read.Add(1), of) }
	}
	return adopt.NewPlan(ctx, pair, s, options)
}

// takeOver prints a plan, asks, and applies it.
func takeOver(cmd *cobra.Command, plan *adopt.Plan, c *change) error {
	c.Plan = plan
	_, err := io.WriteString(c.output.prose(), adoptText(plan))
	if len(plan.Hints) > 0 && len(plan.With(adopt.Adopt))+len(plan.With(adopt.Mirrored)) == 0 {
		return errors.New("there is nothing to take over under these names, and the names cannot change later; give the prefix")
	}
	if err == nil && len(plan.With(adopt.Adopt)) > 0 {
		err = c.carryOut(cmd, "Take over?", func() error { return plan.Apply(cmd.Context(), caller(cmd)) })
	}
	if c.Applied {
		c.tell("Taken over. Workers copy only what is new. Do not start MirrorMaker 2 for these topics again.")
	}
	if refused := len(plan.With(adopt.Refuse)); refused > 0 && err == nil {
		err = fmt.Errorf("%d of %d partitions cannot be taken over; holdfast mirror reseed TOPIC copies a topic afresh", refused, len(plan.Partitions))
	}
	return err
}

func adoptText(plan *adopt.Plan) string {
	var p page
	adopted, refused := plan.With(adopt.Adopt), plan.With(adopt.Refuse)
	p.line("Partitions: %d to take over, %d refused, %d to copy from the start, %d mirrored already.",
		len(adopted), len(refused), len(plan.With(adopt.Empty)), len(plan.With(adopt.Mirrored)))
	var duplicates, aborted, twice int64
	for _, q := range adopted {
		duplicates, aborted, twice = duplicates+q.Duplicates, aborted+q.Aborted, twice+q.Twice
	}
	slices.SortStableFunc(adopted, func(a, b *adopt.Partition) int { return cmp.Compare(b.Twice, a.Twice) })
	if len(adopted) > 0 {
		p.line("\nTOPIC\tPARTITION\tGOES ON FROM\tCOPIES\tDUPLICATES\tABORTED\tOLDER\tCOPIED TWICE")
	}
	for _, q := range adopted[:min(len(adopted), adoptRows)] {
		p.line("%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d", q.Topic, q.Index, q.Resume.Source, q.Copies, q.Duplicates, q.Aborted, q.Older, q.Twice)
	}
	if len(refused) > 0 {
		p.line("\nTOPIC\tPARTITION\tREFUSED, BECAUSE")
	}
	for _, q := range refused[:min(len(refused), adoptRows)] {
		p.line("%s\t%d\t%s", q.Topic, q.Index, q.Reason)
	}
	if more := max(0, len(adopted)-adoptRows) + max(0, len(refused)-adoptRows); more > 0 {
		p.line("And %d more; -o json lists them all.", more)
	}
	p.line("")
	if duplicates+aborted > 0 {
		p.line("MirrorMaker 2 left duplicates (%d) and records of aborted transactions (%d). They stay in the target, where readers see them.", duplicates, aborted)
	}
	if twice > 0 {
		p.line("Up to %d of the target's records will be copied again: MirrorMaker 2 stopped as it repeated them, or the logs do not show exactly where.", twice)
	}
	for _, hint := range plan.Hints {
		p.line("%s", hint)
	}
	return p.aligned()
}
