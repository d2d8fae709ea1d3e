package datadir

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzOwnerFile holds that a folder opens only for the node that its owner file names, and that the
// file is left as it was either way.
func FuzzOwnerFile(f *testing.F) {
	const ours = `{"version":1,"group":"g","node":"n","cluster":"c"}` + "\n"
	for _, seed := range []string{
		ours, ours[:20], ours + `{"version":1,"group":"g","node":"other"}`, "", "null",
		`{"version":1,"group":"g","node":"other"}`, `{"version":2,"group":["g"]}`,
	} {
		f.Add([]byte(seed))
	}
	dir := f.TempDir()
	file := filepath.Join(dir, ownerFile)
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(file, data, 0o600); err != nil {
			t.Fatal(err)
		}
		var named owner
		isOurs := len(data) <= maxOwnerBytes && json.Unmarshal(data, &named) == nil &&
			named.Version == ownerVersion && named.Group == "g" && named.Node == "n"

		d, err := Open(dir, "g", "n")
		if err == nil {
			defer d.Close()
		}
		switch {
		case (err == nil) != isOurs:
			t.Errorf("with %q, Open returned %v", data, err)
		case err != nil && !strings.Contains(err.Error(), dir):
			t.Errorf("%q does not name the folder", err)
		case err == nil && d.owner != named:
			t.Errorf("%q was read as %+v", data, d.owner)
		}
		if after, err := os.ReadFile(file); err != nil || !bytes.Equal(after, data) {
			t.Errorf("%q became %q, %v", data, after, err)
		}
	})
}
