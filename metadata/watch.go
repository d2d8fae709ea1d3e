package metadata

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/connectivity"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/follow"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// A watch is silent both when nothing changes and when its member is gone, so it is asked for
	// a sign of life every askEvery, and etcd counts as away after silentLimit.
	askEvery    = 2 * time.Second
	silentLimit = 6 * time.Second

	rewatchAfter = 200 * time.Millisecond
	// foreignPause spares members from before a recovery, which every server would ask twice in each rewatchAfter.
	foreignPause = time.Second
	// keysPerPage keeps each read of a large group well within a call's deadline.
	keysPerPage = 500
)

// Run keeps the view current until ctx ends, through any outage of etcd. It fails only if etcd
// holds a record that this release cannot read or, under [Follow], a later era.
func (s *Store) Run(ctx context.Context) error {
	if s.Relayed() {
		return s.runRelayed(ctx)
	}
	for warned := false; ; warned = true {
		err := s.Refresh(ctx)
		if err == nil {
			break
		}
		if ctx.Err() != nil {
			return nil
		}
		if fatal(err) {
			return err
		}
		if !warned {
			s.logger.Warn("waiting for etcd", "error", err, "see", "holdfast runbook etcd-quorum-loss")
		}
	}

	// A member without a leader ends such a watch, where a plain one would just fall silent.
	ctx, stop := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer stop()
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() { s.askForSigns(ctx) })
	// Every member is watched and the first to tell of a revision wins, so a frozen one delays nothing.
	var failure atomic.Pointer[error]
	follow.Each(ctx, s.topology, s.etcd.all, func(ctx context.Context, member *endpoint) {
		if err := s.keepWatching(ctx, member); err != nil {
			failure.CompareAndSwap(nil, &err)
			stop()
		}
	})
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}

