package topics

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/fence"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// stillFor is how long the ends of a shut topic must stand still, and stillLimit how long that is waited for.
	stillFor   = 500 * time.Millisecond
	stillLimit = 10 * time.Second
	// reviewEvery is how often a fence is brought up to date with the ACLs around it.
	reviewEvery = 2 * time.Second
)

// fencing is the fence of a target that was active before. Each topic is shut, then comes to stand still,
// and then admits the workers, which its note's Fence tells.
type fencing struct {
	// closed has the topics that are shut and have not admitted us, by their names in the target.
	closed map[string]*closure
	// trouble is why the fence last failed. It is not replaced by another passing error, which is not worth a write.
	trouble  error
	reviewed time.Time
}

// closure is a topic that has been shut in a term.
type closure struct {
	term stream.Term
	id   stream.TopicID
	// failed means that the cluster cannot be fenced, or will not be by us.
	failed bool
	at     time.Time
	// ends is the sum of its partitions', which has not changed since moved.
	ends  stream.Offset
	moved time.Time
	// barred means that it stood still, but that we were not admitted.
	barred bool
}

// lasting reports whether waiting for the fence would only keep the topics from being copied.
func lasting(err error) bool { return errors.Is(err, fence.ErrNoAuthorizer) || !kafka.Passing(err) }

func (p *pass) troubled(err error) {
	if err != nil && p.trouble == nil && !errors.Is(err, context.Canceled) {
		p.Logger.Warn("the former active cannot be fenced; stop its producers", "cluster", p.Target.Name, "error", err)
	}
	if err == nil || p.trouble == nil || lasting(err) {
		p.trouble = err
	}
}

// shut fences each topic of the target whose seat has left it, and that has not admitted us in this term.
func (p *pass) shut(ctx context.Context) {
	closed := map[string]*closure{}
	var fresh []string
	for name, t := range p.target.Topics {
		term := p.reign.Seat(p.Target.Self, name).Term
		if term == 1 || t.Internal || !p.follows(name) {
			continue
		}
		if n := p.notes[name]; n != nil && n.Term == term && n.TargetID == t.ID && n.Fence != "" {
			continue
		}
		if c := p.closed[name]; c != nil && c.term == term && c.id == t.ID {
			closed[name] = c
		} else {
			fresh = append(fresh, name)
		}
	}
	if p.closed = closed; len(fresh) == 0 {
		return
	}
	err := fence.Shut(ctx, p.Target, p.Worker, fresh)
	if p.troubled(err); err != nil && !lasting(err) {
		return
	}
	for _, name := range fresh {
		closed[name] = &closure{term: p.reign.Seat(p.Target.Self, name).Term, id: p.target.Topics[name].ID, failed: err != nil, at: time.Now(), ends: -1}
	}
}

// still lists the shut topics that have taken no record lately and have no open transaction, or have had their time.
func (p *pass) still(ctx context.Context, topics []*topic) (still []*topic) {
	var partitions []kafka.Partition
	topics = slices.DeleteFunc(slices.Clone(topics), func(t *topic) bool { return p.closed[t.name] == nil || p.closed[t.name].barred })
	for _, t := range topics {
		for i := range t.to.Leaders {
			partitions = append(partitions, kafka.Partition{Topic: t.name, Index: int32(i)})
		}
	}
	stable, ends := p.Target.Offsets(ctx, kafka.Stable, partitions...), p.Target.Offsets(ctx, kafka.End, partitions...)
	for _, t := range topics {
		c, sum, settled := p.closed[t.name], stream.Offset(0), true
		for i := range t.to.Leaders {
			at := kafka.Partition{Topic: t.name, Index: int32(i)}
			sum, settled = sum+ends[at].Offset, settled && ends[at].Err == nil && stable[at] == ends[at]
		}
		if !settled || sum != c.ends {
			c.ends, c.moved = sum, time.Now()
		}
		if time.Since(c.moved) >= stillFor || time.Since(c.at) >= stillLimit {
			still = append(still, t)
		} else {
			p.hurry = true
		}
	}
	return still
}

// admit opens the fence to us for the topics that stand still, and now and then reviews the rest of it.
func (p *pass) admit(ctx context.Context, topics []*topic) {
	due := p.still(ctx, topics)
	review := time.Since(p.reviewed) >= reviewEvery
	if review {
		p.reviewed = time.Now()
	}
	p.listUnmatched()
	var names []string
	for _, t := range topics {
		c := p.closed[t.name]
		if t.barred = c != nil && c.barred; review && (t.barred || t.note.Fence != "") {
			due = append(due, t)
		}
	}
	due = slices.DeleteFunc(due, func(t *topic) bool {
		c := p.closed[t.name]
		if c != nil && c.failed {
			t.note.Fence = ledger.Unfenced
		}
		return c != nil && c.failed
	})
	for _, t := range due {
		names = append(names, t.name)
	}
	if len(names) == 0 {
		return
	}
	reaches, err := fence.Admit(ctx, p.Target, p.Worker, names)
	if p.troubled(err); err != nil {
		return
	}
	for _, t := range due {
		if reaches[t.name] == "" && t.note.Fence == ledger.Unfenced {
			continue // It is not the fence that keeps us out, and the lanes say so.
		}
		t.note.Fence, t.barred = reaches[t.name], reaches[t.name] == ""
		if c := p.closed[t.name]; c != nil {
			c.barred = t.barred
		}
	}
}

// listUnmatched notes the shut topics that the source lacks.
func (p *pass) listUnmatched() {
	for _, name := range slices.Sorted(maps.Keys(p.closed)) {
		source, _ := p.reign.Across(p.Target.Self, name)
		if _, listed := p.source.Topics[source]; !listed && len(p.summary.Unmatched) < maxListed {
			p.summary.Unmatched = append(p.summary.Unmatched, name)
		}
	}
}

// liftDeleted removes the fence of each topic that neither cluster has, since ACLs outlive their topic.
// One that appears again is shut like any other.
func (p *pass) liftDeleted(ctx context.Context) error {
	names, err := fence.Topics(p.Target)
	names = slices.DeleteFunc(names, func(name string) bool {
		source, _ := p.reign.Across(p.Target.Self, name)
		_, there := p.source.Topics[source]
		_, here := p.target.Topics[name]
		return there || here || !p.follows(name)
	})
	if err != nil || len(names) == 0 {
		return err
	}
	// A listing also leaves out what we may not describe.
	asked, err := p.Target.Layout(ctx, names...)
	if err != nil {
		return err
	}
	err = fence.Lift(ctx, p.Target, p.Worker, func(name string) bool {
		return errors.Is(asked.Topics[name].Err, kerr.UnknownTopicOrPartition)
	})
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return nil // Workers need no right to fence, and the next promotion lifts it.
	}
	return err
}
