package objects

import (
	"context"
	"crypto/md5"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// These servers do what a sound one would not. `make s3-test` has a real one.

const secret = "a-secret-for-tests"

func serving(t *testing.T, handler http.HandlerFunc) Config {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	dir := t.TempDir()
	c := Config{Endpoint: server.URL, Bucket: "bucket", Prefix: "east/", S3Region: "us-east-1", AccessKey: "id",
		CAFile: filepath.Join(dir, "ca.pem"), SecretKeyFile: filepath.Join(dir, "secret")}
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := errors.Join(os.WriteFile(c.CAFile, authority, 0o600), os.WriteFile(c.SecretKeyFile, []byte(secret+"\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	return c
}

func opened(c Config) Store { return guard(&bucket{Config: c}, "the bucket") }

func refusing(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		if code != "" {
			fmt.Fprintf(w, "<Error><Code>%s</Code><Message>no</Message></Error>", code)
		}
	}
}

func whole(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		fmt.Fprint(w, text)
	}
}

func TestOnlyS3sOwnWordSaysThatAnObjectIsMissing(t *testing.T) {
	for remedy, handler := range map[string]http.HandlerFunc{
		"404 Not Found, and not as S3": refusing(http.StatusNotFound, ""),
		"create the bucket":            refusing(http.StatusNotFound, "NoSuchBucket"),
		"check access_key":             refusing(http.StatusForbidden, "SignatureDoesNotMatch"),
		"set this host's clock":        refusing(http.StatusForbidden, "RequestTimeTooSkewed"),
		"check s3_region":              refusing(http.StatusMovedPermanently, "PermanentRedirect"),
		"check any proxy":              whole("the range is ignored"),
	} {
		err := opened(serving(t, handler)).Get(t.Context(), "a", 4, make([]byte, 5))
		if !errors.Is(err, ErrUnavailable) || errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), remedy) || strings.Contains(err.Error(), secret) {
			t.Errorf("want %q, got %v", remedy, err)
		}
	}
}

func TestAnUploadIsConfirmedByItsETagOrItsBytes(t *testing.T) {
	const sent = "a segment"
	for name, c := range map[string]struct {
		etag, stored string
		calls        []string
	}{
		"plain":     {fmt.Sprintf("%x", md5.Sum([]byte(sent))), sent, []string{"PUT"}},
		"encrypted": {"0123456789abcdef0123456789abcdef", sent, []string{"PUT", "GET"}},
		"changed":   {"0123456789abcdef0123456789abcdef", "a sigment", []string{"PUT", "GET", "DELETE"}},
		"longer":    {"", sent + "!", []string{"PUT", "GET", "DELETE"}},
	} {
		var mu sync.Mutex
		var calls []string
		err := opened(serving(t, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			if calls = append(calls, r.Method); r.URL.Path != "/bucket/east/a/b" {
				t.Errorf("asked for %s", r.URL)
			}
			_, _ = io.Copy(io.Discard, r.Body) // The client reports a failure.
			if w.Header().Set("ETag", `"`+c.etag+`"`); r.Method == http.MethodGet {
				whole(c.stored)(w, r)
			}
		})).Put(t.Context(), "a/b", strings.NewReader(sent), int64(len(sent)))
		if mu.Lock(); (err == nil) != (c.stored == sent) || !slices.Equal(calls, c.calls) {
			t.Errorf("%s: %v, after %v", name, err, calls)
		}
		mu.Unlock()
	}
}

func TestAListingThatIsCutShortIsNoListing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b := &bucket{Config: serving(t, whole(`<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken>
		<Contents><Key>east/a</Key></Contents></ListBucketResult>`))}
	if err := b.each(ctx, "", true, func(Object) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestNothingIsSentWithoutTheNamedFilesWhichMayComeLater(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "another")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "another-secret")
	c := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=id/") {
			t.Errorf("a request came with %q", r.Header.Get("Authorization"))
		}
		w.WriteHeader(http.StatusNoContent)
	})
	for setting, file := range map[string]string{"ca_file": c.CAFile, "secret_key_file": c.SecretKeyFile} {
		away, s := os.Rename(file, file+".away"), opened(c)
		without := s.Delete(t.Context(), "a")
		if err := errors.Join(away, os.Rename(file+".away", file), s.Delete(t.Context(), "a")); err != nil || !strings.Contains(fmt.Sprint(without), setting) {
			t.Errorf("without %s: %v; with it: %v", setting, without, err)
		}
	}
	c.CAFile = ""
	if err := opened(c).Delete(t.Context(), "a"); !strings.Contains(fmt.Sprint(err), "certificate") {
		t.Errorf("with an unknown authority: %v", err)
	}
}
