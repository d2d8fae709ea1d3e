// Package reach is how a command or a controller gets at a cluster group: its topology, its etcd and its servers.
//
// No write trusts its own outcome, since one that timed out may still land: only a later view says that it
// is done. A view is current only once a quorum has confirmed it (invariant 13).
package reach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// WriteLimit is how long etcd has to take an operator's write.
const WriteLimit = 10 * time.Second

// ErrNotFounded is the answer of an etcd that holds no group.
var ErrNotFounded = errors.New("etcd is empty: no controller has founded the group yet, or etcd has lost its data")

// Group is a cluster group as one process reaches it.
type Group struct {
	Topology *regions.Topology
	Store    *metadata.Store
	// Running is set in a controller, whose store is kept current anyway.
	Running bool
}

// Open connects on first use. Its caller closes the store.
func Open(t *regions.Topology) (*Group, error) {
	store, err := metadata.Open(t, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	return &Group{Topology: t, Store: store}, nil
}

// Current reads the state of a founded group, with a quorum's confirmation.
func (g *Group) Current(ctx context.Context) (*metadata.View, error) {
	if err := g.Store.Refresh(ctx); errors.Is(err, metadata.ErrUnavailable) {
		return nil, fmt.Errorf("%w; see holdfast runbook etcd-quorum-loss", err)
	} else if err != nil {
		return nil, err
	}
	v := g.Store.View()
	if v.Term() == 0 {
		return nil, ErrNotFounded
	}
	return v, nil
}

// Watching keeps the view current while work runs, which a write needs.
func (g *Group) Watching(ctx context.Context, work func(context.Context) error) (err error) {
	if g.Running {
		return work(ctx)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watchErr := serve.Together(ctx, g.Store.Run, func(ctx context.Context) error {
		defer stop()
		err = work(ctx)
		return nil
	})
	return cmp.Or(watchErr, err)
}

// WriteUntil tries the write that next makes of each view, until it makes none. It needs the watch.
func (g *Group) WriteUntil(ctx context.Context, next func(*metadata.View) (*decide.Write, error)) error {
	ctx, cancel := context.WithTimeout(ctx, WriteLimit)
	defer cancel()
	for {
		v := g.Store.View()
		w, err := next(v)
		if w == nil {
			return err
		}
		err = g.Store.Apply(ctx, *w)
		if !metadata.Pause(ctx, v, metadata.RetryAfter) {
			return fmt.Errorf("etcd has not confirmed the request, which may still take effect; run the command again: %w", errors.Join(err, ctx.Err()))
		}
	}
}

// Invalid is a mistake in a request. Like a bad configuration, it is a [regions.ErrInvalid].
func Invalid(format string, args ...any) error { return invalid(fmt.Sprintf(format, args...)) }

type invalid string

func (e invalid) Error() string { return string(e) }
func (invalid) Unwrap() error   { return regions.ErrInvalid }

// KnownCluster refuses a name that is neither empty nor that of a region with brokers.
func (g *Group) KnownCluster(name string) error {
	var names []string
	for _, region := range g.Topology.Clusters() {
		names = append(names, region.Name)
	}
	if name == "" || slices.Contains(names, name) {
		return nil
	}
	return Invalid("no region named %.100q has brokers; choose %s", name, strings.Join(names, " or "))
}

// Answers reports whether a server runs, by its HTTP address.
func (g *Group) Answers(ctx context.Context, n regions.Node) bool {
	body, err := serve.Open(ctx, g.Topology.Identity(), n.HTTP, "/healthz", nil)
	if err == nil {
		body.Close()
	}
	return err == nil
}

// TermUnknown refuses a question that only a quorum of etcd can settle.
func TermUnknown(err error) error {
	return fmt.Errorf("the present term is not known: %w; see holdfast runbook etcd-quorum-loss", err)
}
