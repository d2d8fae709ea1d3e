package oncall

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	foreign "github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func TestAPairsOffsetsAreTranslatedOverHTTP(t *testing.T) {
	t.Parallel()
	east, west, orders := testkafka.Start(t, "east"), testkafka.Start(t, "west"), foreign.Partition{Topic: "orders"}
	pair, err := ledger.Connect(t.Context(), east.Endpoint, west.Endpoint)
	if err != nil {
		t.Fatal(err)
	}
	defer pair.Close()
	route := pairTranslationRoute(func(context.Context) (ledger.Pair, error) { return pair, nil })
	answers := func(query string, status int, text string) {
		t.Helper()
		testkafka.Await(t, func() error {
			w := httptest.NewRecorder()
			if route.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?topic=orders&"+query, nil)); w.Code != status || !strings.Contains(w.Body.String(), text) {
				return fmt.Errorf("%s gives %d %s, not %d with %s", query, w.Code, w.Body, status, text)
			}
			return nil
		})
	}
	answers("partition=0&offset=7", http.StatusServiceUnavailable, "no ledger")

	east.Create(orders.Topic, 1)
	east.Produce(testkafka.Numbered(orders, 0, 10)...)
	testkafka.Go(t, func(ctx context.Context, logger *slog.Logger) error {
		return copying.Run(ctx, copying.Config{Source: east.Endpoint, Target: west.Endpoint, Name: "worker", Logger: logger, FromOrigin: true})
	})
	answers("partition=0&offset=7", http.StatusOK, `"to_region":"west","to_topic":"orders","translated":7,"match":"exact"`)
	answers("partition=0&offset=7&region=west", http.StatusOK, `"to_region":"east"`)
	answers("partition=0&offset=7&region=north", http.StatusNotFound, "neither east nor west")
	answers("partition=1&offset=7", http.StatusNotFound, "nothing is mirrored")
	answers("partition=0&offset=11", http.StatusBadRequest, "ends at 10")
}
