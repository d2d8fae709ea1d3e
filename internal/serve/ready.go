package serve

import (
	"context"
	"fmt"
	"net/http"
)

// The probes' paths. A server that is alive may not be ready: it may be starting, or catching up.
const (
	HealthPath = "/healthz"
	ReadyPath  = "/readyz"
)

// Ready makes the route for [ReadyPath]. It answers "ok", or 503 with check's error as the reason. With
// open probes anyone may ask, so check must be cheap, and its reason must hold no secret.
func Ready(check func(context.Context) error) Route {
	return Route{probe: true, handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := check(r.Context()); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})}
}

func always(context.Context) error { return nil }
