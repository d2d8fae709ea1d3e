// Package latest shares a controller's answers about the group among its API, its page and its metrics.
//
// Nothing is asked while nobody looks, and no number of callers loads etcd or the brokers. Callers share
// the answers, and must not change them.
package latest

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/failover/internal/consumers"
	"github.com/holdfast/holdfast/failover/internal/pair"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/status"
)

// StatusReuse and lagReuse are how long an answer is given again after it was complete.
const StatusReuse, lagReuse = time.Second, 5 * time.Second

// Answers is what a controller's routes know of the group.
type Answers struct {
	// A pair has PairStatus, and any other group has Status.
	Status     *Shared[status.Status]
	PairStatus *Shared[pair.Status]
	// Lag has no Seconds, which cost a fetch each.
	Lag *Shared[consumers.ConsumerLag]
}

// New works until ctx ends. p is nil unless the group is a pair. Errors are among the answers' problems.
func New(ctx context.Context, g *reach.Group, p *pair.Client) *Answers {
	a := &Answers{Lag: Share(ctx, lagReuse, func(ctx context.Context) consumers.ConsumerLag {
		lag, err := undatedLag(ctx, g, p)
		if err != nil {
			return consumers.ConsumerLag{At: time.Now().UTC(), Groups: []consumers.GroupLag{}, Problems: []string{err.Error()}}
		}
		return lag
	})}
	if p != nil {
		a.PairStatus = Share(ctx, StatusReuse, func(ctx context.Context) pair.Status { s, _ := p.Status(ctx); return s })
	} else {
		a.Status = Share(ctx, StatusReuse, func(ctx context.Context) status.Status { s, _ := status.Ask(ctx, g); return s })
	}
	return a
}

func undatedLag(ctx context.Context, g *reach.Group, p *pair.Client) (consumers.ConsumerLag, error) {
	if p == nil {
		return consumers.UndatedLag(ctx, g.Topology)
	}
	ledgers, err := p.Connect(ctx)
	if err != nil {
		return consumers.ConsumerLag{}, err
	}
	return consumers.InPair{Pair: ledgers}.UndatedLag(ctx)
}
