package serve

import (
	"context"
	"maps"
	"net/http"

	"github.com/holdfast/holdfast/internal/trust"
)

// Routes are by their http.ServeMux patterns.
type Routes map[string]Route

// Route is a handler, and the least role that may call it. Only [For] and [Ready] make one, so none is open by omission.
type Route struct {
	role trust.Role
	// probe makes it a reader's route, or anyone's where probes are open.
	probe   bool
	handler http.Handler
}

// For makes a route.
func For(role trust.Role, handler http.Handler) Route { return Route{role: role, handler: handler} }

// With adds more routes.
func (routes Routes) With(more Routes) Routes {
	maps.Copy(routes, more)
	return routes
}

type peerKey struct{}

// Peer is who has sent a request.
func Peer(r *http.Request) trust.Peer {
	peer, _ := r.Context().Value(peerKey{}).(trust.Peer)
	return peer
}

func (route Route) guarded(self *trust.Identity) http.Handler {
	if route.probe && self != nil && !self.OpenProbes {
		route.role = trust.Reader
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peer := self.Who(r.TLS)
		lack := peer.Lacks(route.role)
		if lack == nil {
			route.handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), peerKey{}, peer)))
			return
		}
		status := http.StatusForbidden
		if peer.Flaw != nil {
			status = http.StatusUnauthorized
		}
		Fail(w, Refuse(status, "%v", lack))
	})
}
