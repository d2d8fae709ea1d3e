package oncall

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/translate"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/mirror"
)

// maxTranslations is how many a controller makes at once. Each asks a broker.
const maxTranslations = 64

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

func serveTranslation(g *reach.Group, r *http.Request, p mirror.Position) (any, error) {
	ctx, cancel := context.WithTimeout(r.Context(), status.AskLimit)
	defer cancel()
	v, err := g.Store.InTerm(ctx)
	if err != nil {
		return nil, reach.TermUnknown(err)
	}
	return mirror.Translate(r.Context(), g.Topology, v, p)
}

var errNoRegion = errors.New("no such region")

// pairTranslationRoute takes the position's cluster from the parameter region, or else the pair's Source.
func pairTranslationRoute(connect func(context.Context) (ledger.Pair, error)) http.Handler {
	return translationRoute(func(r *http.Request, p mirror.Position) (any, error) {
		ledgers, err := connect(r.Context())
		if err != nil {
			return nil, err
		}
		switch region := r.URL.Query().Get("region"); region {
		case "", ledgers.Source.Name:
		case ledgers.Target.Name:
			ledgers = ledgers.Reversed()
		default:
			return nil, fmt.Errorf("%w: %.255q is neither %s nor %s", errNoRegion, region, ledgers.Source.Name, ledgers.Target.Name)
		}
		return translate.Pair(r.Context(), ledgers, p)
	})
}
