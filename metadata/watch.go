package metadata

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// A watch is silent both when nothing changes and when its member is gone, so it is asked for
	// a sign of life every askEvery, and etcd counts as away after silentLimit.
	askEvery    = 2 * time.Second
	silentLimit = 6 * time.Second

	rewatchAfter = 200 * time.Millisecond
	// keysPerPage keeps each read of a large group well within a call's deadline.
	keysPerPage = 500
)

// Run keeps the view current until ctx ends, through any outage of etcd. It fails only if etcd
// holds a record that this release cannot read.
func (s *Store) Run(ctx context.Context) error {
	for warned := false; ; warned = true {
		err := s.Refresh(ctx)
		if err == nil {
			break
		}
		if ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, errUnreadable) {
			return err
		}
		if !warned {
			s.logger.Warn("waiting for etcd", "error", err)
		}
	}

	// A member without a leader ends such a watch, where a plain one would just fall silent.
	group, ctx := errgroup.WithContext(clientv3.WithRequireLeader(ctx))
	// Every member is watched and the first to tell of a revision wins, so a frozen one delays nothing.
	for _, member := range s.etcd.all {
		group.Go(func() error {
			for ctx.Err() == nil {
				if err := s.watch(ctx, member); errors.Is(err, errUnreadable) {
					return err
				}
				select {
				case <-time.After(rewatchAfter):
				case <-ctx.Done():
				}
			}
			return nil
		})
	}
	group.Go(func() error { s.askForSigns(ctx); return nil })
	return group.Wait()
}

// Reachable reports whether a member that has a leader has spoken lately.
func (s *Store) Reachable() bool { return time.Since(*s.heard.Load()) < silentLimit }

// Refresh reads everything, with a quorum's confirmation, and moves the view up to it.
func (s *Store) Refresh(ctx context.Context) error {
	var records []decide.Record
	var revision stream.Revision // The first page fixes it for the others.
	for from, more := s.root, true; more; {
		options := []clientv3.OpOption{
			clientv3.WithRange(clientv3.GetPrefixRangeEnd(s.root)), clientv3.WithLimit(keysPerPage), clientv3.WithRev(int64(revision)),
		}
		first := from // A hedged call may outlive this turn of the loop.
		page, err := hedged(ctx, s.etcd, func(ctx context.Context, member *endpoint) (*clientv3.GetResponse, error) {
			return member.Get(ctx, first, options...)
		})
		if err != nil {
			return err
		}
		for _, kv := range page.Kvs {
			r, err := s.record(kv, false)
			if err != nil {
				return err
			}
			records, from = append(records, r), string(kv.Key)+"\x00"
		}
		revision, more = cmp.Or(revision, stream.Revision(page.Header.Revision)), page.More
	}
	s.heard.Store(new(time.Now()))
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision > s.View().Revision() {
		s.publishLocked(emptySnapshot().with(revision, records))
	}
	return nil
}

func (s *Store) watch(ctx context.Context, member *endpoint) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// It starts at the view's revision, not after it: etcd gives no sign of life for a watch whose
	// first revision is still to come.
	from := clientv3.WithRev(int64(s.View().Revision()))
	for response := range member.Watch(ctx, s.root, clientv3.WithPrefix(), from) {
		if response.CompactRevision != 0 {
			return s.Refresh(ctx)
		}
		if err := response.Err(); err != nil {
			return err
		}
		s.heard.Store(new(time.Now()))
		if err := s.apply(member, response.Events); err != nil {
			return err
		}
	}
	return nil
}

// apply takes events that begin no later than the view, and never split a revision.
func (s *Store) apply(from *endpoint, events []*clientv3.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	present := s.View().records
	var records []decide.Record
	for _, event := range events {
		if stream.Revision(event.Kv.ModRevision) <= present.revision {
			continue
		}
		r, err := s.record(event.Kv, event.Type == clientv3.EventTypeDelete)
		if err != nil {
			return err
		}
		records = append(records, r)
	}
	if len(records) > 0 {
		s.etcd.quickest.Store(from)
		s.publishLocked(present.with(records[len(records)-1].Revision, records))
	}
	return nil
}

func (s *Store) record(kv *mvccpb.KeyValue, deleted bool) (r decide.Record, err error) {
	r.Key = decide.Key(strings.TrimPrefix(string(kv.Key), s.root))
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
		members := s.etcd.all[turn : turn+1]
		if time.Since(*s.heard.Load()) > askEvery*3/2 {
			members, turn = s.etcd.all, (turn+1)%len(s.etcd.all)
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
