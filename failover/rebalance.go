package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	rebalancePath = "/v1/rebalance"
	// rebalanceLimit is how long etcd has to take a plan's moves.
	rebalanceLimit = time.Minute
	// MinThrottle is the lowest [Rebalance.Throttle].
	MinThrottle regions.Rate = 10_000
)

// Rebalance asks for the replicas of the group's clusters to be spread evenly over their brokers.
type Rebalance struct {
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

// badRebalance is a mistake in the request itself.
type badRebalance string

func (e badRebalance) Error() string { return string(e) }
func (badRebalance) Unwrap() error   { return regions.ErrInvalid }

func (q Rebalance) check(t *regions.Topology, v *metadata.View) error {
	invalid := func(format string, args ...any) error { return badRebalance(fmt.Sprintf(format, args...)) }
	clusters := q.clusters(t, v)
	switch {
	case len(clusters) == 0:
		return invalid("the group has no cluster of Holdfast brokers named %.100q", q.Region)
	case q.Throttle != 0 && q.Throttle < MinThrottle:
		return invalid("a throttle of %v a second would never finish; use %v or more", q.Throttle, MinThrottle)
	case q.Cancel && (q.Throttle != 0 || len(q.Drain)+len(q.Undrain) > 0):
		return invalid("a cancellation takes no throttle and no brokers")
	}
	for _, id := range slices.Concat(q.Drain, q.Undrain) {
		has := func(r regions.Region) bool {
			return slices.ContainsFunc(r.Brokers, func(b regions.Broker) bool { return b.ID == id })
		}
		if !slices.ContainsFunc(clusters, has) {
			return invalid("no broker of %s has the id %d", cmp.Or(q.Region, "the group"), id)
		}
		if slices.Contains(q.Drain, id) && slices.Contains(q.Undrain, id) {
			return invalid("broker %d cannot be both drained and undrained", id)
		}
	}
	return nil
}

func (q Rebalance) clusters(t *regions.Topology, v *metadata.View) []regions.Region {
	return slices.DeleteFunc(slices.Clone(t.Clusters()), func(r regions.Region) bool {
		return !v.Belongs(r.Name) || (q.Region != "" && r.Name != q.Region)
	})
}

// drained says whether a broker is, once the request has been carried out.
func (q Rebalance) drained(v *metadata.View, id stream.BrokerID) bool {
	return slices.Contains(q.Drain, int32(id)) || (v.Posting(id).Drained && !slices.Contains(q.Undrain, int32(id)))
}

// Rebalance makes a plan from the present sizes and, unless it is a dry run, returns once its moves have begun.
// The brokers carry them out: see [Client.Moves]. To ask again is harmless.
func (c *Client) Rebalance(ctx context.Context, who string, q Rebalance) (plan RebalancePlan, err error) {
	v, err := c.current(ctx)
	if err == nil {
		err = q.check(c.topology, v)
	}
	if err != nil {
		return plan, err
	}
	if c.store.Relayed() && !q.DryRun {
		err = c.store.Request(ctx, rebalancePath, q, &plan)
		return plan, err
	}
	if plan, err = c.planRebalance(ctx, v, q); err != nil || q.DryRun || plan.Idle {
		return plan, err
	}
	if _, operating := v.Operation(); operating {
		return plan, decide.ErrMoving
	}
	ctx, cancel := context.WithTimeout(ctx, rebalanceLimit)
	defer cancel()
	return plan, c.watching(ctx, func(ctx context.Context) error { return c.beginRebalance(ctx, who, q, plan) })
}

// beginRebalance drains first, so that no new topic lands on a broker behind the moves' back.
func (c *Client) beginRebalance(ctx context.Context, who string, q Rebalance, plan RebalancePlan) error {
	for _, id := range slices.Concat(q.Drain, q.Undrain) {
		if err := c.store.Post(ctx, stream.BrokerID(id), func(p *decide.Posting) { p.Drained = slices.Contains(q.Drain, id) }); err != nil {
			return err
		}
	}
	var failures []error
	for _, err := range c.store.Reassign(ctx, plan.asked) {
		// The topic has been deleted since the plan, or the move to cancel has ended.
		if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) && !errors.Is(err, kerr.NoReassignmentInProgress) {
			failures = append(failures, err)
		}
	}
	detail := fmt.Sprintf("moves %s of %d bytes", howMany(plan.Replicas, "replica"), plan.Bytes)
	if q.Cancel {
		detail = "cancels " + howMany(len(plan.asked), "move")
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
	err := c.store.Record(ctx, decide.Entry{At: time.Now(), Action: decide.ActionRebalance, Who: who, Why: q.Reason, Detail: detail})
	if len(failures) > 0 {
		return fmt.Errorf("%d of %d partitions may not be moving: %w; run the command again", len(failures), len(plan.asked), failures[0])
	}
	return err
}

func (c *Client) rebalanceRoute() serve.Route {
	return metadata.OnCall(c.topology, func(ctx context.Context, who string, q Rebalance) (any, error) {
		if n := len(c.topology.Brokers()); len(q.Drain) > n || len(q.Undrain) > n {
			return nil, serve.Refuse(http.StatusBadRequest, "the group has only %d brokers; name each once", n)
		}
		if err := metadata.CheckReason(q.Reason); err != nil {
			return nil, err
		}
		return c.Rebalance(ctx, who, q)
	})
}
