package metadata_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

func TestAServerThatIsBehindCallsNoOperationEnded(t *testing.T) {
	f := newFixture(t)
	current, _ := f.open()
	behind, err := metadata.Open(f.group.Topology, slog.New(slog.DiscardHandler))
	f.check(err)
	defer behind.Close()
	f.check(behind.Refresh(f.ctx))
	f.check(current.Apply(f.ctx, decide.Submit(current.View().View, decide.Operation{Action: decide.ActionSwitchover}, 7, time.Now())))

	ln, err := serve.Listen("a server", ":0")
	f.check(err)
	// Its watch never runs, so no wait would bring the right answer.
	ctx, stop := context.WithTimeout(f.ctx, time.Second)
	defer stop()
	var answer struct{ Ended bool }
	f.check(serve.Together(ctx,
		func(ctx context.Context) error { return serve.HTTP(ctx, ln, nil, behind.Routes()) },
		func(ctx context.Context) error {
			defer stop()
			question := map[string]any{"operation": 7, "step": decide.StepRequested, "reason": "stuck"}
			if err := serve.Ask(ctx, nil, ln.Addr().String(), "/v1/give-up", question, &answer); ctx.Err() == nil {
				t.Errorf("it answers %+v, %v, and the operation stands", answer, err)
			}
			return nil
		}))
}

func TestARefusalDoesNotHideAnUnconfirmedRequest(t *testing.T) {
	t.Parallel()
	check := fixture{T: t}.check
	east, err := serve.Listen("east", ":0")
	check(err)
	defer east.Close()
	west, err := serve.Listen("west", ":0")
	check(err)
	defer west.Close()
	topology, err := regions.Parse([]byte(`version: 1
group: g
external_etcd: ":1"
security: {certificates: certs}
regions:
  - name: east
    brokers: [{name: b, id: 1, address: ":2", link: ":3", http: ":4", data_dir: b}]
    controller: {name: east-controller, link: ":5", http: "`+east.Addr().String()+`"}
  - name: west
    controller: {name: west-controller, link: ":6", http: "`+west.Addr().String()+`"}
`), filepath.Join(t.TempDir(), "holdfast.yaml"))
	check(err)
	check(topology.Issuer().Found())

	// Whichever is asked first loses its quorum as it writes.
	statuses := make(chan int, 2)
	statuses <- http.StatusServiceUnavailable
	statuses <- http.StatusConflict
	routes := serve.Routes{
		"GET /internal/": serve.For(trust.Reader, serve.JSON(func(*http.Request) (any, error) { return struct{}{}, nil })),
		"POST /v1/pause": serve.For(trust.Operator, serve.JSON(func(*http.Request) (any, error) { return nil, serve.Refuse(<-statuses, "no") })),
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	controller := func(name string, ln net.Listener) func(context.Context) error {
		as, err := topology.AsServer(name, nil)
		check(err)
		return func(ctx context.Context) error { return serve.HTTP(ctx, ln, as.Identity(), routes) }
	}
	store, err := metadata.Open(topology, slog.New(slog.DiscardHandler))
	check(err)
	defer store.Close()
	check(serve.Together(ctx, controller("east-controller", east), controller("west-controller", west), func(ctx context.Context) error {
		defer stop()
		if err := store.Request(ctx, "/v1/pause", struct{}{}, new(struct{})); len(statuses) > 0 || err == nil || !strings.Contains(err.Error(), "may still take effect") {
			t.Errorf("got %v", err)
		}
		return nil
	}))
}
