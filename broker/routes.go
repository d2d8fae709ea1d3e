package broker

import (
	"context"
	"net/http"

	"github.com/holdfast/holdfast/broker/internal/api"
	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/broker/internal/tier"
	"github.com/holdfast/holdfast/broker/internal/transaction"
	"github.com/holdfast/holdfast/internal/checksum"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/tails"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/internal/vitals"
)

// session is what the routes and the shutdown of a registered broker work on.
type session struct {
	self         decide.Member
	server       *api.Server
	replicas     *replica.Manager
	logs         *log.Store
	tier         *tier.Tier // nil without an object store
	transactions *transaction.Coordinator
}

// routes are for Holdfast's own commands, controllers and brokers.
func (b *broker) routes() serve.Routes {
	return b.metadata.Routes().With(serve.Routes{
		serve.ReadyPath:   serve.Ready((&readiness{broker: b}).check),
		serve.MetricsPath: b.metricsRoute(),

		"GET " + measure.TrafficPath: serve.For(trust.Reader, serve.JSON(func(*http.Request) (any, error) { return b.metrics.Traffic(), nil })),

		// The sum of one record would confirm a guess at it, so sums are for those who may read records.
		"POST " + checksum.Path: serve.For(trust.Operator, b.checksumRoute()),
		"GET " + measure.Path:   serve.For(trust.Reader, b.inSession(func(s *session, _ *http.Request) (any, error) { return s.replicas.Measure(), nil })),

		"GET " + measure.HoldingsPath: serve.For(trust.Member, serve.JSON(b.holdings)),
		vitals.Pattern:                b.Topology.Vitals(b.Name).Route(),

		"GET " + tails.ListPath:     serve.For(trust.Reader, b.inSession(listTails)),
		"POST " + tails.BatchesPath: serve.For(trust.Operator, serve.AtMost(maxTailReads, http.StatusServiceUnavailable, http.HandlerFunc(b.sendTail))),
		"POST " + tails.ReadersPath: serve.For(trust.Member, serve.AtMost(maxCensuses, http.StatusServiceUnavailable, b.inSession(b.countReaders))),

		"GET " + measure.BriefPath: serve.For(trust.Reader, b.inSession(measureBriefly)),
		"GET " + measure.OnePath:   serve.For(trust.Reader, b.inSession(measureOne)),
		"GET " + measure.SeenPath:  serve.For(trust.Reader, serve.JSON(func(*http.Request) (any, error) { return b.metadata.Seen(), nil })),

		"POST " + transaction.MarkPath:    serve.For(trust.Member, b.inSession(coordinating((*transaction.Coordinator).Mark))),
		"POST " + transaction.ConfirmPath: serve.For(trust.Member, b.inSession(coordinating((*transaction.Coordinator).Confirm))),
		"POST " + transaction.AbandonPath: serve.For(trust.Member, b.inSession(coordinating((*transaction.Coordinator).Abandon))),
	})
}

// coordinating answers another broker's call about transactions.
func coordinating[Q, A any](answer func(*transaction.Coordinator, context.Context, Q) (A, error)) func(*session, *http.Request) (any, error) {
	return func(s *session, r *http.Request) (any, error) {
		var q Q
		if err := serve.Decode(r, &q); err != nil {
			return nil, err
		}
		a, err := answer(s.transactions, r.Context(), q)
		if err != nil {
			return nil, serve.Refuse(http.StatusConflict, "%v", err)
		}
		return a, nil
	}
}

// inSession makes a JSON route that needs the broker to be serving.
func (b *broker) inSession(answer func(*session, *http.Request) (any, error)) http.Handler {
	return serve.JSON(func(r *http.Request) (any, error) {
		s := b.serving.Load()
		if s == nil {
			return nil, serve.Refuse(http.StatusServiceUnavailable, "%s has not registered with etcd yet", b.Name)
		}
		return answer(s, r)
	})
}
