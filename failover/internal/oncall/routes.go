// Package oncall is the table of a controller's HTTP API, and the routes of it that only read.
//
// Every route names the role that may call it. Those that change something belong to the packages that a
// command calls directly, so both ways run the same code.
package oncall

import (
	"context"
	"net/http"

	"github.com/holdfast/holdfast/failover/internal/latest"
	"github.com/holdfast/holdfast/failover/internal/operate"
	"github.com/holdfast/holdfast/failover/internal/pair"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/rebalance"
	"github.com/holdfast/holdfast/failover/internal/recall"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vitals"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror"
)

// maxHistories is how many a controller reads at once. Each asks etcd.
const maxHistories = 16

// Routes are the named controller's, whose store must be running. p is nil unless the group is a pair.
func Routes(g *reach.Group, name string, memory *recall.Memory, p *pair.Client, answers *latest.Answers) serve.Routes {
	store := g.Store
	translation := translationRoute(func(r *http.Request, at mirror.Position) (any, error) { return serveTranslation(g, r, at) })
	if p != nil {
		translation = pairTranslationRoute(p.Connect)
	}
	all := store.Routes().With(serve.Routes{
		serve.ReadyPath: serve.Ready(store.Ready),

		"GET " + recall.Path:      serve.For(trust.Reader, serve.JSON(func(*http.Request) (any, error) { return memory.Readings(), nil })),
		"GET " + measure.SeenPath: serve.For(trust.Reader, serve.JSON(func(*http.Request) (any, error) { return store.Seen(), nil })),

		"GET /v1/status": serve.For(trust.Reader, serve.JSON(func(r *http.Request) (any, error) {
			if p != nil {
				return answers.PairStatus.Get(r.Context()), nil
			}
			return answers.Status.Get(r.Context()), nil
		})),
		translationPattern: serve.For(trust.Reader, translation),
		vitals.Pattern:     g.Topology.Vitals(name).Route(),

		"GET /v1/history": serve.For(trust.Reader, serve.AtMost(maxHistories, http.StatusTooManyRequests, serve.JSON(func(r *http.Request) (any, error) {
			entries, err := history(r.Context(), store, p)
			if err != nil {
				return nil, serve.Refuse(http.StatusServiceUnavailable, "%v", err)
			}
			return entries, nil
		}))),
	})
	if p != nil {
		return all // Its commands write to the clusters' ledgers themselves.
	}
	return all.With(operate.Routes(g)).With(rebalance.Routes(g)).With(mirror.Salvage{Topology: g.Topology, Store: store}.Routes())
}

func history(ctx context.Context, store *metadata.Store, p *pair.Client) (any, error) {
	if p != nil {
		entries, _, err := p.History(ctx) // One cluster's is enough.
		return entries, err
	}
	v, err := store.Confirmed(ctx)
	if err != nil {
		return nil, err
	}
	return append([]decide.Entry{}, v.History()...), nil
}
