package mirror

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/pair/translate"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// leaderLimit is how long a translation waits for the leader before it makes do with etcd.
const leaderLimit = 1500 * time.Millisecond

// The reasons why a position cannot be translated.
var (
	ErrNoPartition = translate.ErrNoPartition
	ErrOutsideLog  = translate.ErrOutsideLog
	ErrMapUnknown  = translate.ErrMapUnknown
)

type (
	// Position is the offset that a consumer reads next.
	Position = translate.Position
	// Whereabouts says where a stranded record was salvaged to.
	Whereabouts = decide.Whereabouts
)

// Translation says where a position is in the present term.
type Translation struct {
	Position
	// Translated differs from Offset only if that is in a gap.
	Translated int64 `json:"translated"`
	InGap      bool  `json:"in_gap"`
	Gap        *Gap  `json:"gap"`
	// Stranded says where the record that an earlier term gave the offset went. It is nil if none is
	// known, as it is until the cluster that had it returns.
	Stranded *Whereabouts `json:"stranded"`
	// Term is the present one. A later promotion may move the position again.
	Term int `json:"term"`
	// Source is "leader", or "etcd" if the leader did not answer.
	Source string `json:"source"`
}

// Gap is the offsets that were skipped as Term began, from From up to but not including To.
type Gap struct {
	Term int   `json:"term"`
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Translate asks the partition's leader, whose log has every gap, or else reads the gaps that etcd
// keeps. It never guesses. v must have the present term.
func Translate(ctx context.Context, t *regions.Topology, v *metadata.View, p Position) (Translation, error) {
	topic := v.Topic(p.Topic)
	switch {
	case topic == nil:
		return Translation{}, fmt.Errorf("%w: there is no topic %.255q; see holdfast topic list", ErrNoPartition, p.Topic)
	case p.Partition < 0 || int(p.Partition) >= topic.Partitions():
		return Translation{}, fmt.Errorf("%w: %s has partitions 0 to %d", ErrNoPartition, p.Topic, topic.Partitions()-1)
	case p.Offset < 0:
		return Translation{}, fmt.Errorf("%w: %d is negative", ErrOutsideLog, p.Offset)
	}
	offset := stream.Offset(p.Offset)
	answer := Translation{Position: p, Term: int(v.Term()), Source: "leader"}

	c := v.Copy(v.Active(), topic, p.Partition)
	if where, stranded := v.Locate(c.ID, offset); stranded {
		answer.Stranded = &where
	}
	log, complete := askLeader(ctx, t, v, c)
	gaps := log.Gaps
	if complete && offset > log.End {
		return Translation{}, fmt.Errorf("%w: partition %d of %s ends at %d, so no consumer of it has been at %d",
			ErrOutsideLog, p.Partition, p.Topic, log.End, offset)
	}
	if !complete {
		answer.Source = "etcd"
		if gaps, complete = v.GapsFrom(topic, p.Partition, offset); !complete {
			return Translation{}, fmt.Errorf("%w: no leader of partition %d of %s gives it for term %d; try again, and see holdfast status",
				ErrMapUnknown, p.Partition, p.Topic, v.Term())
		}
	}
	answer.Translated = int64(gaps.Translate(offset))
	for _, g := range gaps {
		if g.From <= offset && offset < g.To {
			answer.InGap, answer.Gap = true, &Gap{Term: int(g.Term), From: int64(g.From), To: int64(g.To)}
		}
	}
	return answer, nil
}

// askLeader reports false until the leader has committed its last gap: a successor could write another.
func askLeader(ctx context.Context, t *regions.Topology, v *metadata.View, c decide.Copy) (measure.Partition, bool) {
	ctx, cancel := context.WithTimeout(ctx, leaderLimit)
	defer cancel()
	for _, b := range t.Brokers() {
		if stream.BrokerID(b.ID) == c.Leader.Broker && v.Led(c, v.Live) {
			p, err := measure.One(ctx, t.Identity(), b.HTTP, c.ID)
			return p, err == nil && p.Current(v.View, c) && len(p.Gaps.Below(p.Committed)) == len(p.Gaps)
		}
	}
	return measure.Partition{}, false
}
