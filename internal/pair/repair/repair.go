// Package repair is what an operator does about a fault that stops a pair's partitions: go on past it, or
// copy the topic afresh. Each has a plan that only reads, and works whether or not workers run.
package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/salvage"
	"github.com/holdfast/holdfast/internal/stranded"
)

// The actions that repairs add to the history.
const (
	actionAccept = "mirror-accept"
	actionReseed = "mirror-reseed"
)

// amendLimit is how long the standby has to change a topic's heads.
const amendLimit = time.Minute

// Pair repairs the topics of two clusters.
type Pair struct{ salvage.Pair }

// topic is a mirrored one, as both clusters and the standby's ledger have it.
type topic struct {
	// Pair has the topic's active cluster as its Source.
	ledger.Pair
	seat ledger.Seat
	// source and target are its names there, and home that in the origin.
	home, source, target string
	// from and to have no leaders if the cluster lacks the topic. sourceErr is why from is unknown.
	from, to  kafka.Topic
	sourceErr error
	heads     []*ledger.Head
}

// find takes the topic's name in either cluster. It fails unless the standby answers.
func (p Pair) find(ctx context.Context, name string) (topic, error) {
	homes := []string{name}
	if home, away := p.Reign.Names.Home(name); away && home != name {
		homes = append(homes, home)
	}
	var found []topic
	for _, home := range homes {
		t, err := p.look(ctx, home)
		if err != nil {
			return t, err
		}
		if len(t.from.Leaders)+len(t.to.Leaders)+len(t.heads) > 0 {
			found = append(found, t)
		}
	}
	switch len(found) {
	case 0:
		return topic{}, fmt.Errorf("no topic %q is mirrored between %s and %s; see holdfast status", name, p.Source.Name, p.Target.Name)
	case 1:
		return found[0], nil
	}
	return topic{}, fmt.Errorf("%q is a topic's name in each cluster; give %q or %q", name, p.Reign.Names.Away(name), homes[1])
}

func (p Pair) look(ctx context.Context, home string) (t topic, err error) {
	t = topic{home: home, seat: p.Reign.Seat(p.Reign.Origin, home)}
	t.Pair = p.From(t.seat.Active)
	t.source, t.target = p.NameIn(t.Source.Self, home), p.NameIn(t.Target.Self, home)
	if t.to, err = p.describe(ctx, t.Target, t.target); err != nil {
		return t, err
	}
	t.from, t.sourceErr = p.describe(ctx, t.Source, t.source)
	heads, err := t.Target.Heads()
	t.heads = slices.DeleteFunc(heads, func(h *ledger.Head) bool { return h.Topic != t.target })
	return t, err
}

func (p Pair) describe(ctx context.Context, in *ledger.Ledger, name string) (kafka.Topic, error) {
	if err := p.Down[in.Self]; err != nil {
		return kafka.Topic{}, err
	}
	layout, err := in.Layout(ctx, name)
	switch t := layout.Topics[name]; {
	case err != nil, errors.Is(t.Err, kerr.UnknownTopicOrPartition), errors.Is(t.Err, kerr.InvalidTopicException):
		return kafka.Topic{}, err
	case t.Err != nil:
		return kafka.Topic{}, fmt.Errorf("describe %s in %s: %w", name, in.Name, t.Err)
	default:
		return t, nil
	}
}

// deleted reports whether the active cluster says that it has no such topic.
func (t topic) deleted() bool { return t.sourceErr == nil && len(t.from.Leaders) == 0 }

// salvaged lists the ranges in the standby's topic, and fails if one is yet to be copied.
func (p Pair) salvaged(ctx context.Context, t topic) ([]ledger.Salvage, error) {
	ranges, err := p.Ranges(ctx, stranded.Selection{Topic: t.target})
	ranges = slices.DeleteFunc(ranges, func(s ledger.Salvage) bool { return s.TopicID != t.to.ID })
	for _, s := range ranges {
		if s.Done.Next < s.To && s.Verdict.Discarded < s.To {
			return nil, fmt.Errorf("offsets %d-%d of %s of %s are not salvaged yet; let a mirror worker do that, or give them up with holdfast salvage discard %s",
				s.From, s.To-1, s.Partition, t.Target.Name, t.target)
		}
	}
	return ranges, err
}
