package rebalance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/failover/internal/balance"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// weighLimit is how long the leaders have to give their sizes.
const weighLimit = 5 * time.Second

// Plan is what a [Request] does. It includes the moves that are under way already.
type Plan struct {
	// Idle is set if the request changes nothing.
	Idle bool `json:"idle"`
	// Replicas is how many are to be copied to another broker, and Bytes their size.
	Replicas int   `json:"replicas"`
	Bytes    int64 `json:"bytes"`
	// Unmeasured counts the partitions whose leader gave no size, and that are taken for empty.
	Unmeasured int `json:"unmeasured"`

	Brokers []BrokerShare `json:"brokers"`
	Moves   []ReplicaMove `json:"moves"`

	asked []metadata.Reassignment
}

// BrokerShare is what one broker holds without a plan's moves, and with them.
type BrokerShare struct {
	ID      int32  `json:"id"`
	Name    string `json:"name"`
	Region  string `json:"region"`
	Zone    string `json:"zone"`
	Down    bool   `json:"down"`
	Drained bool   `json:"drained"`
	Before  Share  `json:"before"`
	After   Share  `json:"after"`
}

// Share counts a broker's replicas, those of them that are preferred as leader, and their size.
type Share struct {
	Replicas  int   `json:"replicas"`
	Preferred int   `json:"preferred"`
	Bytes     int64 `json:"bytes"`
}

func (s *Share) add(replicas []stream.BrokerID, id int32, bytes int64) {
	if at := slices.Index(replicas, stream.BrokerID(id)); at >= 0 {
		s.Replicas, s.Preferred, s.Bytes = s.Replicas+1, s.Preferred+tally.One(at == 0), s.Bytes+bytes
	}
}

// ReplicaMove is one cluster's change of a partition's replicas. The preferred leader comes first.
type ReplicaMove struct {
	Region    string  `json:"region"`
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	From      []int32 `json:"from"`
	To        []int32 `json:"to"`
	// Bytes is what it copies in all.
	Bytes int64 `json:"bytes"`
}

func moveOf(c decide.Copy, to []stream.BrokerID, size int64) (m ReplicaMove, added int) {
	added = len(decide.Without(to, c.Home()))
	return ReplicaMove{Region: c.Region, Topic: c.Topic.Name, Partition: c.ID.Index, From: plain(c.Home()), To: plain(to), Bytes: size * int64(added)}, added
}

func plain(brokers []stream.BrokerID) []int32 {
	ids := make([]int32, len(brokers))
	for i, id := range brokers {
		ids[i] = int32(id)
	}
	return ids
}

func weigh(ctx context.Context, g *reach.Group, v *metadata.View, cluster regions.Region) map[stream.Partition]measure.Partition {
	ctx, cancel := context.WithTimeout(ctx, weighLimit)
	defer cancel()
	var addresses []string
	for _, b := range cluster.Brokers {
		if v.Live(stream.BrokerID(b.ID)) {
			addresses = append(addresses, b.HTTP)
		}
	}
	return measure.Cluster(ctx, g.Topology.Identity(), addresses)
}

func makePlan(ctx context.Context, g *reach.Group, v *metadata.View, q Request) (Plan, error) {
	plan := Plan{Moves: []ReplicaMove{}}
	for _, cluster := range q.clusters(g.Topology, v) {
		if err := plan.add(v, q, cluster, weigh(ctx, g, v, cluster)); err != nil {
			return Plan{}, err
		}
	}
	plan.Idle = len(plan.asked) == 0 && !slices.ContainsFunc(plan.Brokers, func(b BrokerShare) bool {
		return b.Drained != v.Posting(stream.BrokerID(b.ID)).Drained
	})
	return plan, nil
}

func (plan *Plan) add(v *metadata.View, q Request, cluster regions.Region, sizes map[stream.Partition]measure.Partition) error {
	layout := balance.LayoutOf(v.View, cluster, func(id stream.BrokerID) bool { return q.drained(v, id) })
	for i, c := range layout.Copies {
		size, measured := sizes[c.ID]
		layout.Holdings[i].Bytes, plan.Unmeasured = size.Bytes, plan.Unmeasured+tally.One(!measured)
	}
	var shares []BrokerShare
	for _, b := range cluster.Brokers {
		id := stream.BrokerID(b.ID)
		shares = append(shares, BrokerShare{ID: b.ID, Name: b.Name, Region: b.Region, Zone: b.Zone, Down: !v.Live(id), Drained: q.drained(v, id)})
	}
	for i, placed := range balance.Rebalance(layout.Holders, layout.Holdings) {
		c, size, to := layout.Copies[i], layout.Holdings[i].Bytes, stream.BrokerIDs(placed)
		if at := slices.IndexFunc(placed, func(id int32) bool { return slices.Contains(q.Drain, id) }); at >= 0 {
			return fmt.Errorf("broker %d cannot be drained: partition %d of %s has %d replicas, and %s has no other running broker for one; add or start a broker first",
				placed[at], c.ID.Index, c.Topic.Name, len(placed), cluster.Name)
		}
		asked := metadata.Reassignment{Region: c.Region, Partition: c.ID, To: to, Rate: int64(q.Throttle)}
		if q.Cancel {
			to, asked.To = c.Home(), nil
		}
		if !slices.Equal(to, c.Goal()) || (c.Move != nil && q.Throttle != 0 && c.Move.Rate != asked.Rate) {
			plan.asked = append(plan.asked, asked)
		}
		if move, added := moveOf(c, to, size); c.Move != nil || !slices.Equal(to, c.Home()) {
			plan.Moves, plan.Replicas, plan.Bytes = append(plan.Moves, move), plan.Replicas+added, plan.Bytes+move.Bytes
		}
		for k := range shares {
			shares[k].Before.add(c.Home(), shares[k].ID, size)
			shares[k].After.add(to, shares[k].ID, size)
		}
	}
	plan.Brokers = append(plan.Brokers, shares...)
	return nil
}
