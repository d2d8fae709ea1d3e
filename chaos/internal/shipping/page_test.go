//go:build shipping && linux

package shipping

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// page has the `sh` blocks of docs/deploy.md, joined under each heading.
type page struct {
	scripts  map[string]string
	followed map[string]bool
}

func readPage(t *testing.T) page {
	text, err := os.ReadFile(filepath.Join(checkout, "docs", "deploy.md"))
	if err != nil {
		t.Fatal(err)
	}
	p := page{scripts: map[string]string{}, followed: map[string]bool{}}
	var heading, fence string
	for line := range strings.Lines(string(text)) {
		switch {
		case strings.HasPrefix(line, "```") && fence == "":
			fence = line
		case strings.HasPrefix(line, "```"):
			fence = ""
		case fence == "```sh\n":
			p.scripts[heading] += line
		case fence == "" && strings.HasPrefix(line, "#"):
			heading = strings.Trim(line, "# \n")
		}
	}
	return p
}

// follow runs the sections' commands, as they are, on the workstation.
func (p page) follow(w *world, headings ...string) {
	w.t.Helper()
	for _, heading := range headings {
		script, ok := p.scripts[heading]
		if !ok {
			w.t.Fatalf("docs/deploy.md has no commands under %q", heading)
		}
		p.followed[heading] = true
		began := time.Now()
		w.run(script)
		w.t.Logf("followed %q in %.1f s", heading, time.Since(began).Seconds())
	}
}
