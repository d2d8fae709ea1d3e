package failover

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/holdfast/holdfast/failover/internal/recall"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/pair/translate"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vitals"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

// How many of each a controller makes at once. Each asks etcd or a broker.
const (
	maxTranslations = 64
	maxHistories    = 16
)

// routes are a controller's. ctx lasts as long as the controller. pair is nil unless
// the group is one.
func routes(ctx context.Context, t *regions.Topology, name string, store *metadata.Store, memory *recall.Memory, pair *Pair, latest *latest) serve.Routes {
	client := &Client{topology: t, store: store, running: true}
	translation := translationRoute(client.serveTranslation)
	if pair != nil {
		translation = pairTranslationRoute(pair.connect)
	}
	all := store.Routes().With(serve.Routes{
		serve.ReadyPath: serve.Ready(store.Ready),

		"GET " + recall.Path:      serve.For(trust.Reader, serve.JSON(func(*http.Request) (any, error) { return memory.Readings(), nil })),
		"GET " + measure.SeenPath: serve.For(trust.Reader, serve.JSON(func(*http.Request) (any, error) { return store.Seen(), nil })),

		"GET /v1/status": serve.For(trust.Reader, serve.JSON(func(r *http.Request) (any, error) {
			if pair != nil {
				return latest.pairStatus.get(r.Context()), nil
			}
			return latest.status.get(r.Context()), nil
		})),
		translationPattern: serve.For(trust.Reader, translation),
		vitals.Pattern:     t.Vitals(name).Route(),

		"GET /v1/history": serve.For(trust.Reader, serve.AtMost(maxHistories, http.StatusTooManyRequests, serve.JSON(func(r *http.Request) (any, error) {
			entries, err := history(r.Context(), store, pair)
			if err != nil {
				return nil, serve.Refuse(http.StatusServiceUnavailable, "%v", err)
			}
			return entries, nil
		}))),
	})
	if pair != nil {
		return all // Its commands write to the clusters' ledgers themselves.
	}
	return all.With(client.onCallRoutes())
}

func history(ctx context.Context, store *metadata.Store, pair *Pair) (any, error) {
	if pair != nil {
		entries, _, err := pair.History(ctx) // One cluster's is enough.
		return entries, err
	}
	v, err := store.Confirmed(ctx)
	if err != nil {
		return nil, err
	}
	return append([]Entry{}, v.History()...), nil
}

const translationPattern = "GET /v1/offsets/translate"

func translationRoute(translate func(*http.Request, mirror.Position) (any, error)) http.Handler {
	translating := make(chan struct{}, maxTranslations)
	return serve.JSON(func(r *http.Request) (any, error) {
		select {
		case translating <- struct{}{}:
			defer func() { <-translating }()
		default:
			return nil, serve.Refuse(http.StatusTooManyRequests, "%d translations are under way; ask for fewer at once", maxTranslations)
		}
		query := r.URL.Query()
		partition, badPartition := strconv.ParseInt(query.Get("partition"), 10, 32)
		offset, badOffset := strconv.ParseInt(query.Get("offset"), 10, 64)
		if query.Get("topic") == "" || badPartition != nil || badOffset != nil {
			return nil, serve.Refuse(http.StatusBadRequest, "ask with ?topic=NAME&partition=NUMBER&offset=NUMBER")
		}
		translation, err := translate(r, mirror.Position{Topic: query.Get("topic"), Partition: int32(partition), Offset: offset})
		status := http.StatusServiceUnavailable
		switch {
		case err == nil:
			return translation, nil
		case errors.Is(err, mirror.ErrNoPartition), errors.Is(err, errNoRegion):
			status = http.StatusNotFound
		case errors.Is(err, mirror.ErrOutsideLog):
			status = http.StatusBadRequest
		}
		return nil, serve.Refuse(status, "%v", err)
	})
}

func (c *Client) serveTranslation(r *http.Request, p mirror.Position) (any, error) {
	ctx, cancel := context.WithTimeout(r.Context(), askLimit)
	defer cancel()
	v, err := c.store.InTerm(ctx)
	if err != nil {
		return nil, termUnknown(err)
	}
	return mirror.Translate(r.Context(), c.topology, v, p)
}

var errNoRegion = errors.New("no such region")

// pairTranslationRoute takes the position's cluster from the parameter region, or else the pair's Source.
func pairTranslationRoute(connect func(context.Context) (ledger.Pair, error)) http.Handler {
	return translationRoute(func(r *http.Request, p mirror.Position) (any, error) {
		pair, err := connect(r.Context())
		if err != nil {
			return nil, err
		}
		switch region := r.URL.Query().Get("region"); region {
		case "", pair.Source.Name:
		case pair.Target.Name:
			pair = pair.Reversed()
		default:
			return nil, fmt.Errorf("%w: %.255q is neither %s nor %s", errNoRegion, region, pair.Source.Name, pair.Target.Name)
		}
		return translate.Pair(r.Context(), pair, p)
	})
}
