package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	"github.com/holdfast/holdfast/internal/trust"
)

const (
	maxRequestBytes = 8 << 20
	maxAnswerBytes  = 64 << 20
	// maxKept is how many idle connections a [Caller] keeps to one server.
	maxKept = 128
)

// Refusal is an error with an HTTP status. Its body is {"error": "…"}.
type Refusal struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (r *Refusal) Error() string { return r.Message }

// Refuse makes a [Refusal].
func Refuse(status int, format string, args ...any) error {
	return &Refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

// JSON makes a route of a function. An error that is no [Refusal] gets status 500.
func JSON(answer func(*http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
		value, err := answer(r)
		if err != nil {
			Fail(w, err)
			return
		}
		send(w, http.StatusOK, value)
	})
}

// Fail answers with an error, as [JSON] does.
func Fail(w http.ResponseWriter, err error) {
	refusal := &Refusal{Status: http.StatusInternalServerError, Message: err.Error()}
	errors.As(err, &refusal)
	send(w, refusal.Status, refusal)
}

func send(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // The asker has gone.
}

// Denied reports whether a server has refused the caller's certificate, or its role.
func Denied(err error) bool {
	var refusal *Refusal
	return errors.As(err, &refusal) && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden)
}

// Decode reads a request's body. A browser cannot send this content type to another origin unasked.
func Decode(r *http.Request, into any) error { return decode(r, json.NewDecoder(r.Body), into) }

// DecodeStrictly is for what people write: a mistyped "dry_run" must not be left out in silence.
func DecodeStrictly(r *http.Request, into any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decode(r, decoder, into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return Refuse(http.StatusBadRequest, "the body goes on after its JSON; send one object")
	}
	return nil
}

func decode(r *http.Request, decoder *json.Decoder, into any) error {
	if kind, _, err := mime.ParseMediaType(r.Header.Get("Content-Type")); err != nil || kind != "application/json" {
		return Refuse(http.StatusUnsupportedMediaType, "send JSON, with Content-Type: application/json")
	}
	if err := decoder.Decode(into); err != nil {
		return Refuse(http.StatusBadRequest, "the body is not the JSON that this route takes: %.300v", err)
	}
	return nil
}

// Caller calls routes. Its bare transport uses no proxy and follows no redirect.
type Caller struct{ transport *http.Transport }

// The dialer brings TLS, so that each connection has the certificates of its moment.
func once(as *trust.Identity) *Caller {
	return &Caller{&http.Transport{DialContext: as.DialNetwork, DisableKeepAlives: true}}
}

// NewCaller makes one that keeps its connections, for routes that are called often and may be repeated.
func NewCaller(as *trust.Identity) *Caller {
	return &Caller{&http.Transport{DialContext: as.DialNetwork, MaxIdleConnsPerHost: maxKept, IdleConnTimeout: idleTimeout / 2}}
}

// Close closes the connections that are kept.
func (c *Caller) Close() { c.transport.CloseIdleConnections() }

// Open calls a route at a server's HTTP address: with GET if question is nil, or else with POST. The
// caller closes the answer. A server's own error is a [*Refusal].
func Open(ctx context.Context, as *trust.Identity, address, path string, question any) (io.ReadCloser, error) {
	return once(as).Open(ctx, address, path, question)
}

// Open is the function [Open], on the caller's connections.
func (c *Caller) Open(ctx context.Context, address, path string, question any) (io.ReadCloser, error) {
	method, body := http.MethodGet, new(bytes.Buffer)
	if question != nil {
		if method = http.MethodPost; json.NewEncoder(body).Encode(question) != nil {
			return nil, fmt.Errorf("cannot encode a %T", question)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	// This is not sent. It lets the transport try again if a kept connection turns out to be closed.
	request.Header["Idempotency-Key"] = nil
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	refusal := &Refusal{Status: response.StatusCode, Message: response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRequestBytes)).Decode(refusal) // Or the status must do.
	return nil, refusal
}

// Ask is [Open], for an answer in JSON.
func Ask(ctx context.Context, as *trust.Identity, address, path string, question, answer any) error {
	return once(as).Ask(ctx, address, path, question, answer)
}

// Ask is the function [Ask], on the caller's connections.
func (c *Caller) Ask(ctx context.Context, address, path string, question, answer any) error {
	body, err := c.Open(ctx, address, path, question)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(io.LimitReader(body, maxAnswerBytes)).Decode(answer)
}
