package wan

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
)

const (
	maxBodyBytes = 4 << 10
	controlLimit = 10 * time.Second
	carriedPath  = "/carried"
)

func (p *proxy) controlRoutes() serve.Routes {
	return serve.Routes{
		"PUT /links/{from}/{to}": serve.For(trust.Operator, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var l Link
			decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes))
			decoder.DisallowUnknownFields()
			err := decoder.Decode(&l)
			if err == nil {
				err = p.impair(r.PathValue("from"), r.PathValue("to"), l)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
			}
		})),
		"DELETE /links": serve.For(trust.Operator, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { p.heal() })),
		"GET " + carriedPath: serve.For(trust.Reader, serve.JSON(func(*http.Request) (any, error) {
			counts := make(map[string]int64)
			for target, carried := range p.network.Load().carried {
				counts[target] = carried.Load()
			}
			return counts, nil
		})),
	}
}

// Impair replaces the state of one direction, in the proxy with that HTTP address.
func Impair(ctx context.Context, as *trust.Identity, address, from, to string, l Link) error {
	body, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return control(ctx, as, http.MethodPut, address, "/links/"+url.PathEscape(from)+"/"+url.PathEscape(to), body)
}

// Heal mends every direction, in the proxy with that HTTP address.
func Heal(ctx context.Context, as *trust.Identity, address string) error {
	return control(ctx, as, http.MethodDelete, address, "/links", nil)
}

// Carried counts the bytes that have crossed, both ways, on the connections to each target.
func Carried(ctx context.Context, as *trust.Identity, address string) (counts map[string]int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, controlLimit)
	defer cancel()
	if err := serve.Ask(ctx, as, address, carriedPath, nil, &counts); err != nil {
		return nil, fmt.Errorf("reach the WAN: %w", err)
	}
	return counts, nil
}

func control(ctx context.Context, as *trust.Identity, method, address, path string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, controlLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	// The bare transport uses no proxy and follows no redirect.
	response, err := (&http.Transport{DialContext: as.DialNetwork, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("reach the WAN: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes)) // a part of it will do
		return fmt.Errorf("the WAN refused %s %s: %s", method, path, bytes.TrimSpace(reason))
	}
	return nil
}
