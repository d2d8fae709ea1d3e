// Package metadata is the state that a cluster group shares: its schema in etcd, conditional
// writes, and a watched view. It serves Holdfast's own roles.
//
// A view is always all of etcd's keys at one revision, and within an era views only move forward.
// Every write is conditional, so it is safe to repeat and harmless when late. No lease is used:
// etcd can revoke one under a healthy holder, so the controllers' probes decide who is alive.
package metadata

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

var (
	errUnreadable = errors.New("etcd holds a record that this release cannot read")
	errUnknownKey = errors.New("the key is of an unknown kind; run the release that wrote it")
)

// Store is one process's access to the shared state. It is safe for concurrent use.
type Store struct {
	group    string
	topology *regions.Topology
	// pinned is set if the store may not move on to a later era.
	pinned bool
	// Only a member has etcd. Any other process has relay.
	etcd   *endpoints
	relay  *relay
	logger *slog.Logger

	view atomic.Pointer[View]
	// mu is held while the next view is made from the present one.
	mu sync.Mutex
	// heard is when a member that had a leader last spoke on a watch.
	heard atomic.Pointer[time.Time]
}

// Open prepares a store, without waiting for etcd. Its view is empty until Run or Refresh fills it,
// and is emptied again by a recovery of etcd. So it is for commands: servers use [Follow].
// For a certificate that is no member's, the store is [Store.Relayed].
func Open(t *regions.Topology, logger *slog.Logger) (*Store, error) {
	self, err := t.Identity().Self()
	if err == nil {
		err = self.Lacks(trust.Reader)
	}
	switch {
	case err != nil:
		return nil, err
	case self.Role == trust.Member:
		return open(t, logger, decide.Era{}, false)
	}
	return (&Store{group: t.Group, topology: t, relay: newRelay(t, self), logger: logger}).empty(decide.Era{}), nil
}

func open(t *regions.Topology, logger *slog.Logger, era decide.Era, pinned bool) (*Store, error) {
	etcd, err := dialEndpoints(t, logger)
	if err != nil {
		return nil, err
	}
	return (&Store{group: t.Group, topology: t, pinned: pinned, etcd: etcd, logger: logger}).empty(era), nil
}

func (s *Store) empty(era decide.Era) *Store {
	s.view.Store(newView(emptySnapshot(era)))
	s.heard.Store(new(time.Time))
	return s
}

// Close ends the store's connections.
func (s *Store) Close() {
	if s.Relayed() {
		s.relay.caller.Close()
	} else {
		s.etcd.close()
	}
}

// View is the latest that the store has seen.
func (s *Store) View() *View { return s.view.Load() }

// Wait returns the first view, from the present one on, that satisfies the condition.
func (s *Store) Wait(ctx context.Context, condition func(*View) bool) (*View, error) {
	for {
		v := s.View()
		if condition(v) {
			return v, nil
		}
		select {
		case <-v.Superseded():
		case <-ctx.Done():
			return v, ctx.Err()
		}
	}
}

// Founded waits until a controller has founded the group.
func (s *Store) Founded(ctx context.Context) (*View, error) {
	return s.Wait(ctx, func(v *View) bool { return v.Term() > 0 })
}

// Pause waits for a view later than v, for at most limit. It reports whether ctx is still live.
func Pause(ctx context.Context, v *View, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-v.Superseded():
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
