package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestObjectStores(t *testing.T) {
	t.Parallel()
	secret := filepath.Join(t.TempDir(), "s3.secret")
	check(t, os.WriteFile(secret, []byte("a-secret"), 0o600))
	check(t, os.Chmod(secret, 0o644))
	with := func(store string) findings {
		return examine(t, Config{File: save(t, fill(t, `{version: 1, group: g, regions: [{name: east, object_store: `+store+`,
  brokers: [{name: b, id: 1, address: "@", link: "@", http: "@", data_dir: b}], controller: {name: c, link: "@", http: "@"},
  etcd: {name: e, client: "@", peer: "@", http: "@", data_dir: e}}]}`, closed))})
	}
	with(fmt.Sprintf("{folder: %q}", t.TempDir())).has("ok store east")
	with("{folder: unmounted}").has("failure store east: the object store is unavailable")
	with(fmt.Sprintf(`{endpoint: "http://@", bucket: logs, access_key: id, secret_key_file: %q}`, secret)).
		has("failure store east: the object store is unavailable", "failure security s3.secret")
}
