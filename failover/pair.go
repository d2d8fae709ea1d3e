package failover

import (
	"context"

	"github.com/holdfast/holdfast/failover/internal/consumers"
	"github.com/holdfast/holdfast/failover/internal/pair"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/regions"
)

// Pair is [Client] for a group in which either cluster is Apache Kafka. It reads and writes the clusters'
// ledgers, so it needs neither etcd nor a controller. It is safe for concurrent use.
type Pair struct {
	clusters *pair.Client
	// own is nil unless the file has controllers.
	own *reach.Group
}

// NewPair connects on first use.
func NewPair(t *regions.Topology) (_ *Pair, err error) {
	p := new(Pair)
	if len(t.Controllers()) > 0 {
		if p.own, err = reach.Open(t); err != nil {
			return nil, err
		}
	}
	if p.clusters, err = pair.New(t, p.own); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close ends the connections.
func (p *Pair) Close() {
	p.clusters.Disconnect()
	if p.own != nil {
		p.own.Store.Close()
	}
}

// Status works while either cluster answers. If it cannot tell which is active, it returns the reason too.
func (p *Pair) Status(ctx context.Context) (PairStatus, error) { return p.clusters.Status(ctx) }

// History is oldest first. If one cluster does not answer, unheard says why, and the list is the other's.
func (p *Pair) History(ctx context.Context) (entries []PairEntry, unheard, err error) {
	return p.clusters.History(ctx)
}

// Plan says what a switchover or a failover would do.
func (p *Pair) Plan(ctx context.Context, m PairMove) (PairPlan, error) {
	return p.clusters.Plan(ctx, m)
}

// Carry carries out a plan, and follows it to its end. With neither an entry nor an error, the target is
// active by other means.
func (p *Pair) Carry(ctx context.Context, plan PairPlan, onStep func(Step)) (*PairEntry, error) {
	return p.clusters.Carry(ctx, plan, onStep)
}

// Pause holds back automatic promotion until Resume.
func (p *Pair) Pause(ctx context.Context, who, why string) (PauseResult, error) {
	return p.clusters.Pause(ctx, who, why)
}

// Resume ends the pause, if there is one.
func (p *Pair) Resume(ctx context.Context, who, why string) (PauseResult, error) {
	return p.clusters.Resume(ctx, who, why)
}

// Lag measures one consumer group or, if the name is empty, all. It takes each topic where that is active,
// unless it is given a region's name.
func (p *Pair) Lag(ctx context.Context, region, group string) (ConsumerLag, error) {
	if err := p.clusters.KnownCluster(region); err != nil {
		return ConsumerLag{}, err
	}
	ledgers, err := p.clusters.Connect(ctx)
	if err != nil {
		return ConsumerLag{}, err
	}
	return consumers.InPair{Pair: ledgers}.Lag(ctx, region, group)
}

// PlanReset says how a consumer group's offsets would move. The topic is named as in the cluster where it is active.
func (p *Pair) PlanReset(ctx context.Context, r ResetRequest) (ResetPlan, error) {
	ledgers, err := p.clusters.Connect(ctx)
	if err != nil {
		return ResetPlan{}, err
	}
	return consumers.InPair{Pair: ledgers}.PlanReset(ctx, r)
}

// Reset carries out a plan. The standby follows it like any other commit.
func (p *Pair) Reset(ctx context.Context, plan ResetPlan) error {
	ledgers, err := p.clusters.Connect(ctx)
	if err != nil {
		return err
	}
	return consumers.InPair{Pair: ledgers}.Reset(ctx, plan)
}
