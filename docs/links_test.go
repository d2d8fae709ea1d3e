// Package docs is the manual. Its test checks that every pointer into it leads somewhere.
package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	// link is Markdown's, or an image's source.
	link = regexp.MustCompile(`(?:\]\(|src=")([^)"\s:]+)[)"]`)
	// mention is how code, scripts and messages name a page.
	mention = regexp.MustCompile(`\bdocs/[a-z0-9-]+\.md(?:#[a-z0-9_-]+)?`)
	// source is a file of the code, in a page.
	source   = regexp.MustCompile("`([a-z0-9_/]+\\.go)`")
	heading  = regexp.MustCompile(`(?m)^#+ (.+)$`)
	fenced   = regexp.MustCompile("(?ms)^```.*?^```")
	unlinked = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestEveryPointerLeadsSomewhere(t *testing.T) {
	for _, problem := range deadEnds(t, os.DirFS("..")) {
		t.Error(problem)
	}
}

func TestDeadEndsAreFound(t *testing.T) {
	got := deadEnds(t, fstest.MapFS{
		"README.md":   {Data: []byte("[a](docs/a.md#the-sync-flag) [b](docs/b.md) [web](https://example.com)")},
		"docs/a.md":   {Data: []byte("# The `sync` flag\n[up](#gone) `x/here.go` `there.go`")},
		"y/x/here.go": {Data: []byte(`"see docs/a.md#moved"`)},
		"docs/c.md":   {Data: []byte("# C")},
	})
	want := []string{
		"README.md does not list docs/c.md", "README.md points to docs/b.md", "docs/a.md names there.go",
		"docs/a.md points to docs/a.md#gone", "y/x/here.go points to docs/a.md#moved",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func deadEnds(t *testing.T, tree fs.FS) (problems []string) {
	texts := readTexts(t, tree)
	follow := func(from, target string) {
		file, anchor, _ := strings.Cut(target, "#")
		if _, err := fs.Stat(tree, file); err != nil || anchor != "" && !slices.Contains(anchors(texts[file]), anchor) {
			problems = append(problems, fmt.Sprint(from, " points to ", target))
		}
	}
	for name, text := range texts {
		for _, target := range mention.FindAllString(text, -1) {
			follow(name, target)
		}
		if path.Ext(name) != ".md" {
			continue
		}
		for _, m := range link.FindAllStringSubmatch(text, -1) {
			if strings.HasPrefix(m[1], "#") {
				follow(name, name+m[1])
			} else {
				follow(name, path.Join(path.Dir(name), m[1]))
			}
		}
		for _, m := range source.FindAllStringSubmatch(text, -1) {
			if !hasSource(texts, m[1]) {
				problems = append(problems, fmt.Sprint(name, " names ", m[1]))
			}
		}
		if path.Dir(name) == "docs" && !strings.Contains(texts["README.md"], name) {
			problems = append(problems, "README.md does not list "+name)
		}
	}
	slices.Sort(problems)
	return slices.Compact(problems)
}

func readTexts(t *testing.T, tree fs.FS) map[string]string {
	texts := map[string]string{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case slices.Contains([]string{".git", ".holdfast", "bin", "dist"}, name) && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() || name == "docs/links_test.go":
			return nil
		}
		data, err := fs.ReadFile(tree, name)
		texts[name] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

// anchors follows GitHub's rule.
func anchors(page string) (all []string) {
	for _, m := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		all = append(all, strings.ReplaceAll(unlinked.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return all
}

// hasSource takes the end of a path, as the pages shorten them.
func hasSource(texts map[string]string, end string) bool {
	for name := range texts {
		if strings.HasSuffix("/"+name, "/"+end) {
			return true
		}
	}
	return false
}
