package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// stopLimit is how long a broker has to stop and reopen its disk.
	stopLimit = 30 * time.Second
	// serveLimit is how long the recovered cluster has to serve before that is reported as a failure.
	serveLimit   = time.Minute
	recoveryPoll = 100 * time.Millisecond
)

// Carry carries out a plan, tells each step, and returns once the region serves. If it is cut short,
// the servers wait, and another run begins again. It returns the plan as it was once the logs stood still.
func Carry(ctx context.Context, g *reach.Group, plan Plan, tell func(string)) (Plan, error) {
	if plan.Done {
		return plan, awaitRecovered(ctx, g, plan.To)
	}
	if plan.Etcd == "" {
		return plan, fmt.Errorf("no member of etcd has a quorum; %s", plan.NoEtcd)
	}
	entry := decide.Entry{Who: plan.request.Who, Why: plan.request.Why}
	step := func(format string, args ...any) {
		entry.Steps = append(entry.Steps, decide.Step{Name: fmt.Sprintf(format, args...), At: time.Now()})
		tell(entry.Steps[len(entry.Steps)-1].Name)
	}
	final, err := rebuild(ctx, g, plan, &entry, step)
	switch {
	case errors.Is(err, metadata.ErrOvertaken):
		return plan, fmt.Errorf("%w, so this one has stopped; run holdfast status", err)
	case err != nil:
		return plan, fmt.Errorf("%w\nThe recovery is unfinished, and brokers that have stopped for it will wait; run it again", cmp.Or(ctx.Err(), err))
	}
	step("%s is active in term %d", final.To, final.Term)
	return final, awaitRecovered(ctx, g, plan.To)
}

func rebuild(ctx context.Context, g *reach.Group, plan Plan, entry *decide.Entry, step func(string, ...any)) (Plan, error) {
	era, err := g.Store.BeginEra(ctx, plan.etcd, stream.Term(plan.Term))
	if err != nil {
		return plan, err
	}
	step("told every server to stop")
	recovery, err := decide.PlanRecovery(plan.To, reach.Clusters(g.Topology), awaitStill(ctx, g, plan, era))
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return plan, err
	}
	final, err := describe(g, plan.request, recovery, era.Term)
	switch final.Etcd = plan.Etcd; {
	case err != nil:
		return plan, err
	case recovery.Highest >= era.Term:
		return plan, fmt.Errorf("a broker that had not answered before knows of term %d", recovery.Highest)
	case len(final.Unsure) > len(plan.Unsure):
		return plan, fmt.Errorf("fewer replicas answer than the plan counted on, for %s", tally.Some(final.Unsure, namedPartitions))
	}
	step("the logs in %s stand still", plan.To)

	v, err := g.Store.Fill(ctx, era, recovery.Records(era)...)
	if err != nil {
		return plan, err
	}
	step("wrote %d topics and %d partitions to etcd", final.Topics, final.Partitions)
	entry.At, entry.Detail = time.Now(), "rebuilt the metadata from the copy of "+final.Source
	if n := len(final.Unsure); n > 0 {
		entry.Detail += fmt.Sprintf("; %d partitions had too few replicas to be sure of", n)
	}
	if v, err = g.Store.Fill(ctx, era, recovery.Crown(v.View, *entry)); err == nil && v.Term() == 0 {
		err = errors.New("the history changed before the new term could begin")
	}
	return final, err
}

// awaitStill returns the answers once the target's brokers that the plan counts on have stopped for
// the era. One that does not in time is left out.
func awaitStill(ctx context.Context, g *reach.Group, plan Plan, era decide.Era) map[stream.BrokerID]decide.Holdings {
	for deadline := time.Now().Add(stopLimit); ; time.Sleep(recoveryPoll) {
		answers, all := askHoldings(ctx, g), true
		for _, b := range g.Topology.Brokers() {
			if h := answers[stream.BrokerID(b.ID)]; b.Region == plan.To && (h.Era != era || h.Disk == 0) {
				delete(answers, stream.BrokerID(b.ID))
				all = all && slices.Contains(plan.Absent, b.Name)
			}
		}
		if all || ctx.Err() != nil || time.Now().After(deadline) {
			return answers
		}
	}
}

func awaitRecovered(ctx context.Context, g *reach.Group, region string) error {
	for deadline := time.Now().Add(serveLimit); ; time.Sleep(recoveryPoll) {
		err := g.Store.Refresh(ctx)
		if v := g.Store.View(); err == nil {
			if err = decide.CanServe(v.View, region, v.Live); err == nil {
				return nil
			}
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("%s is active, but does not serve yet: %w; see that a controller and enough brokers run, with holdfast status", region, err)
		}
	}
}
