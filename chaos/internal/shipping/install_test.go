//go:build shipping && linux

package shipping

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// TestInstalled is of the last commit, not of changes since.
func TestInstalled(t *testing.T) {
	origin, err := filepath.Abs(checkout)
	if err != nil {
		t.Fatal(err)
	}
	clone, installed, unpacked := t.TempDir(), t.TempDir(), t.TempDir()
	run(t, "", "git", "clone", "--quiet", "file://"+origin, clone)
	commit := strings.TrimSpace(run(t, clone, "git", "rev-parse", "HEAD"))

	// -buildvcs=auto is Go's default, which a machine's settings may have changed.
	run(t, clone, "env", "GOBIN="+installed, "go", "install", "-buildvcs=auto", "./cmd/holdfast")
	dist := pack(t, clone, "")
	run(t, dist, "sha256sum", "--check", "--strict", "SHA256SUMS")
	run(t, dist, "sh", "-c", `tar -xzf holdfast_*.tar.gz --strip-components 1 -C "$0"`, unpacked)
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}

	for name, folder := range map[string]string{"archive": unpacked, "go-install": installed} {
		t.Run(name, func(t *testing.T) {
			// There is no Go on the path, and nothing in the folder.
			home := t.TempDir()
			holdfast := func(args ...string) string {
				return run(t, home, append([]string{"env", "-i", "HOME=" + home, "PATH=" + folder, "holdfast"}, args...)...)
			}
			build := decode[struct{ Version, Commit, Platform string }](t, holdfast("version", "-o", "json"))
			if build.Commit != commit || build.Platform != "linux/"+runtime.GOARCH {
				t.Errorf("the version is %+v, and the commit is %s", build, commit)
			}
			if _, err := os.Stat(filepath.Join(dist, "holdfast_"+strings.TrimPrefix(build.Version, "v")+"_linux_"+runtime.GOARCH+".tar.gz")); err != nil {
				t.Errorf("the archive is not named for the version: %v", err)
			}
			report := decode[struct {
				Passed      bool
				Acked, Lost int
			}](t, holdfast("drill", "zone-loss", "-o", "json"))
			if !report.Passed || report.Acked == 0 || report.Lost != 0 {
				t.Errorf("the drill says %+v", report)
			}
			t.Logf("%s: %+v", build.Version, report)
		})
	}
}
