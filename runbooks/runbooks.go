// Package runbooks holds the pages that whoever is on call follows. They are in the binary, so that
// they are at hand when nothing else is, and describe that binary's commands.
//
// A page is NAME.md: a title that says when to use it, and the sections Symptom, Check, Act, Confirm
// and Undo. Each indented line is a command, which chaos/internal/rehearsal runs.
package runbooks

import (
	"embed"
	"strings"
)

//go:embed *.md
var files embed.FS

// Page is one runbook.
type Page struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	// Text is the whole page, in Markdown.
	Text string `json:"text,omitempty"`
}

// All returns every page, ordered by name.
func All() []Page {
	// Neither read can fail: the files are in memory.
	entries, _ := files.ReadDir(".")
	pages := make([]Page, len(entries))
	for i, entry := range entries {
		text, _ := files.ReadFile(entry.Name())
		title, _, _ := strings.Cut(string(text), "\n")
		pages[i] = Page{Name: strings.TrimSuffix(entry.Name(), ".md"), Title: strings.TrimPrefix(title, "# "), Text: string(text)}
	}
	return pages
}

// Find returns the page of that name, in any letter case.
func Find(name string) (Page, bool) {
	for _, p := range All() {
		if strings.EqualFold(p.Name, name) {
			return p, true
		}
	}
	return Page{}, false
}
