package metadata

import (
	"cmp"
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
)

// Seen sums up the view of a running store, and says how old it may be.
func (s *Store) Seen() measure.Seen {
	age := time.Since(*s.heard.Load()) // Before the view is taken, which can only be later.
	return measure.See(s.View().View, age)
}

// InTerm returns a view of a running store that has the term that a quorum has now.
func (s *Store) InTerm(ctx context.Context) (*View, error) {
	if s.Relayed() {
		return nil, ErrNotMember
	}
	v := s.View()
	seen, err := hedged(ctx, s.etcd, func(ctx context.Context, member *endpoint) (sighting, error) {
		seen, _, err := s.look(ctx, member, v.Era(), quorum)
		if err == nil && !seen.holds(v.Era(), v.ClusterID()) {
			err = errForeign
		}
		return seen, err
	})
	if err != nil {
		return nil, err
	}
	return s.Wait(ctx, func(v *View) bool { return v.Revision() >= seen.reignRevision })
}

// Stale asks every member for what it holds, which needs no quorum, until ctx ends. It returns the
// latest of their views and that member's endpoint, or nil. The store's own view stays as it is.
func (s *Store) Stale(ctx context.Context) (latest *View, endpoint string) {
	endpoints := s.topology.EtcdEndpoints()
	views := make([]*View, len(endpoints))
	var asking sync.WaitGroup
	for i, address := range endpoints {
		asking.Go(func() {
			if s.Relayed() {
				views[i] = s.relay.heldBy(ctx, address)
			} else if member := at(s.etcd.all(), address); member != nil {
				views[i] = s.heldBy(ctx, member)
			}
		})
	}
	asking.Wait()
	for i, v := range views {
		if v != nil && (latest == nil || cmp.Or(cmp.Compare(v.Term(), latest.Term()), cmp.Compare(v.Revision(), latest.Revision())) > 0) {
			latest, endpoint = v, endpoints[i]
		}
	}
	return latest, endpoint
}

func (s *Store) heldBy(ctx context.Context, member *endpoint) *View {
	seen, _, err := s.look(ctx, member.impatient(), decide.Era{}, alone)
	if err != nil {
		return nil
	}
	root := s.root(seen.era)
	held, err := member.Get(ctx, root, clientv3.WithPrefix(), clientv3.WithSerializable())
	if err != nil {
		return nil
	}
	records := make([]decide.Record, len(held.Kvs))
	for i, kv := range held.Kvs {
		if records[i], err = record(root, kv, false); err != nil {
			return nil
		}
	}
	return newView(emptySnapshot(seen.era).with(stream.Revision(held.Header.Revision), records))
}
