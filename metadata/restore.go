package metadata

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

const (
	// recordsPerWrite stays under etcd's limit of 128 operations.
	recordsPerWrite = 60
	// putBackLimit is how long etcd has for each write, and copiesLimit how long brokers have to answer.
	putBackLimit = 30 * time.Second
	copiesLimit  = 5 * time.Second
)

// mostRecords leaves out topics, whose creation has its own limit.
var mostRecords = map[decide.Key]int{decide.UsersPrefix: maxUsers, decide.ACLsPrefix: maxACLs, decide.QuotasPrefix: decide.MaxQuotas}

// Outlived returns the newest of the brokers' copies of the metadata if etcd has lost the group, or holds
// an older state of it. Only a recovery mends that. It returns nil if the view, which it refreshes, is current.
func (s *Store) Outlived(ctx context.Context) (*decide.Backup, error) {
	// The brokers come first, so that an etcd that is well is never behind their copies.
	asking, cancel := context.WithTimeout(ctx, copiesLimit)
	defer cancel()
	answers := AskHoldings(asking, s.topology)
	if err := s.Refresh(ctx); err != nil {
		return nil, err
	}
	v := s.View()
	var newest *decide.Backup
	for _, h := range answers {
		b := h.Backup
		if b == nil || (b.Reign.ClusterID == v.ClusterID() && b.Reign.Term <= v.Term() && (b.Lineage.Last() != v.Era() || b.Revision <= v.Revision())) {
			continue
		}
		if newest == nil || b.Reign.Term > newest.Reign.Term {
			newest = b
		}
	}
	if newest == nil && v.Term() == 0 {
		return nil, errors.New("etcd holds no group, and no broker that answers has one; start the brokers and a controller, and run this again")
	}
	return newest, nil
}

// Restoral is how a snapshot compares with a group that is current, and what is to come back.
type Restoral struct {
	// SameGroup is unset if the group has been founded anew. If it is set, someone removed what it lacks.
	SameGroup bool
	Kinds     []RestoralKind
}

// RestoralKind is of topics, users, acls or quotas.
type RestoralKind struct {
	Name string
	// Back and Left are what the group lacks: what is chosen, and the rest. Changed stay as the group has them.
	Back, Left, Changed []decide.Record
	Same                int
}

// PlanRestore changes nothing. Each choice is a kind or a key. With none, topics and quotas come back
// into a group that is new, and nothing else: users and ACLs may have been revoked.
func (s *Store) PlanRestore(from *Snapshot, chosen []string) (Restoral, error) {
	v := s.View()
	plan := Restoral{SameGroup: from.ClusterID() == v.ClusterID()}
	if len(chosen) == 0 && !plan.SameGroup {
		chosen = []string{"topics", "quotas"}
	}
	for _, prefix := range decide.Restorable {
		kind := RestoralKind{Name: kindOf(prefix)}
		var lacking []decide.Record
		lacking, kind.Changed, kind.Same = decide.Compare(v.View, from.View.View, prefix)
		all := slices.ContainsFunc(chosen, func(choice string) bool { return strings.EqualFold(choice, kind.Name) })
		for _, r := range decide.DenialsFirst(lacking) {
			old, isTopic := r.Value.(*decide.Topic)
			switch {
			case isTopic && (stream.IsInternal(old.Name) || strings.HasPrefix(old.Name, scope.OwnPrefix)): // Servers make these.
				continue
			case !all && !slices.Contains(chosen, string(r.Key)):
				kind.Left = append(kind.Left, r)
				continue
			case isTopic:
				// Its id must be new: a broker that was away may still have the old logs.
				t, err := NewTopic(s.topology, TopicSpec{
					Name: old.Name, Partitions: old.Partitions(), ReplicationFactor: old.ReplicationFactor(), MinInSync: old.MinInSync, Configs: old.Configs,
					Placement: Placement{View: s.View()},
				})
				if err != nil {
					return plan, fmt.Errorf("topic %q cannot be made in this group: %w; create it by hand, and run this again", old.Name, err)
				}
				r.Value = &t
			}
			kind.Back = append(kind.Back, r)
		}
		total := len(kind.Back)
		for range v.Under(prefix) {
			total++
		}
		if limit := mostRecords[prefix]; limit > 0 && total > limit && len(kind.Back) > 0 {
			return plan, fmt.Errorf("the group would have %d %s, and holds at most %d; remove some, or choose single keys", total, kind.Name, limit)
		}
		plan.Kinds = append(plan.Kinds, kind)
	}
	return plan, nil
}

func kindOf(prefix decide.Key) string { return strings.TrimSuffix(string(prefix), "/") }

// CheckChoice refuses what is neither a kind nor the key of one of the snapshot's records that may come back.
func (s *Snapshot) CheckChoice(choice string) error {
	key := decide.Key(choice)
	if !slices.ContainsFunc(decide.Restorable, func(prefix decide.Key) bool {
		return strings.EqualFold(choice, kindOf(prefix)) || (key.Under(prefix) && s.Get(key).Value != nil)
	}) {
		return fmt.Errorf("%w: the snapshot has no %q that can come back; choose topics, users, acls, quotas, or a key that --dry-run lists", regions.ErrInvalid, choice)
	}
	return nil
}

// Restore carries out a plan. It overwrites nothing, so one that is cut short can be planned and run
// again. The history is told first, so that nothing returns unrecorded. The store must be running.
func (s *Store) Restore(ctx context.Context, plan Restoral, e decide.Entry) error {
	step := func(write func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, putBackLimit)
		defer cancel()
		return write(ctx)
	}
	e.Action, e.At = decide.ActionRestore, time.Now()
	if err := step(func(ctx context.Context) error { return s.Record(ctx, e) }); err != nil {
		return err
	}
	for _, kind := range plan.Kinds {
		for rest := kind.Back; len(rest) > 0; {
			n, err := oneWrite(rest)
			if err == nil {
				err = step(func(ctx context.Context) error { return s.putBack(ctx, rest[:n]) })
			}
			if err != nil {
				return fmt.Errorf("bring back %q: %w", rest[0].Key, err)
			}
			rest = rest[n:]
		}
	}
	return nil
}

// oneWrite counts the first records that go together.
func oneWrite(records []decide.Record) (int, error) {
	if records[0].Key.Under(decide.TopicsPrefix) {
		return 1, nil
	}
	writes := make([]decide.Write, min(len(records), recordsPerWrite))
	for i := range writes {
		writes[i].Changes = []decide.Change{{Key: records[i].Key, Value: records[i].Value}}
	}
	return fitting(writes)
}

func (s *Store) putBack(ctx context.Context, records []decide.Record) error {
	if t, ok := records[0].Value.(*decide.Topic); ok {
		if err := s.CreateTopic(ctx, *t); !errors.Is(err, ErrTopicExists) {
			return err
		}
		return nil
	}
	return s.update(ctx, func(v *View) (decide.Write, error) {
		if w := decide.PutBack(v.View, records); len(w.Changes) > 0 {
			return w, nil
		}
		return decide.Write{}, errDone
	})
}
