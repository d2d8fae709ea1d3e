package regions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/valid"
)

// ErrInvalid is wrapped by every error about the configuration, or about a name that it lacks.
var ErrInvalid = valid.ErrInvalid

// maxProblems is how many problems one error spells out. The rest are counted.
const maxProblems = 50

// origin says where a value of the Topology came from.
type origin struct {
	key    string
	line   int  // for a value that is not given, the line of what encloses it
	given  bool // the file has a value for it
	broken bool // it has a problem already, and more would only be echoes
}

type problem struct {
	line int
	text string
}

// source is one file as it is being read.
type source struct {
	path string // empty for flags
	// origins is keyed by a pointer to the value within the Topology.
	origins  map[any]origin
	problems []problem
	values   int // decoded so far
}

func (s *source) reportLine(line int, format string, args ...any) {
	s.problems = append(s.problems, problem{line, fmt.Sprintf(format, args...)})
}

// report notes the first problem of the value that at points to.
func (s *source) report(at any, format string, args ...any) {
	o := s.origins[at]
	if !o.broken {
		s.reportLine(o.line, format, args...)
	}
	o.broken = true
	s.origins[at] = o
}

// require reports a value that is missing, and says whether there is one to check.
func (s *source) require(at any, owner, example string) bool {
	o := s.origins[at]
	if !o.given {
		s.report(at, "%s has no %s; add it, such as `%s: %s`", owner, o.key, o.key, example)
	}
	return o.given && !o.broken
}

func (s *source) err() error {
	if len(s.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(s.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var lines []string
	for i, p := range s.problems {
		if i == maxProblems {
			lines = append(lines, fmt.Sprintf("%s: and %d more problems", s.path, len(s.problems)-i))
			break
		}
		if s.path == "" {
			lines = append(lines, p.text)
			continue
		}
		lines = append(lines, fmt.Sprintf("%s:%d: %s", s.path, p.line, p.text))
	}
	return valid.Errorf("%s", strings.Join(lines, "\n"))
}
