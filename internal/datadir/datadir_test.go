package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func open(t *testing.T, path string) *Dir {
	t.Helper()
	d, err := Open(path, "orders", "east-1")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

func refused(t *testing.T, err error, path, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want the folder and %q", err, want)
	}
}

func TestOneOwner(t *testing.T) {
	path := filepath.Join(t.TempDir(), "not", "there yet")
	d := open(t, path)
	_, err := Open(path, "orders", "east-1")
	refused(t, err, path, fmt.Sprint("locked by process ", os.Getpid()))
	if err := d.BindCluster("one"); err != nil {
		t.Fatal(err)
	}
	d.Close()

	_, err = Open(path, "billing", "east-1")
	refused(t, err, path, `group "orders", not "billing"`)
	_, err = Open(path, "orders", "east-2")
	refused(t, err, path, `node "east-1", not "east-2"`)

	d = open(t, path)
	refused(t, d.BindCluster("two"), path, "cluster one, but etcd holds cluster two")
	if err := d.BindCluster("one"); err != nil {
		t.Error(err)
	}
}

func TestUnreadableOwnerIsRefusedAndKept(t *testing.T) {
	for contents, want := range map[string]string{
		`{"group": {"name": "orders"}, "version": 2}`: "format version 2",
		`{"version": 1, "group": "ord`:                "damaged",
		`{}`:                                          "damaged",
		``:                                            "damaged",
	} {
		path := t.TempDir()
		name := filepath.Join(path, ownerFile)
		if err := WriteFile(name, []byte(contents)); err != nil {
			t.Fatal(err)
		}
		_, err := Open(path, "orders", "east-1")
		refused(t, err, path, want)
		if after, err := os.ReadFile(name); err != nil || string(after) != contents {
			t.Errorf("%q became %q, %v", contents, after, err)
		}
	}
}

func TestFileInTheWay(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := WriteFile(path, nil); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{path, filepath.Join(path, "below")} {
		_, err := Open(path, "orders", "east-1")
		refused(t, err, path, "not a directory")
	}
}
