// Package storetest checks what every kind of object store must do.
package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/objects"
)

// Run needs an empty store. It lists as many objects at once as many says.
func Run(t *testing.T, s objects.Store, many int) {
	t.Run("ranges", func(t *testing.T) { ranges(t, s) })
	t.Run("failed uploads", func(t *testing.T) { failedUploads(t, s) })
	t.Run("listings", func(t *testing.T) { listings(t, s) })
	t.Run("a crowd", func(t *testing.T) { crowd(t, s, many) })
}

func want(t *testing.T, what string, err, wanted error) {
	t.Helper()
	if !errors.Is(err, wanted) || errors.Is(err, objects.ErrUnavailable) {
		t.Fatalf("%s: got %v, want %v", what, err, wanted)
	}
}

func put(t *testing.T, s objects.Store, key, text string) {
	t.Helper()
	want(t, "put", s.Put(t.Context(), key, strings.NewReader(text), int64(len(text))), nil)
}

func keys(t *testing.T, s objects.Store, prefix string) (keys []string) {
	t.Helper()
	found, err := s.List(t.Context(), prefix)
	want(t, "list", err, nil)
	for _, o := range found {
		keys = append(keys, o.Key)
	}
	return keys
}

func ranges(t *testing.T, s objects.Store) {
	const key, size = "ranges/object", 5<<20 + 17
	data := make([]byte, size+100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It cannot fail.
	put(t, s, key, "to be replaced")
	want(t, "put", s.Put(t.Context(), key, bytes.NewReader(data), size), nil)
	for _, span := range [][2]int{{0, size}, {0, 1}, {size - 1, 1}, {4<<20 - 3, 1000}} {
		got := make([]byte, span[1])
		want(t, fmt.Sprint("get ", span), s.Get(t.Context(), key, int64(span[0]), got), nil)
		if !bytes.Equal(got, data[span[0]:][:span[1]]) {
			t.Errorf("the range %v has other bytes", span)
		}
	}
	// These are answers, so however many there are, the breaker stays closed.
	for range 3 {
		for _, offset := range []int64{size - 1, size, size + 1} {
			want(t, fmt.Sprint("get from ", offset), s.Get(t.Context(), key, offset, make([]byte, 2)), objects.ErrShort)
		}
	}
	for range 6 {
		want(t, "delete", s.Delete(t.Context(), key), nil)
		want(t, "get what was deleted", s.Get(t.Context(), key, 0, make([]byte, 1)), objects.ErrNotFound)
	}
}

func failedUploads(t *testing.T, s objects.Store) {
	const size = 200_000
	rot := errors.New("a batch has rotted")
	data := make([]byte, size)
	put(t, s, "failed/old", "kept")
	for _, key := range []string{"failed/new", "failed/old"} {
		for _, sent := range []int{0, size / 2, size - 1} {
			want(t, "a reader that fails", s.Put(t.Context(), key, io.MultiReader(bytes.NewReader(data[:sent]), iotest.ErrReader(rot)), size), rot)
			want(t, "a reader that ends", s.Put(t.Context(), key, bytes.NewReader(data[:sent]), size), io.ErrUnexpectedEOF)
		}
		last := iotest.DataErrReader(io.MultiReader(bytes.NewReader(data), iotest.ErrReader(rot)))
		want(t, "a reader that fails with its last bytes", s.Put(t.Context(), key, last, size), rot)
	}
	found, err := s.List(t.Context(), "failed/")
	if err != nil || len(found) != 1 || found[0].Key != "failed/old" || found[0].Size != 4 || time.Since(found[0].Modified).Abs() > time.Hour {
		t.Errorf("what is left is %v, %v", found, err)
	}
}

func listings(t *testing.T, s objects.Store) {
	all := []string{"l/t-1.x", "l/t-1/a", "l/t-1/deep/b", "l/t-10/a", "l/u"}
	for _, key := range slices.Backward(all) {
		put(t, s, key, key[:len(key)%5]) // Some are empty.
	}
	for prefix, wanted := range map[string][]string{"l/": all, "l/t-1": all[:4], "l/t-1/": all[1:3], "l/t-1/d": all[2:3], "l/u": all[4:], "l/v/": nil} {
		if got := keys(t, s, prefix); !slices.Equal(got, wanted) {
			t.Errorf("under %q: got %q, want %q", prefix, got, wanted)
		}
	}
	for prefix, wanted := range map[string][]string{"l/": {"t-1", "t-10"}, "l/t-1/": {"deep"}, "l/t-10/": nil, "l/v/": nil} {
		if got, err := s.Folders(t.Context(), prefix); err != nil || !slices.Equal(got, wanted) {
			t.Errorf("the folders in %q: got %q, %v; want %q", prefix, got, err, wanted)
		}
	}
	if got, err := s.Folders(t.Context(), ""); err != nil || !slices.Contains(got, "l") {
		t.Errorf("the folders at the top: %q, %v", got, err)
	}
}

// crowd also empties a folder again and again while others put objects in it.
func crowd(t *testing.T, s objects.Store, many int) {
	var all []string
	var calls errgroup.Group
	calls.SetLimit(4)
	for i := range many {
		kept, passing := fmt.Sprintf("crowd/kept/%05d", i), fmt.Sprint("crowd/passing/deep/", i)
		all = append(all, kept)
		calls.Go(func() error {
			return errors.Join(s.Put(t.Context(), kept, strings.NewReader("x"), 1), s.Put(t.Context(), passing, strings.NewReader("x"), 1), s.Delete(t.Context(), passing))
		})
	}
	want(t, "the calls", calls.Wait(), nil)
	if got := keys(t, s, "crowd/"); !slices.Equal(got, all) {
		t.Errorf("%d objects are listed, of %d", len(got), many)
	}
}
