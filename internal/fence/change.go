package fence

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/settings"
)

// guards is on the Control page, by topic. A record is written before what it names is added to the cluster,
// and deleted only when that is gone from every broker. It never names what the cluster had before.
var guards = ledger.Table[guard]("fence")

// guard is one topic's part of a fence.
type guard struct {
	// ACLs has the allows first, so that a topic is never hidden.
	ACLs    []acl.Binding `json:"acls,omitempty"`
	Setting bool          `json:"setting,omitempty"`
}

func (g guard) empty() bool { return len(g.ACLs) == 0 && !g.Setting }

func (g guard) plus(h guard) guard {
	return guard{slices.Concat(g.ACLs, h.minus(g).ACLs), g.Setting || h.Setting}
}

func (g guard) minus(h guard) guard {
	return guard{slices.DeleteFunc(slices.Clone(g.ACLs), func(b acl.Binding) bool { return slices.Contains(h.ACLs, b) }), g.Setting && !h.Setting}
}

func (s *survey) record(topic string) guard {
	if g := s.recorded[topic]; g != nil {
		return *g
	}
	return guard{}
}

// change makes each topic's guard the wanted one, and writes nothing where it is. If barred is set, it leaves
// alone each topic that this reports once the Control page is held.
func (s *survey) change(ctx context.Context, who string, want map[string]guard, barred func(topic string) bool) error {
	missing, surplus := map[string]guard{}, map[string]guard{}
	for topic, g := range want {
		has := guard{s.Fence[acl.Topic(topic)], s.set[topic]}
		if lacks := g.minus(has).plus(g.minus(s.record(topic))); !lacks.empty() {
			missing[topic] = lacks
		}
		if extra := s.record(topic).minus(g); !extra.empty() {
			surplus[topic] = extra
		}
	}
	if !s.holdfast && len(missing) > 0 {
		// A record of ACLs that we may not delete could never be lifted.
		if err := acl.MayChange(ctx, s.Cluster); err != nil {
			return err
		}
	}
	err := rewrite(ctx, s.Ledger, who, missing, func(topic string, old guard) guard {
		if barred != nil && barred(topic) {
			delete(missing, topic)
		}
		return old.plus(missing[topic])
	})
	if err != nil {
		return err
	}
	if err = enforce(ctx, s.Cluster, missing, true); barred != nil && len(missing) > 0 {
		// A promotion that came meanwhile may have lifted the fence before it was there.
		err = errors.Join(err, kafka.Persist(ctx, func() error { return s.Sync(ctx, ledger.Control) }))
		maps.DeleteFunc(missing, func(topic string, _ guard) bool { return !barred(topic) })
		err = errors.Join(err, remove(ctx, s.Ledger, who, missing))
	} else if len(missing) > 0 {
		err = errors.Join(err, kafka.Persist(ctx, func() error { return restore(ctx, s.Ledger, who, missing) }))
	}
	if err != nil {
		return err
	}
	return remove(ctx, s.Ledger, who, surplus)
}

// restore records again what a Lift has forgotten while it was being added, or nobody could lift that.
func restore(ctx context.Context, l *ledger.Ledger, who string, added map[string]guard) error {
	recorded, err := read(ctx, l)
	if err != nil {
		return err
	}
	lost := maps.Clone(added)
	maps.DeleteFunc(lost, func(topic string, g guard) bool { return recorded[topic] != nil && g.minus(*recorded[topic]).empty() })
	return rewrite(ctx, l, who, lost, func(topic string, old guard) guard { return old.plus(lost[topic]) })
}

func remove(ctx context.Context, l *ledger.Ledger, who string, surplus map[string]guard) error {
	if err := enforce(ctx, l.Cluster, surplus, false); err != nil {
		return err
	}
	if err := forget(ctx, l, who, surplus); err != nil || len(surplus) == 0 {
		return err
	}
	return kafka.Persist(ctx, func() error { return reclaim(ctx, l, who, surplus) })
}

