package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
)

const (
	// Moves are looked at so often, and their progress is printed when it has changed, but no more often than that.
	movesPoll, progressEvery = 500 * time.Millisecond, 2 * time.Second
	// stuckLimit outlasts an election.
	stuckLimit = 10 * time.Second
	// movesShown is how many a text report lists.
	movesShown = 20
)

// followMoves ends when no move is left, or all that are left have been stuck for stuckLimit.
func followMoves(ctx context.Context, client *failover.Client, region string, wantDrained bool) error {
	var told string
	var toldAt time.Time
	for goingAt := time.Now(); ; {
		m, err := client.Moves(ctx, region)
		switch {
		case ctx.Err() != nil:
			return errors.New("interrupted, but the moves go on; see `holdfast rebalance status`, or `holdfast rebalance cancel`")
		case err != nil:
			return fmt.Errorf("the moves go on, but cannot be followed: %w", err)
		case len(m.Moves) == 0 && len(m.Undrained) > 0 && wantDrained:
			return fmt.Errorf("the drained brokers %v still hold replicas; run `holdfast rebalance` again once other brokers can take them", slices.Sorted(maps.Keys(m.Undrained)))
		case len(m.Moves) == 0:
			fmt.Fprintln(os.Stderr, "Done.")
			return nil
		case slices.ContainsFunc(m.Moves, func(p failover.MoveProgress) bool { return p.Stuck == "" }):
			goingAt = time.Now()
		case time.Since(goingAt) > stuckLimit:
			first := m.Moves[0]
			return fmt.Errorf("partition %d of %s is stuck in %s, for %s; it goes on once that is mended, and `holdfast rebalance status` lists the others",
				first.Partition, first.Topic, first.Region, first.Stuck)
		}
		if line := movesLeft(m); line != told && time.Since(toldAt) >= progressEvery {
			told, toldAt = line, time.Now()
			fmt.Fprintln(os.Stderr, line)
		}
		select {
		case <-time.After(movesPoll):
		case <-ctx.Done():
		}
	}
}

func movesLeft(m failover.Moves) string {
	return fmt.Sprintf("Moving %s, with %s to go.", counted(int64(len(m.Moves)), "partition"), byteSize(m.BytesLeft))
}

func rebalanceStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the moves that are under way", Args: noArguments}
	output, region := addOutputFlag(cmd), cmd.Flags().String("region", "", "only this `region`'s cluster")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withGroup(cmd, func(client *failover.Client) error {
			m, err := client.Moves(cmd.Context(), *region)
			if err != nil {
				return err
			}
			return output.print(m, func(p *page) { describeMoves(p, m) })
		})
	}
	return cmd
}

// describeMoves lists those that are stuck first, and then those with the most to go.
func describeMoves(p *page, m failover.Moves) {
	p.line("%s", either(len(m.Moves) == 0, "No move is under way.", movesLeft(m)))
	for _, id := range slices.Sorted(maps.Keys(m.Undrained)) {
		p.line("Broker %d is drained, but keeps %s; run `holdfast rebalance`.", id, counted(int64(m.Undrained[id]), "replica"))
	}
	if len(m.Moves) == 0 {
		return
	}
	slices.SortStableFunc(m.Moves, func(a, b failover.MoveProgress) int {
		return cmp.Or(cmp.Compare(b.Stuck, a.Stuck), cmp.Compare(b.BytesLeft, a.BytesLeft))
	})
	p.line("\nREGION\tTOPIC\tPARTITION\tFROM\tTO\tLEFT\tTHROTTLE\tSTUCK")
	for _, move := range m.Moves[:min(len(m.Moves), movesShown)] {
		p.line("%s\t%s\t%d\t%v\t%v\t%s\t%s\t%s", move.Region, move.Topic, move.Partition, move.From, move.To, byteSize(move.BytesLeft),
			either(move.Throttle == 0, "-", move.Throttle.String()), cmp.Or(move.Stuck, "-"))
	}
	if more := len(m.Moves) - movesShown; more > 0 {
		p.line("and %s more, which -o json lists.", grouped(int64(more)))
	}
}
