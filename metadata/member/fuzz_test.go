package member

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"testing"

	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
)

// FuzzFolderRecord holds that no record makes a member discard etcd's log or overwrite what it cannot
// read, and that a folder opens twice alike.
func FuzzFolderRecord(f *testing.F) {
	for _, seed := range []string{
		`{"version":1,"ticket":"T","roster":{"a":"T","b":"U"}}`, `{"version":1,"roster":{"a":"T"}}`,
		`{"version":2,"ticket":"T"}`, `{"version":1,"tick`, "null", "",
	} {
		f.Add([]byte(seed), true)
		f.Add([]byte(seed), false)
	}
	f.Fuzz(func(t *testing.T, data []byte, hasLog bool) {
		place := &folder{path: t.TempDir()}
		files := map[string][]byte{place.recordFile(): data}
		if hasLog {
			files[filepath.Join(etcddir.ToWALDir(place.etcdDir()), "0.wal")] = []byte("entries")
		}
		for name, content := range files {
			if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(name, content, 0o600); err != nil {
				t.Fatal(err)
			}
		}

		first, err := openFolder(place.path)
		if err != nil || hasLog {
			for name, content := range files {
				if after, err := os.ReadFile(name); err != nil || !bytes.Equal(after, content) {
					t.Errorf("%s became %q, %v", name, after, err)
				}
			}
		}
		if err != nil {
			return
		}
		if first.Version != recordVersion || first.hasLog != hasLog || !hasLog && first.Ticket == "" {
			t.Errorf("%q opened as %+v", data, first)
		}
		if second, err := openFolder(place.path); err != nil || second.Ticket != first.Ticket || !maps.Equal(second.Roster, first.Roster) {
			t.Errorf("%+v opened again as %+v, %v", first, second, err)
		}
	})
}
