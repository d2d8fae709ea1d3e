package rebalance

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Moves is the progress of the moves that are under way, whoever began them.
type Moves struct {
	BytesLeft int64          `json:"bytes_left"`
	Moves     []MoveProgress `json:"moves"`
	// Undrained has the drained brokers that no move is going to empty, with how many replicas they keep.
	Undrained map[int32]int `json:"undrained,omitempty"`
}

// MoveProgress is that of one move.
type MoveProgress struct {
	ReplicaMove
	BytesLeft int64        `json:"bytes_left"`
	Throttle  regions.Rate `json:"throttle_bytes_per_second,omitempty"`
	// Stuck says why it cannot end as things are.
	Stuck string `json:"stuck,omitempty"`
}

// Progress looks at one cluster, or with no region at all of them.
func Progress(ctx context.Context, g *reach.Group, region string) (Moves, error) {
	q, all := Request{Region: region}, Moves{Moves: []MoveProgress{}, Undrained: make(map[int32]int)}
	v, err := g.Current(ctx)
	if err == nil {
		err = q.check(g.Topology, v)
	}
	if err != nil {
		return all, err
	}
	for _, cluster := range q.clusters(g.Topology, v) {
		sizes := weigh(ctx, g, v, cluster)
		for p := range v.Copies(cluster.Name) {
			for _, id := range p.Goal() {
				if v.Posting(id).Drained {
					all.Undrained[int32(id)]++
				}
			}
			if p.Move != nil {
				move, _ := moveOf(p, p.Goal(), sizes[p.ID].Bytes)
				progress := MoveProgress{ReplicaMove: move, BytesLeft: sizes[p.ID].Unmoved, Throttle: regions.Rate(p.Move.Rate), Stuck: stuckMove(v, p)}
				all.Moves, all.BytesLeft = append(all.Moves, progress), all.BytesLeft+progress.BytesLeft
			}
		}
	}
	return all, nil
}

func stuckMove(v *metadata.View, c decide.Copy) string {
	if !v.Led(c, v.Live) {
		return "it has no leader"
	}
	down := slices.DeleteFunc(slices.Clone(c.Goal()), v.Live)
	if len(decide.Without(down, c.Home())) > 0 || len(c.Goal())-len(down) < c.Topic.MinInSync {
		return fmt.Sprintf("it waits for brokers %v, which are down", down)
	}
	return ""
}
