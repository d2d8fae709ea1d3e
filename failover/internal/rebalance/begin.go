// Package rebalance spreads each cluster's replicas evenly over its brokers, and drains brokers.
//
// It plans the moves and records them in etcd, and the brokers carry them out. A plan includes the moves that
// are under way, so asking again is harmless.
package rebalance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/valid"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	rebalancePath = "/v1/rebalance"
	// rebalanceLimit is how long etcd has to take a plan's moves.
	rebalanceLimit = time.Minute
	// MinThrottle is the lowest [Request.Throttle].
	MinThrottle regions.Rate = 10_000
)

// Request asks for the replicas of the group's clusters to be spread evenly over their brokers.
type Request struct {
	// Region, if set, leaves the other clusters alone.
	Region string `json:"region,omitempty"`
	// Drain and Undrain are brokers' ids. A drained broker gives up its replicas, running or not, and gets no new ones.
	Drain   []int32 `json:"drain,omitempty"`
	Undrain []int32 `json:"undrain,omitempty"`
	// Throttle is the most that a broker sends or takes for the moves. With 0, those under way keep theirs.
	Throttle regions.Rate `json:"throttle_bytes_per_second,omitempty"`
	// Cancel takes back the moves that are under way, and begins none.
	Cancel bool   `json:"cancel,omitempty"`
	Reason string `json:"reason,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
}

func (q Request) check(t *regions.Topology, v *metadata.View) error {
	clusters := q.clusters(t, v)
	switch {
	case len(clusters) == 0:
		return reach.Invalid("the group has no cluster of Holdfast brokers named %.100q; `holdfast status` lists the regions", q.Region)
	case q.Throttle != 0 && q.Throttle < MinThrottle:
		return reach.Invalid("a throttle of %v a second would never finish; use %v or more", q.Throttle, MinThrottle)
	case q.Cancel && (q.Throttle != 0 || len(q.Drain)+len(q.Undrain) > 0):
		return reach.Invalid("a cancellation takes no throttle and no brokers")
	}
	for _, id := range slices.Concat(q.Drain, q.Undrain) {
		has := func(r regions.Region) bool {
			return slices.ContainsFunc(r.Brokers, func(b regions.Broker) bool { return b.ID == id })
		}
		if !slices.ContainsFunc(clusters, has) {
			return reach.Invalid("no broker of %s has the id %d; `holdfast rebalance --dry-run` lists them", cmp.Or(q.Region, "the group"), id)
		}
		if slices.Contains(q.Drain, id) && slices.Contains(q.Undrain, id) {
			return reach.Invalid("broker %d cannot be both drained and undrained", id)
		}
	}
	return nil
}

func (q Request) clusters(t *regions.Topology, v *metadata.View) []regions.Region {
	return slices.DeleteFunc(slices.Clone(t.Clusters()), func(r regions.Region) bool {
		return !v.Belongs(r.Name) || (q.Region != "" && r.Name != q.Region)
	})
}

// drained says whether a broker is, once the request has been carried out.
func (q Request) drained(v *metadata.View, id stream.BrokerID) bool {
	return slices.Contains(q.Drain, int32(id)) || (v.Posting(id).Drained && !slices.Contains(q.Undrain, int32(id)))
}

// Begin makes a plan from the present sizes and, unless it is a dry run, returns once its moves have begun.
// The brokers carry them out: see [Progress]. To ask again is harmless.
func Begin(ctx context.Context, g *reach.Group, who string, q Request) (plan Plan, err error) {
	v, err := g.Current(ctx)
	if err == nil {
		err = q.check(g.Topology, v)
	}
	if err != nil {
		return plan, err
	}
	if g.Store.Relayed() && !q.DryRun {
		err = g.Store.Request(ctx, rebalancePath, q, &plan)
		return plan, err
	}
	if plan, err = makePlan(ctx, g, v, q); err != nil || q.DryRun || plan.Idle {
		return plan, err
	}
	if _, operating := v.Operation(); operating {
		return plan, decide.ErrMoving
	}
	ctx, cancel := context.WithTimeout(ctx, rebalanceLimit)
	defer cancel()
	return plan, g.Watching(ctx, func(ctx context.Context) error { return begin(ctx, g, who, q, plan) })
}

// begin drains first, so that no new topic lands on a broker behind the moves' back.
func begin(ctx context.Context, g *reach.Group, who string, q Request, plan Plan) error {
	for _, id := range slices.Concat(q.Drain, q.Undrain) {
		if err := g.Store.Post(ctx, stream.BrokerID(id), func(p *decide.Posting) { p.Drained = slices.Contains(q.Drain, id) }); err != nil {
			return err
		}
	}
	var failures []error
	for _, err := range g.Store.Reassign(ctx, plan.asked) {
		// The topic has been deleted since the plan, or the move to cancel has ended.
		if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) && !errors.Is(err, kerr.NoReassignmentInProgress) {
			failures = append(failures, err)
		}
	}
	detail := fmt.Sprintf("moves %s of %d bytes", tally.HowMany(plan.Replicas, "replica"), plan.Bytes)
	if q.Cancel {
		detail = "cancels " + tally.HowMany(len(plan.asked), "move")
	}
	if len(q.Drain) > 0 {
		detail += fmt.Sprintf("; drains %v", q.Drain)
	}
	if len(q.Undrain) > 0 {
		detail += fmt.Sprintf("; undrains %v", q.Undrain)
	}
	if len(failures) > 0 {
		detail += fmt.Sprintf("; %d could not begin", len(failures))
	}
	err := g.Store.Record(ctx, decide.Entry{At: time.Now(), Action: decide.ActionRebalance, Who: who, Why: q.Reason, Detail: detail})
	if len(failures) > 0 {
		return fmt.Errorf("%d of %d partitions may not be moving: %w; run the command again", len(failures), len(plan.asked), failures[0])
	}
	return err
}

// Routes are for a group whose store is running.
func Routes(g *reach.Group) serve.Routes {
	return serve.Routes{"POST " + rebalancePath: metadata.OnCall(g.Topology, func(ctx context.Context, who string, q Request) (any, error) {
		if n := len(g.Topology.Brokers()); len(q.Drain) > n || len(q.Undrain) > n {
			return nil, serve.Refuse(http.StatusBadRequest, "the group has only %d brokers; name each once", n)
		}
		if err := valid.Reason(q.Reason); err != nil {
			return nil, err
		}
		return Begin(ctx, g, who, q)
	})}
}
