package serve

import (
	"context"
	"maps"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast/holdfast/internal/trust"
)

// IndexPath gives the least role for each of a server's routes, by pattern.
const IndexPath = "/routes"

// Routes are by their http.ServeMux patterns.
type Routes map[string]Route

// Route is a handler, and the least role that may call it. Only [For], [Ready] and [Metrics] make one, so none is open by omission.
type Route struct {
	role trust.Role
	// probe makes it a reader's route, or anyone's where probes are open.
	probe   bool
	handler http.Handler
	// own and global are set by [Metrics], in place of the rest.
	own    []prometheus.Collector
	global bool
}

// For makes a route.
func For(role trust.Role, handler http.Handler) Route { return Route{role: role, handler: handler} }

// With adds more routes.
func (routes Routes) With(more Routes) Routes {
	maps.Copy(routes, more)
	return routes
}

// AtMost refuses, with a status, the requests beyond so many at once.
func AtMost(limit, status int, handler http.Handler) http.Handler {
	slots := make(chan struct{}, limit)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			handler.ServeHTTP(w, r)
		default:
			Fail(w, Refuse(status, "the server is working on %d such requests; try again shortly", limit))
		}
	})
}

type (
	peerKey  struct{}
	visitKey struct{}
)

// Peer is who has sent a request.
func Peer(r *http.Request) trust.Peer {
	peer, _ := r.Context().Value(peerKey{}).(trust.Peer)
	return peer
}

// mux serves the routes, and their index.
func (routes Routes) mux(self *trust.Identity) http.Handler {
	mux, index := http.NewServeMux(), make(map[string]string)
	routes["GET "+IndexPath] = For(trust.Reader, JSON(func(*http.Request) (any, error) { return index, nil }))
	for pattern, route := range routes {
		if route.probe && self != nil && !self.OpenProbes {
			route.role = trust.Reader
		}
		index[pattern] = route.role.String()
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			peer := self.Who(r.TLS)
			if err := route.admit(r, peer); err != nil {
				self.Refused(pattern, r.RemoteAddr, err)
				w.Header().Set("Connection", "close")
				Fail(w, err)
				return
			}
			route.handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), peerKey{}, peer)))
		})
	}
	return mux
}

func (route Route) admit(r *http.Request, peer trust.Peer) error {
	switch lack := peer.Lacks(route.role); {
	case lack != nil && peer.Flaw != nil:
		return Refuse(http.StatusUnauthorized, "%v", lack)
	case lack != nil:
		return Refuse(http.StatusForbidden, "%v", lack)
	// A browser names the page's origin in all but these, and would bring the operator's certificate too.
	case r.Method != http.MethodGet && r.Method != http.MethodHead && r.Header["Origin"] != nil:
		return Refuse(http.StatusForbidden, "no web page may call this route; send no Origin header")
	}
	if err := r.Context().Value(visitKey{}).(*trust.Visit).Admit(peer); err != nil {
		return Refuse(http.StatusTooManyRequests, "%v", err)
	}
	return nil
}
