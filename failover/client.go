package failover

import (
	"context"

	"github.com/holdfast/holdfast/failover/internal/consumers"
	"github.com/holdfast/holdfast/failover/internal/operate"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/rebalance"
	"github.com/holdfast/holdfast/failover/internal/recovery"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

// Client looks at a cluster group from outside. It asks etcd and the servers themselves, so it
// works whichever controllers are down. With a certificate that is no member's it reads etcd through any
// controller or broker, and writes through a controller.
//
// A method whose name begins with Plan changes nothing. Its error refuses the request, and says what to do instead.
type Client struct{ group *reach.Group }

// NewClient connects on first use.
func NewClient(t *regions.Topology) (*Client, error) {
	g, err := reach.Open(t)
	if err != nil {
		return nil, err
	}
	return &Client{g}, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.group.Store.Close() }

// Status asks etcd and every server. If etcd cannot be read it returns the reason, and what the servers said.
func (c *Client) Status(ctx context.Context) (Status, error) { return status.Ask(ctx, c.group) }

// History lists the promotions and operators' actions that etcd keeps, oldest first.
func (c *Client) History(ctx context.Context) ([]Entry, error) {
	v, err := c.group.Current(ctx)
	if err != nil {
		return nil, err
	}
	return append([]Entry{}, v.History()...), nil
}

// StrandedByTerm sums up what each term's promotion is so far known to have stranded.
func (c *Client) StrandedByTerm(ctx context.Context) (map[Term][]StrandedTopic, error) {
	return status.StrandedByTerm(ctx, c.group)
}

// Plan says what a switchover or a failover would do.
func (c *Client) Plan(ctx context.Context, m Move) (Plan, error) {
	return operate.PlanMove(ctx, c.group, m)
}

// Carry has the controllers carry out a plan, and follows it to its end. They go on if ctx ends. With
// neither an entry nor an error, the target had become active by other means.
func (c *Client) Carry(ctx context.Context, p Plan, onStep func(Step)) (*Entry, error) {
	return operate.Carry(ctx, c.group, p, onStep)
}

// Pause holds back automatic promotion until Resume.
func (c *Client) Pause(ctx context.Context, who, why string) (PauseResult, error) {
	return operate.Pause(ctx, c.group, who, why)
}

// Resume ends the pause, if there is one.
func (c *Client) Resume(ctx context.Context, who, why string) (PauseResult, error) {
	return operate.Resume(ctx, c.group, who, why)
}

// ChangeStandby adds or removes a standby, or sets its mode.
func (c *Client) ChangeStandby(ctx context.Context, who string, q StandbyChange) (StandbyPlan, error) {
	return operate.ChangeStandby(ctx, c.group, who, q)
}

// HandOver makes the named controller the elected one. If that is down, another takes over again.
func (c *Client) HandOver(ctx context.Context, controller string) error {
	g := c.group
	if _, err := g.Topology.Controller(controller); err != nil {
		return err
	}
	if err := g.Store.Refresh(ctx); err != nil {
		return err
	}
	return g.Watching(ctx, func(ctx context.Context) error { return g.Store.Elect(ctx, controller) })
}

// Rebalance returns once the moves of its plan have begun. To ask again is harmless.
func (c *Client) Rebalance(ctx context.Context, who string, q Rebalance) (RebalancePlan, error) {
	return rebalance.Begin(ctx, c.group, who, q)
}

// Moves is the progress of the replicas that are moving in one cluster, or with no region in all.
func (c *Client) Moves(ctx context.Context, region string) (Moves, error) {
	return rebalance.Progress(ctx, c.group, region)
}

// PlanRecovery says what rebuilding the metadata from the brokers would keep and lose.
func (c *Client) PlanRecovery(ctx context.Context, r RecoveryRequest) (RecoveryPlan, error) {
	return recovery.MakePlan(ctx, c.group, r)
}

// Recover carries out a plan, tells each step, and returns once the region serves. If it is cut short, run it again.
func (c *Client) Recover(ctx context.Context, plan RecoveryPlan, tell func(string)) (RecoveryPlan, error) {
	return recovery.Carry(ctx, c.group, plan, tell)
}

// Lag measures one consumer group or, if the name is empty, all. It needs no etcd.
func (c *Client) Lag(ctx context.Context, group string) (ConsumerLag, error) {
	return consumers.Lag(ctx, c.group.Topology, group)
}

// PlanReset says how the offsets of a consumer group that has no members would move.
func (c *Client) PlanReset(ctx context.Context, r ResetRequest) (ResetPlan, error) {
	return consumers.PlanReset(ctx, c.group.Topology, r)
}

// Reset carries out a plan in one commit. It refuses if the consumer group has moved since.
func (c *Client) Reset(ctx context.Context, plan ResetPlan) error {
	return consumers.Reset(ctx, c.group.Topology, plan)
}

// Translate says where a consumer's position is in the present term. It needs a quorum of etcd, for
// without one the present term is not known.
func (c *Client) Translate(ctx context.Context, p mirror.Position) (mirror.Translation, error) {
	g := c.group
	if err := g.Store.Refresh(ctx); err != nil {
		return mirror.Translation{}, reach.TermUnknown(err)
	}
	return mirror.Translate(ctx, g.Topology, g.Store.View(), p)
}
