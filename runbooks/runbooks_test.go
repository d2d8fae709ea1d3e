package runbooks

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// A page is read on a terminal, in a hurry.
const maxLines, maxColumns = 70, 100

func TestEveryPageHasTheSameShape(t *testing.T) {
	want := []string{"## Symptom", "## Check", "## Act", "## Confirm", "## Undo"}
	for _, p := range All() {
		if !strings.HasPrefix(p.Text, "# "+p.Title+"\n") {
			t.Errorf("%s does not begin with a title", p.Name)
		}
		if got := regexp.MustCompile(`(?m)^##.*`).FindAllString(p.Text, -1); !slices.Equal(got, want) {
			t.Errorf("%s has the sections %q, want %q", p.Name, got, want)
		}
		if n := strings.Count(p.Text, "\n"); n > maxLines {
			t.Errorf("%s has %d lines, and the limit is %d", p.Name, n, maxLines)
		}
		for line := range strings.SplitSeq(p.Text, "\n") {
			if utf8.RuneCountInString(line) > maxColumns {
				t.Errorf("%s has a line of over %d columns: %s", p.Name, maxColumns, line)
			}
		}
	}
}

// references finds advice such as "see holdfast runbook salvage", even if it is wrapped.
var references = regexp.MustCompile(`holdfast\s+(?://\s+)?runbook\s+(?://\s+)?([a-z][a-z-]*)`)

func TestEveryRunbookThatIsNamedExists(t *testing.T) {
	found := 0
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, ".md") {
			return err
		}
		text, err := os.ReadFile(path)
		for _, match := range references.FindAllSubmatch(text, -1) {
			found++
			if _, ok := Find(string(match[1])); !ok {
				t.Errorf("%s names runbook %s, and there is none", path, match[1])
			}
		}
		return err
	})
	if err != nil || found < len(All()) {
		t.Errorf("found %d references: %v", found, err)
	}
}
