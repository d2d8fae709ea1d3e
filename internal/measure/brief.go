package measure

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
)

// BriefPath is the brokers' route for those who poll. It takes a [Scope] as ?scope=, and answers with
// a [Brief].
const BriefPath = "/internal/v1/partitions/brief"

// Scope says which topics to measure.
type Scope string

// The scopes.
const (
	All Scope = "all"
	// AtRisk is the topics that decide.View.AtRisk lists.
	AtRisk Scope = "at-risk"
)

// Brief is a [Broker] that spells out only the partitions that lag. It still lists the others, so that
// a partition that nobody speaks for is never taken for one that is level.
type Brief struct {
	// These hold for every partition in Level.
	Term     stream.Term `json:"term"`
	Active   bool        `json:"active"`
	Standbys []string    `json:"standbys"`
	// Level has each partition's index, fence and end.
	Level map[stream.TopicID][][3]int64 `json:"level"`

	Others []Partition `json:"others"`
}

// Add takes one more partition.
func (b *Brief) Add(p Partition) {
	if p.Term != b.Term || (p.Active && !p.level()) {
		b.Others = append(b.Others, p)
		return
	}
	if b.Level == nil {
		b.Level, b.Active = make(map[stream.TopicID][][3]int64), p.Active
		for _, s := range p.Standbys {
			b.Standbys = append(b.Standbys, s.Region)
		}
	}
	b.Level[p.Topic] = append(b.Level[p.Topic], [3]int64{int64(p.Index), int64(p.Fence), int64(p.End)})
}

func (p Partition) level() bool {
	return p.Settled && p.Visible == p.End && !slices.ContainsFunc(p.Standbys, func(s Standby) bool {
		return !s.Known || !s.Linked || s.Slowing || s.Confirmed != p.End
	})
}

func (b *Brief) partitions() []Partition {
	all := b.Others
	for topic, level := range b.Level {
		for _, numbers := range level {
			p := Partition{Topic: topic, Index: int32(numbers[0]), Term: b.Term, Fence: stream.Fence(numbers[1]), Active: b.Active, End: stream.Offset(numbers[2])}
			if b.Active {
				p.Visible, p.Committed, p.Settled = p.End, p.End, true
			}
			for _, region := range b.Standbys {
				p.Standbys = append(p.Standbys, Standby{Region: region, Known: true, Confirmed: p.End, Linked: true})
			}
			all = append(all, p)
		}
	}
	return all
}

// Briefly is [Cluster] at a fraction of the cost. It leaves out the Start and Gaps of a partition
// that is level with its standby, and of a standby's own it gives only the End.
func Briefly(ctx context.Context, as *trust.Identity, addresses []string, scope Scope) map[stream.Partition]Partition {
	return gather(addresses, func(address string) []Partition {
		var brief Brief
		if serve.Ask(ctx, as, address, BriefPath+"?scope="+string(scope), nil, &brief) != nil {
			return nil
		}
		return brief.partitions()
	})
}

// OnePath is the brokers' route for one partition, which it takes as ?id=. It answers with a
// [Partition], or with status 404 if the broker does not lead that.
const OnePath = "/internal/v1/partition"

// One asks a broker about one partition.
func One(ctx context.Context, as *trust.Identity, address string, id stream.Partition) (p Partition, err error) {
	err = serve.Ask(ctx, as, address, fmt.Sprintf("%s?id=%s", OnePath, id), nil, &p)
	return p, err
}
