// Package measure asks brokers where their partitions stand. etcd does not know that, for it is never
// on a message's path.
package measure

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
)

// Path is the brokers' route. It answers with a [Broker].
const Path = "/internal/v1/partitions"

// Broker is what one broker leads, in an active cluster or a standby.
type Broker struct {
	Partitions []Partition `json:"partitions"`
}

// Partition is one leader's account of its partition.
type Partition struct {
	Topic stream.TopicID `json:"topic"`
	Index int32          `json:"index"`
	// Term and Fence tell a deposed leader's account from its successor's.
	Term   stream.Term  `json:"term"`
	Fence  stream.Fence `json:"fence"`
	Active bool         `json:"active"`

	// Visible means something only if the leader is Active and Settled.
	Start     stream.Offset `json:"start"`
	Visible   stream.Offset `json:"visible"`
	Committed stream.Offset `json:"committed"`
	End       stream.Offset `json:"end"`
	Settled   bool          `json:"settled"`
	Gaps      stream.Gaps   `json:"gaps,omitempty"`

	// Only [Cluster] gives these: the size on the leader's disk, and what it has yet to send for a move.
	Bytes   int64 `json:"bytes,omitempty"`
	Unmoved int64 `json:"unmoved,omitempty"`

	// Standbys is empty unless the leader is Active.
	Standbys []Standby `json:"standbys,omitempty"`
}

// Standby is how far another cluster is behind what the leader has committed.
type Standby struct {
	Region string `json:"region"`
	// Known is false until the standby has told this leader where it is, and for a topic that is not
	// mirrored. The figures are then those of a standby that has nothing.
	Known     bool          `json:"known"`
	Confirmed stream.Offset `json:"confirmed"`
	// Records leaves out gaps. Exposed counts those of them that have been acknowledged.
	Records int64 `json:"records"`
	Exposed int64 `json:"exposed"`
	// Bytes may be up to 32 KiB too high, and counts records that are not committed yet.
	Bytes int64 `json:"bytes"`
	// Age is that of the oldest record that it lacks, or a lower bound of that if AtLeast is set.
	Age     time.Duration `json:"age"`
	AtLeast bool          `json:"at_least,omitempty"`
	// Linked is set while a stream to it is open, and Slowing while producers wait at the bound.
	Linked  bool `json:"linked"`
	Slowing bool `json:"slowing,omitempty"`
}

// Standby finds what the leader says of one.
func (p Partition) Standby(region string) (Standby, bool) {
	for _, s := range p.Standbys {
		if s.Region == region {
			return s, true
		}
	}
	return Standby{}, false
}

// ID names the partition.
func (p Partition) ID() stream.Partition { return stream.Partition{Topic: p.Topic, Index: p.Index} }

// Current reports whether p is an account of c, by the leader that v names or by a later one of its term.
func (p Partition) Current(v decide.View, c decide.Copy) bool {
	return p.Term == v.Reign().Term && p.Fence >= c.Fence
}

// Cluster asks one cluster's brokers at once, by their HTTP addresses, until ctx ends. It keeps each
// partition's latest leader. A partition whose leader did not answer is missing.
func Cluster(ctx context.Context, as *trust.Identity, addresses []string) map[stream.Partition]Partition {
	return gather(addresses, func(address string) []Partition {
		var answer Broker
		if serve.Ask(ctx, as, address, Path, nil, &answer) != nil {
			return nil
		}
		return answer.Partitions
	})
}

func gather(addresses []string, ask func(address string) []Partition) map[stream.Partition]Partition {
	answers := make([][]Partition, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() { answers[i] = ask(address) })
	}
	asking.Wait()
	latest := make(map[stream.Partition]Partition)
	for _, answer := range answers {
		for _, p := range answer {
			if old := latest[p.ID()]; p.Term > old.Term || (p.Term == old.Term && p.Fence > old.Fence) {
				latest[p.ID()] = p
			}
		}
	}
	return latest
}
