package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/regions"
)

// rebalancing is the flags of the commands that begin or cancel moves.
type rebalancing struct {
	failover.Rebalance
	throttle string
	noWait   bool
	change   *change
	reason   *reason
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
	r := &rebalancing{change: addChangeFlags(cmd), reason: addReasonFlag(cmd)}
	cmd.Flags().StringVar(&r.Region, "region", "", "only this `region`'s cluster")
	cmd.Flags().BoolVar(&r.noWait, "no-wait", false, "return once the moves have begun")
	cmd.Args, cmd.RunE = noArguments, func(cmd *cobra.Command, _ []string) error { return r.run(cmd) }
	r.change.reported(cmd)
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
	if err := r.change.permitted(cmd); err != nil {
		return err
	}
	return withGroup(cmd, func(client *failover.Client) error {
		plan, err := r.begin(cmd, client)
		if err != nil || r.change.dryRun || r.noWait || !r.change.Applied && len(plan.Moves) == 0 {
			return err
		}
		return followMoves(cmd.Context(), client, r.Region, !r.Cancel)
	})
}

// begin shows a plan and asks. What it then begins is planned anew, from the sizes as they are by then.
func (r *rebalancing) begin(cmd *cobra.Command, client *failover.Client) (failover.RebalancePlan, error) {
	dry := r.Rebalance
	dry.DryRun = true
	plan, err := client.Rebalance(cmd.Context(), caller(cmd), dry)
	if err != nil {
		return plan, err
	}
	if err := r.change.show(plan, func(p *page) { r.describe(p, plan) }); err != nil || plan.Idle {
		return plan, err
	}
	err = r.change.carryOut(cmd, either(r.Cancel, "Cancel them?", "Go ahead?"), func() (err error) {
		if plan, err = client.Rebalance(cmd.Context(), caller(cmd), r.Rebalance); err == nil {
			r.change.Result = plan
		}
		return err
	})
	if r.change.Applied && r.noWait {
		fmt.Fprintln(os.Stderr, "Begun. `holdfast rebalance status` shows the progress.")
	}
	return plan, err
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
