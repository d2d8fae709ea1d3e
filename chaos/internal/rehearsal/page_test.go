package rehearsal

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// inlineCommand is one in the middle of a sentence. It may only point to another runbook.
	inlineCommand = regexp.MustCompile(`\bholdfast\s+([a-z-]+)`)
	// placeholder is what the reader replaces, such as TOPIC.
	placeholder = regexp.MustCompile(`\b[A-Z][A-Z_]+\b`)
)

// commandsOf returns a page's commands, which are its indented lines. One that ends in a backslash
// goes on in the next. A command that is written in any other way would not be run, and is an error.
func commandsOf(text string) (commands []string, _ error) {
	var prose strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
		if strings.HasPrefix(line, "    ") {
			commands = append(commands, strings.Join(strings.Fields(line), " "))
		} else {
			prose.WriteString(line)
		}
	}
	for _, match := range inlineCommand.FindAllStringSubmatch(prose.String(), -1) {
		if match[1] != "runbook" {
			return nil, fmt.Errorf("%q is not on an indented line, so it would not be run", match[0])
		}
	}
	if len(commands) == 0 {
		return nil, errors.New("it has no command")
	}
	return commands, nil
}

func TestCommandsAreTakenFromThePage(t *testing.T) {
	got, err := commandsOf("# Holdfast is down\n\n    holdfast status\n\nSee `holdfast runbook NAME`.\n\n    holdfast pause \\\n      --reason TEXT\n")
	if want := []string{"holdfast status", "holdfast pause --reason TEXT"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	for _, hidden := range []string{"Run `holdfast resume`.", "```\nholdfast resume\n```", "Run `holdfast\nresume`."} {
		if _, err := commandsOf("    holdfast status\n\n" + hidden); err == nil {
			t.Errorf("%q passes, although it would not be run", hidden)
		}
	}
}