// keepWatching returns when ctx ends, or with a fatal error.
func (s *Store) keepWatching(ctx context.Context, member *endpoint) error {
	for warned := false; ctx.Err() == nil; {
		err := s.watch(ctx, member)
		if fatal(err) {
			return err
		}
		pause := rewatchAfter
		if errors.Is(err, errForeign) {
			if !warned {
				s.logger.Warn("ignoring a member of etcd", "member", member.address, "reason", err)
			}
			pause, warned = foreignPause, true
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return nil
}

func fatal(err error) bool { return errors.Is(err, errUnreadable) || errors.As(err, new(recovered)) }

// Reachable reports whether a member that has a leader has spoken lately.
func (s *Store) Reachable() bool { return time.Since(*s.heard.Load()) < silentLimit }

// Refresh reads everything, with a quorum's confirmation, and moves the view up to it.
func (s *Store) Refresh(ctx context.Context) error {
	if s.View().Revision() == 0 && !s.Relayed() {
		if err := s.meet(s.latestEra(ctx)); fatal(err) {
			return err
		}
	}
	for {
		if err := s.read(ctx, s.View()); !errors.Is(err, errMovedOn) {
			return err
		}
	}
}

// read is Refresh, within v's era.
func (s *Store) read(ctx context.Context, v *View) error {
	if s.Relayed() {
		return s.refreshRelayed(ctx)
	}
	type page struct {
		sighting
		*clientv3.GetResponse
	}
	era, cluster, root := v.Era(), v.ClusterID(), s.root(v.Era())
	var records []decide.Record
	var revision stream.Revision // The first page fixes it for the others.
	for from, more := root, true; more; {
		// A hedged call may outlive this turn of the loop.
		want, get := cluster, clientv3.OpGet(from,
			clientv3.WithRange(clientv3.GetPrefixRangeEnd(root)), clientv3.WithLimit(keysPerPage), clientv3.WithRev(int64(revision)))
		p, err := hedged(ctx, s.etcd, func(ctx context.Context, member *endpoint) (page, error) {
			seen, got, err := s.look(ctx, member, era, quorum, get)
			if err == nil && seen.era.Term <= era.Term && !seen.holds(era, want) {
				err = errForeign
			}
			return page{seen, got}, err
		})
		if err == nil {
			err = s.meet(p.era)
		}
		if err == nil && p.era != era {
			err = errMovedOn
		}
		if err != nil {
			return err
		}
		for _, kv := range p.Kvs {
			r, err := record(root, kv, false)
			if err != nil {
				return err
			}
			records, from = append(records, r), string(kv.Key)+"\x00"
		}
		revision, cluster, more = cmp.Or(revision, p.revision), p.reign.ClusterID, p.More
	}
	return s.advance(emptySnapshot(era).with(revision, records))
}

// advance takes what a quorum has confirmed, unless the view is there already.
func (s *Store) advance(next *snapshot) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.View().Era() != next.era {
		return errMovedOn
	}
	s.heard.Store(new(time.Now()))
	if next.revision > s.View().Revision() {
		s.publishLocked(next)
	}
	return nil
}

// until ranges over a watch until it or ctx ends. etcd's client does not close the channel of a cancelled
// watch while its stream waits to be sent again to a member that has gone, which may be for ever.
func until(ctx context.Context, watch clientv3.WatchChan) iter.Seq[clientv3.WatchResponse] {
	return func(yield func(clientv3.WatchResponse) bool) {
		for {
			select {
			case response, open := <-watch:
				if !open || !yield(response) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

// watch follows one member for as long as it is known to hold this group's present era.
func (s *Store) watch(ctx context.Context, member *endpoint) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	v := s.View()
	looking, stop := context.WithTimeout(ctx, callTimeout)
	seen, _, err := s.look(looking, member, v.Era(), alone)
	if err == nil && !seen.holds(v.Era(), v.ClusterID()) && seen.era.Term <= v.Era().Term {
		seen, _, err = s.look(looking, member, v.Era(), quorum) // It may only be behind.
	}
	stop()
	if err == nil {
		err = s.meet(seen.era)
	}
	switch {
	case err != nil:
		return err
	case !seen.holds(v.Era(), v.ClusterID()):
		return errForeign
	case v.Revision() == 0:
		return s.Refresh(ctx)
	}
	// etcd's client would resume the watch on whichever etcd next has this address.
	go func() {
		member.ActiveConnection().WaitForStateChange(ctx, connectivity.Ready)
		cancel()
	}()
	// A watch starts at a revision that has been seen, not after it: etcd gives no sign of life for
	// one whose first revision is still to come.
	eras := member.Watch(ctx, s.eraKey(), clientv3.WithRev(int64(seen.revision)))
	go func() {
		defer cancel()
		for response := range until(ctx, eras) {
			if n := len(response.Events); n > 0 && stream.Revision(response.Events[n-1].Kv.ModRevision) > seen.revision {
				return
			}
		}
	}()
	for response := range until(ctx, member.Watch(ctx, s.root(v.Era()), clientv3.WithPrefix(), clientv3.WithRev(int64(v.Revision())))) {
		if response.CompactRevision != 0 {
			return s.Refresh(ctx)
		}
		if err := response.Err(); err != nil {
			return err
		}
		if err := s.apply(member, v.Era(), response.Events); err != nil {
			return err
		}
	}
	return nil
}

// apply takes events that begin no later than the view, and never split a revision.
func (s *Store) apply(from *endpoint, era decide.Era, events []*clientv3.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	present, root := s.View().records, s.root(era)
	if present.era != era {
		return errMovedOn
	}
	s.heard.Store(new(time.Now()))
	var records []decide.Record
	for _, event := range events {
		if stream.Revision(event.Kv.ModRevision) <= present.revision {
			continue
		}
		r, err := record(root, event.Kv, event.Type == clientv3.EventTypeDelete)
		if err != nil {
			return err
		}
		if r.Key == decide.ReignKey && r.Value == nil {
			return errForeign // Someone has emptied etcd. Brokers must not take that for deleted topics.
		}
		records = append(records, r)
	}
	if len(records) > 0 {
		s.etcd.quickest.Store(from)
		s.publishLocked(present.with(records[len(records)-1].Revision, records))
	}
	return nil
}

func record(root string, kv *mvccpb.KeyValue, deleted bool) (r decide.Record, err error) {
	r.Key = decide.Key(strings.TrimPrefix(string(kv.Key), root))
	r.Revision = stream.Revision(kv.ModRevision)
	if !deleted {
		r.Value, err = decode(r.Key, kv.Value)
	}
	return r, err
}

func (s *Store) publishLocked(next *snapshot) { close(s.view.Swap(newView(next)).superseded) }

// askForSigns asks one member while it answers, and all of them once it does not.
func (s *Store) askForSigns(ctx context.Context) {
	for turn := 0; ; {
		select {
		// On the second, so that it shares a wake-up with the links' heartbeats.
		case <-time.After(time.Until(time.Now().Truncate(askEvery).Add(askEvery))):
		case <-ctx.Done():
			return
		}
		all := s.etcd.all()
		members := []*endpoint{all[turn%len(all)]}
		if time.Since(*s.heard.Load()) > askEvery*3/2 {
			members, turn = all, (turn+1)%len(all)
		}
		for _, member := range members {
			go func() {
				ctx, cancel := context.WithTimeout(ctx, askEvery)
				defer cancel()
				_ = member.RequestProgress(ctx) // A failure shows as silence.
			}()
		}
	}
}
