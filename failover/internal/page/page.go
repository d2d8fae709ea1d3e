// Package page serves the on-call page: its files, and the JSON that they ask for. It changes nothing.
//
// Every judgement is worded on the server. The browser only lays it out, and puts all data in text nodes.
package page

import (
	"context"
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

//go:embed assets
var assets embed.FS

// policy lets the page load only its own files. With no trusted type, a browser refuses to parse any string as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// maxQuestions is how many requests of one route a controller works on at once.
const maxQuestions = 64

// types does not go by the host's table, which may lack one. A browser runs no module of another type.
var types = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// Source is a group as one controller knows it. Its listings are in the order to show, and are not changed afterwards.
type Source interface {
	Overview(context.Context) (Overview, error)
	Topics(context.Context) (Listing[Topic], error)
	Groups(context.Context) (Listing[Group], error)
}

// Routes are all a reader's.
func Routes(t *regions.Topology, source Source) serve.Routes {
	route := func(handler http.Handler) serve.Route { return serve.For(trust.Reader, guarded(t, handler)) }
	data := func(answer func(*http.Request) (any, error)) serve.Route {
		return route(serve.AtMost(maxQuestions, http.StatusTooManyRequests, serve.JSON(answer)))
	}
	return serve.Routes{
		"GET /{$}":   route(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { sendFile(w, "index.html") })),
		"GET /page/": route(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { sendFile(w, strings.TrimPrefix(r.URL.Path, "/page/")) })),

		"GET /internal/v1/page/overview": data(func(r *http.Request) (any, error) { return source.Overview(r.Context()) }),
		"GET /internal/v1/page/runbook":  data(func(r *http.Request) (any, error) { return runbook(r.URL.Query().Get("name")) }),
		"GET /internal/v1/page/topics":   data(func(r *http.Request) (any, error) { return search(r, source.Topics) }),
		"GET /internal/v1/page/groups":   data(func(r *http.Request) (any, error) { return search(r, source.Groups) }),
		"GET /internal/v1/page/partitions": data(func(r *http.Request) (any, error) {
			return search(r, func(ctx context.Context) (Listing[Partition], error) {
				groups, err := source.Groups(ctx)
				return partitionsOf(groups, r.URL.Query().Get("group")), err
			})
		}),
	}
}

func guarded(t *regions.Topology, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		if err := metadata.CheckHost(t, r); err != nil {
			serve.Fail(w, err)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

func sendFile(w http.ResponseWriter, name string) {
	content, err := fs.ReadFile(assets, "assets/"+name)
	if err != nil {
		serve.Fail(w, serve.Refuse(http.StatusNotFound, "the page has no file %.100q; it is at /", name))
		return
	}
	w.Header().Set("Content-Type", types[path.Ext(name)])
	_, _ = w.Write(content) // The browser has gone.
}

// Address is that of a controller's page.
func Address(t *regions.Topology, c regions.Controller) string {
	scheme, host := "http://", c.HTTP
	if t.Security != nil {
		scheme = "https://"
	}
	if strings.HasPrefix(host, ":") {
		host = "127.0.0.1" + host
	}
	return scheme + host + "/"
}
