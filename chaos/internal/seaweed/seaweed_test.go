//go:build s3

package seaweed

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/sony/gobreaker/v2"

	"github.com/holdfast/holdfast/internal/objects"
	"github.com/holdfast/holdfast/internal/objects/storetest"
)

var weed = flag.String("weed", "weed", "SeaweedFS's executable")

func TestABucketIsAStore(t *testing.T) {
	server, err := New(*weed, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if err := server.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	open := func(change func(*objects.Config)) objects.Store {
		c := objects.Config(server.Store)
		change(&c)
		s, err := objects.Open(c)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	s := open(func(c *objects.Config) { c.Prefix = "orders/east/" })
	storetest.Run(t, s, 1100) // A page has 1,000.

	t.Run("prefixes are apart", func(t *testing.T) {
		if found, err := open(func(c *objects.Config) { c.Prefix = "orders/eas/" }).List(t.Context(), ""); len(found) > 0 || err != nil {
			t.Errorf("found %d objects, %v", len(found), err)
		}
	})
	t.Run("mistakes get their remedy", func(t *testing.T) {
		t.Setenv("WRONG_SECRET", "wrong")
		for remedy, mistake := range map[string]func(*objects.Config){
			"create the bucket": func(c *objects.Config) { c.Bucket = "misspelt" },
			"check access_key":  func(c *objects.Config) { c.SecretKeyFile, c.SecretKeyEnv = "", "WRONG_SECRET" },
		} {
			_, listed := open(mistake).List(t.Context(), "")
			for _, err := range []error{listed, open(mistake).Get(t.Context(), "a", 0, make([]byte, 1))} {
				if !errors.Is(err, objects.ErrUnavailable) || !strings.Contains(fmt.Sprint(err), remedy) {
					t.Errorf("want %q, got %v", remedy, err)
				}
			}
		}
	})
	t.Run("an outage loses nothing", func(t *testing.T) {
		got := make([]byte, 4)
		if err := errors.Join(s.Put(t.Context(), "last", strings.NewReader("last"), 4), server.Kill()); err != nil {
			t.Fatal(err)
		}
		for range 5 {
			if err := s.Get(t.Context(), "last", 0, got); !errors.Is(err, objects.ErrUnavailable) {
				t.Fatalf("got %v", err)
			}
		}
		if err := s.Delete(t.Context(), "last"); !errors.Is(err, gobreaker.ErrOpenState) {
			t.Errorf("the breaker let a call through: %v", err)
		}
		if err := errors.Join(server.Start(t.Context()), s.Get(t.Context(), "last", 0, got)); err != nil || string(got) != "last" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