// reclaim records again what an Apply has put back between its removal and its forgetting. That Apply
// still found it recorded, and so left restoring it to us.
func reclaim(ctx context.Context, l *ledger.Ledger, who string, removed map[string]guard) error {
	s, err := look(ctx, l, slices.Collect(maps.Keys(removed)))
	if errors.Is(err, ErrNoAuthorizer) {
		return nil
	} else if err != nil {
		return err
	}
	back := maps.Clone(removed)
	maps.DeleteFunc(back, func(topic string, g guard) bool {
		stops := (g.Setting && s.set[topic]) || slices.ContainsFunc(g.ACLs, func(b acl.Binding) bool { return b.Deny && s.Others.Has(b) })
		return !stops
	})
	return rewrite(ctx, l, who, back, func(topic string, old guard) guard { return old.plus(back[topic]) })
}

func forget(ctx context.Context, l *ledger.Ledger, who string, parts map[string]guard) error {
	return rewrite(ctx, l, who, parts, func(topic string, old guard) guard { return old.minus(parts[topic]) })
}

// rewrite edits the records of the topics that a map has.
func rewrite(ctx context.Context, l *ledger.Ledger, who string, topics map[string]guard, edit func(topic string, old guard) guard) error {
	if len(topics) == 0 {
		return nil
	}
	err := l.Hold(ctx, ledger.Control, who, func(pen *ledger.Pen) error {
		recorded, err := guards.All(l)
		if err != nil {
			return err
		}
		var groups [][]ledger.Record
		for topic := range topics {
			old := recorded[topic]
			if old == nil {
				old = &guard{}
			}
			record := guards.Delete(topic)
			if g := edit(topic, *old); !g.empty() {
				record = guards.Put(topic, g)
			}
			groups = append(groups, []ledger.Record{record})
		}
		return pen.WriteGroups(ctx, groups...)
	})
	if errors.Is(err, ledger.ErrPenLost) {
		// That pen was ours for one edit, and a caller must not take its loss for that of its own.
		return fmt.Errorf("record the fence: %s", err.Error())
	}
	return err
}

// enforce adds the guards to the cluster, or removes them, and waits for every broker.
func enforce(ctx context.Context, c *kafka.Cluster, parts map[string]guard, add bool) error {
	var bindings []acl.Binding
	edits := map[string]settings.Edits{}
	for topic, g := range parts {
		if bindings = append(bindings, g.ACLs...); g.Setting && add {
			edits[topic] = settings.Edits{settings.Fenced: new("true")}
		} else if g.Setting {
			edits[topic] = settings.Edits{settings.Fenced: nil}
		}
	}
	if err := alter(ctx, c, edits); err != nil {
		return err
	}
	if add {
		if err := acl.Create(ctx, c, bindings...).Err(); err != nil {
			return err
		}
		return acl.Await(ctx, c, bindings, nil)
	}
	slices.Reverse(bindings)
	// ACLs that outlive their authorizer stop nobody.
	if err := acl.Delete(ctx, c, bindings...).Err(); errors.Is(err, kerr.SecurityDisabled) {
		return nil
	} else if err != nil {
		return err
	}
	return acl.Await(ctx, c, nil, bindings)
}

func alter(ctx context.Context, c *kafka.Cluster, edits map[string]settings.Edits) error {
	for topic, failed := range settings.Alter(ctx, c, edits) {
		if err := failed[settings.Fenced]; !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("change %s of %s in %s: %w", settings.Fenced, topic, c.Name, err)
		}
	}
	return settings.Await(ctx, c, edits)
}

// Cede makes ACLs of the fence the cluster's own, so that they stay when it is lifted.
func Cede(ctx context.Context, l *ledger.Ledger, who string, bindings ...acl.Binding) error {
	parts := map[string]guard{}
	for _, b := range bindings {
		parts[b.Name] = guard{ACLs: append(parts[b.Name].ACLs, b)}
	}
	return forget(ctx, l, who, parts)
}
