package objects_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/objects"
	"github.com/holdfast/holdfast/internal/objects/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, folder string) objects.Store {
	s, err := objects.Open(objects.Config{Folder: folder})
	check(t, err)
	return s
}

func TestAFolderIsAStore(t *testing.T) { storetest.Run(t, open(t, t.TempDir()), 40) }

func TestAMissingFolderIsDownAndNotEmpty(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "unmounted")
	s := open(t, folder)
	_, listed := s.List(t.Context(), "a/")
	_, named := s.Folders(t.Context(), "")
	for _, err := range []error{listed, named, s.Get(t.Context(), "a/b", 0, make([]byte, 1)), s.Delete(t.Context(), "a/b"), s.Put(t.Context(), "a/b", strings.NewReader("x"), 1)} {
		if !errors.Is(err, objects.ErrUnavailable) || !strings.Contains(err.Error(), "create the folder") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := os.Stat(folder); err == nil {
		t.Error("the folder was made")
	}
}

func TestKeysStayWithinTheStore(t *testing.T) {
	parent := t.TempDir()
	check(t, os.Mkdir(filepath.Join(parent, "store"), 0o700))
	s := open(t, filepath.Join(parent, "store"))
	for _, key := range []string{"../x", "a/../../x", "/x", "a//b", ".uploads/x", "a b", "a?b", "a\n", "a%2fb", strings.Repeat("a", 201), strings.Repeat("a/", 350) + "a"} {
		_, listed := s.List(t.Context(), key)
		_, named := s.Folders(t.Context(), key+"/")
		for _, err := range []error{listed, named, s.Get(t.Context(), key, 0, make([]byte, 1)), s.Delete(t.Context(), key), s.Put(t.Context(), key, strings.NewReader("x"), 1)} {
			if err == nil || !strings.Contains(err.Error(), "cannot name objects") {
				t.Errorf("%q: %v", key, err)
			}
		}
	}
}

func TestAFolderKeepsNothingOfCrashesOrDeletedObjects(t *testing.T) {
	folder := t.TempDir()
	s := open(t, folder)
	check(t, os.Mkdir(filepath.Join(folder, ".uploads"), 0o700))
	for name, age := range map[string]time.Duration{"abandoned": 2 * time.Hour, "under-way": time.Minute} {
		path := filepath.Join(folder, ".uploads", name)
		check(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(-age))))
	}
	check(t, errors.Join(s.Put(t.Context(), "a/b/c", strings.NewReader("x"), 1), s.Delete(t.Context(), "a/b/c")))
	if left, _ := filepath.Glob(filepath.Join(folder, "*", "*")); len(left) != 1 || filepath.Base(left[0]) != "under-way" {
		t.Errorf("%q are left", left)
	}
	if found, err := s.List(t.Context(), ""); len(found) > 0 || err != nil {
		t.Errorf("listed %v, %v", found, err)
	}
}
