//go:build ui

package ui

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// pickCertificate stands for the person who answers the browser's question.
const pickCertificate = `{"profile": {"content_settings": {"exceptions": {"auto_select_certificate": {"https://127.0.0.1:*,*": {"setting": {"filters": [{}]}}}}}}}`

// The commands are the manual's own, in a home folder of the test's.
func TestABrowserWithAReadersCertificate(t *testing.T) {
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, Secure: true})
	home, profile := t.TempDir(), t.TempDir()
	manual, err := os.ReadFile("../../../docs/oncall.md")
	must(t, err)
	_, section, _ := strings.Cut(string(manual), "\n## With security\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for line := range strings.Lines(section) {
		if !strings.HasPrefix(line, "    ") || strings.Contains(line, "holdfast certificate issue") { // The group has issued it.
			continue
		}
		command := exec.Command("sh", "-c", line)
		command.Dir, command.Env = filepath.Dir(g.Topology.Security.Certificates), append(os.Environ(), "HOME="+home, "PASSWORD=for-this-test")
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s%v: %s", line, err, out)
		}
	}
	must(t, os.Mkdir(filepath.Join(profile, "Default"), 0o700))
	must(t, os.WriteFile(filepath.Join(profile, "Default", "Preferences"), []byte(pickCertificate), 0o600))

	b := open(t, failover.PageAddresses(g.Topology)[0], chromedp.Env("HOME="+home), chromedp.UserDataDir(profile))
	b.shows("h1", "Protected")
	b.shows(`[data-field="records"] strong`, "records/s")
	b.await(`[...document.links].every(a => a.protocol === "https:") && document.links.length === 2`)
}
