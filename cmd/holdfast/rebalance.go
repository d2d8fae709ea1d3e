package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/regions"
)

const (
	// Moves are looked at so often, and their progress is printed when it has changed, but no more often than that.
	movesPoll, progressEvery = 500 * time.Millisecond, 2 * time.Second
	// stuckLimit outlasts an election.
	stuckLimit = 10 * time.Second
	// movesShown is how many a text report lists.
	movesShown = 20
)

// rebalancing is the flags of the commands that begin or cancel moves.
type rebalancing struct {
	failover.Rebalance
	throttle string
	noWait   bool
	consent  *consent
	reason   *reason
	output   *format
}

// brokerIDs is a flag that may be repeated, or have commas.
type brokerIDs []int32

func (ids *brokerIDs) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
		if err != nil {
			return errors.New("give brokers' ids, such as 4,5; `holdfast rebalance --dry-run` lists them")
		}
		*ids = append(*ids, int32(id))
	}
	return nil
}

func (*brokerIDs) Type() string { return "ids" }

func (ids *brokerIDs) String() string { return strings.Trim(fmt.Sprint([]int32(*ids)), "[]") }

func addRebalanceFlags(cmd *cobra.Command) *rebalancing {
	r := &rebalancing{consent: addConsentFlags(cmd), reason: addReasonFlag(cmd), output: addOutputFlag(cmd)}
	cmd.Flags().StringVar(&r.Region, "region", "", "only this `region`'s cluster")
	cmd.Flags().BoolVar(&r.noWait, "no-wait", false, "return once the moves have begun")
	cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return r.run(cmd) }
	return r
}

func rebalanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Spread replicas evenly over the brokers, or drain some",
		Long: `Spread each cluster's replicas and preferred leaders evenly over its brokers, moving little data and keeping
zones spread. It shows its plan, asks, and follows the moves, which go on if it is interrupted.

--drain empties a broker, running or gone for good, and keeps new replicas off it until --undrain.`,
		Example: `  holdfast rebalance --throttle 50MB
  holdfast rebalance --drain 4,5`,
	}
	r := addRebalanceFlags(cmd)
	cmd.Flags().Var((*brokerIDs)(&r.Drain), "drain", "the `ids` of brokers to empty")
	cmd.Flags().Var((*brokerIDs)(&r.Undrain), "undrain", "the `ids` of drained brokers to use again")
	cmd.Flags().StringVar(&r.throttle, "throttle", "", "the most `bytes` a second that a broker sends or takes for moves, such as 50MB")

	cancel := &cobra.Command{
		Use:   "cancel",
		Short: "Take back the moves that are under way",
		Long:  "Take back the moves that are under way, whoever began them. Those that have ended stay, and drained brokers stay drained.",
	}
	addRebalanceFlags(cancel).Cancel = true
	cmd.AddCommand(rebalanceStatusCommand(), cancel)
	return cmd
}

func (r *rebalancing) run(cmd *cobra.Command) (err error) {
	if r.Reason = r.reason.String(); cmd.Flags().Changed("throttle") {
		if r.Throttle, err = regions.ParseRate(r.throttle); err != nil {
			return usagef("--throttle %q %v", r.throttle, err)
		} else if r.Throttle < failover.MinThrottle {
			return usagef("--throttle %v would never finish; use %v or more", r.Throttle, failover.MinThrottle)
		}
	}
	if !r.consent.dryRun {
		if err := mayOperate(cmd); err != nil {
			return err
		}
	}
	return withGroup(cmd, func(client *failover.Client) error {
		plan, begun, err := r.begin(cmd, client)
		if err != nil {
			return err
		}
		if !r.consent.dryRun && !r.noWait && (begun || len(plan.Moves) > 0) {
			err = followMoves(cmd.Context(), client, r.Region, !r.Cancel)
		}
		if *r.output == formatJSON {
			return errors.Join(err, r.output.print(plan, nil))
		}
		return err
	})
}

// begin shows a plan and asks. What it then begins is planned anew, from the sizes as they are by then.
func (r *rebalancing) begin(cmd *cobra.Command, client *failover.Client) (plan failover.RebalancePlan, begun bool, err error) {
	dry := r.Rebalance
	dry.DryRun = true
	if plan, err = client.Rebalance(cmd.Context(), caller(cmd), dry); err != nil {
		return plan, false, err
	}
	var p page
	r.describe(&p, plan)
	if *r.output == formatJSON {
		fmt.Fprint(os.Stderr, p.aligned())
	} else {
		fmt.Print(p.aligned())
	}
	if plan.Idle {
		return plan, false, nil
	}
	if begun, err = r.consent.ask(cmd, either(r.Cancel, "Cancel them?", "Go ahead?")); begun {
		plan, err = client.Rebalance(cmd.Context(), caller(cmd), r.Rebalance)
	}
	if begun && err == nil && r.noWait {
		fmt.Fprintln(os.Stderr, "Begun. `holdfast rebalance status` shows the progress.")
	}
	return plan, begun, err
}

func (r *rebalancing) describe(p *page, plan failover.RebalancePlan) {
	if r.Cancel {
		p.line("%s", either(len(plan.Moves) == 0, "No move is under way.", "This takes back "+counted(int64(len(plan.Moves)), "move")+"."))
		return
	}
	change := func(before, after string) string { return either(before == after, before, before+" → "+after) }
	p.line("BROKER\tID\tZONE\tREPLICAS\tPREFERRED\tSIZE\tSTATE")
	for _, b := range plan.Brokers {
		p.line("%s\t%d\t%s\t%s\t%s\t%s\t%s", b.Name, b.ID, b.Zone,
			change(grouped(int64(b.Before.Replicas)), grouped(int64(b.After.Replicas))), change(grouped(int64(b.Before.Preferred)), grouped(int64(b.After.Preferred))),
			change(byteSize(b.Before.Bytes), byteSize(b.After.Bytes)), either(b.Down, "down", "up")+either(b.Drained, ", drained", ""))
	}
	p.line("")
	if plan.Unmeasured > 0 {
		p.line("No leader gave the size of %s, which the plan takes for empty.", counted(int64(plan.Unmeasured), "partition"))
	}
	if len(plan.Moves) == 0 {
		p.line("Nothing needs to move.")
		return
	}
	p.line("This changes %s, and copies %s of %s in all%s.", counted(int64(len(plan.Moves)), "partition"), counted(int64(plan.Replicas), "replica"),
		byteSize(plan.Bytes), either(r.Throttle == 0, "", fmt.Sprintf(", at up to %v a second for each broker", r.Throttle)))
}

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
	cmd := &cobra.Command{Use: "status", Short: "Show the moves that are under way", Args: cobra.NoArgs}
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
