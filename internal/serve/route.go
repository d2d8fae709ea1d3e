package serve

import (
	"context"
	"net/http"

	"github.com/holdfast/holdfast/internal/trust"
)

// Routes are by their http.ServeMux patterns.
type Routes map[string]Route

// Route is a handler, and the least role that may call it. Only [For] makes one, so none is open by omission.
type Route struct {
	role    trust.Role
	handler http.Handler
}

// For makes a route.
func For(role trust.Role, handler http.Handler) Route { return Route{role, handler} }

type peerKey struct{}

// Peer is who has sent a request.
func Peer(r *http.Request) trust.Peer {
	peer, _ := r.Context().Value(peerKey{}).(trust.Peer)
	return peer
}

func (route Route) guarded(self *trust.Identity) http.Handler {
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
		JSON(func(*http.Request) (any, error) { return nil, Refuse(status, "%v", lack) }).ServeHTTP(w, r)
	})
}
