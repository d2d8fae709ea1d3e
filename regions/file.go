package regions

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast/holdfast/internal/valid"
)

const maxFileBytes = 1 << 20

// Load reads and validates a configuration file.
func Load(path string) (*Topology, error) {
	data, err := readFile(path)
	if err != nil {
		var inner *fs.PathError
		if errors.As(err, &inner) {
			err = inner.Err
		}
		return nil, valid.Errorf("%s: %v; name the configuration file with --config, or let `holdfast init` or `holdfast up` write one", path, err)
	}
	return Parse(data, path)
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileBytes+1))
}

// Parse validates the contents of the file at path, and fills in the defaults. The error has a line
// for each problem, of the form "path:line: what is wrong; what to do".
func Parse(data []byte, path string) (*Topology, error) {
	if len(data) > maxFileBytes {
		return nil, valid.Errorf("%s: the file is over the limit of %d MiB; check that it is the configuration", path, maxFileBytes>>20)
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, valid.Errorf("%s: %v; name the file by its absolute path", path, err)
	}
	s := &source{path: path, origins: map[any]origin{}}
	root := s.document(s.text(data))
	if root == nil {
		return nil, s.err()
	}
	t := new(Topology)
	s.decode(root, reflect.ValueOf(t).Elem(), "the file", root.Line)
	switch {
	case s.values > maxValues:
		s.problems = nil
		s.reportLine(root.Line, "the file has over %d values once its aliases are expanded; remove the aliases that repeat lists or refer to themselves", maxValues)
	case t.Version > fileVersion:
		// The other problems are probably that version's new keys.
		s.problems = nil
		s.report(&t.Version, "version %d is unknown; this holdfast reads version %d, so upgrade it", t.Version, fileVersion)
	default:
		validate(s, t, folder)
	}
	if err := s.err(); err != nil {
		return nil, err
	}
	return t, nil
}

// Marshal writes the topology as a configuration file. A policy setting that is zero is left out,
// and so gets its default.
func (t *Topology) Marshal() ([]byte, error) {
	var root yaml.Node
	err := root.Encode(t)
	quoteUntidy(&root)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(err, encoder.Encode(&root), encoder.Close()); err != nil {
		return nil, fmt.Errorf("write the configuration: %w", err)
	}
	return []byte(escapeUntidy.Replace(out.String())), nil
}

// document parses the YAML. It returns nil only after reporting why.
func (s *source) document(text string) *yaml.Node {
	if len(s.problems) > 0 {
		return nil
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			if root == nil {
				s.reportLine(1, "the file is empty; start from the one that `holdfast init` writes")
			}
			return root
		case err != nil:
			s.reportSyntax(text, err)
			return nil
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			s.reportLine(doc.Line, "a second YAML document begins here; keep one cluster group in a file")
		default:
			root = doc.Content[0]
		}
	}
}

var (
	syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	tabIndent   = regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`)
	codeFence   = regexp.MustCompile("(?m)^ *```")
)

func (s *source) reportSyntax(text string, err error) {
	if at := tabIndent.FindStringIndex(text); at != nil {
		s.reportLine(lineAt(text, at[0]), "this line is indented with a tab, which YAML forbids; use spaces")
		return
	}
	if at := codeFence.FindStringIndex(text); at != nil {
		s.reportLine(lineAt(text, at[0]), "this line is a Markdown code fence; remove the lines that begin with ```")
		return
	}
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // YAML leaves out the first line's number
	s.reportLine(max(line, 1), "not valid YAML: %s; check the indentation, brackets and quotes from here on, and quote addresses that begin with : or [", parts[2])
}
