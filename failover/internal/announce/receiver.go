package announce

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/holdfast/holdfast/regions"
)

const (
	sendLimit = 5 * time.Second
	// After failuresToTrip in a row, a receiver gets one attempt every restFor.
	failuresToTrip = 3
	restFor        = 15 * time.Second

	minSecretBytes, maxSecretBytes = 16, 4096
)

var (
	// errRefused is an answer that a repeat is unlikely to change.
	errRefused = errors.New("the receiver refused it")
	errResting = gobreaker.ErrOpenState
)

// The bare transport uses no proxy and follows no redirect, and its errors leave out the URL.
var transport = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}

// receiver is one webhook, behind a circuit breaker.
type receiver struct {
	regions.Webhook
	breaker *gobreaker.CircuitBreaker[struct{}]
}

func newReceiver(w regions.Webhook) *receiver {
	return &receiver{Webhook: w, breaker: gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:      restFor,
		ReadyToTrip:  func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= failuresToTrip },
		IsSuccessful: func(err error) bool { return err == nil || errors.Is(err, errRefused) },
	})}
}

func (r *receiver) host() string {
	u, err := url.Parse(r.URL)
	if err != nil {
		return ""
	}
	return u.Host
}

// secret is read for each request, so that a file can be replaced without a restart. Its errors name
// neither the file nor the variable, which a slip may have made the secret itself.
func (r *receiver) secret() ([]byte, error) {
	secret, source := []byte(os.Getenv(r.SecretEnv)), "the variable in secret_env"
	if r.SecretFile != "" {
		file, err := os.Open(r.SecretFile)
		if err == nil {
			defer file.Close()
			secret, err = io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
		}
		if source = "secret_file"; err != nil {
			return nil, fmt.Errorf("cannot read secret_file: %w", errors.Unwrap(err))
		}
	}
	trimmed := bytes.TrimSpace(secret)
	if len(trimmed) < minSecretBytes || len(secret) > maxSecretBytes {
		return nil, fmt.Errorf("%s must hold %d to %d bytes; make a secret with `openssl rand -hex 32`", source, minSecretBytes, maxSecretBytes)
	}
	return trimmed, nil
}

func (r *receiver) send(ctx context.Context, a announcement) error {
	_, err := r.breaker.Execute(func() (struct{}, error) { return struct{}{}, r.post(ctx, a) })
	return err
}

func (r *receiver) post(ctx context.Context, a announcement) error {
	secret, err := r.secret()
	if err != nil {
		return err
	}
	body, err := json.Marshal(a)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sendLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("the url is not valid")
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, secret)
	mac.Write(append([]byte(timestamp+"."), body...))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Holdfast-Timestamp", timestamp)
	request.Header.Set("Holdfast-Signature", "sha256="+hex.EncodeToString(mac.Sum(nil)))

	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	response.Body.Close()
	switch code := response.StatusCode; {
	case code/100 == 2:
		return nil
	case code/100 == 5 || code == http.StatusRequestTimeout || code == http.StatusTooManyRequests:
		return fmt.Errorf("the receiver answered with status %d", code)
	default:
		return fmt.Errorf("%w with status %d", errRefused, code)
	}
}
