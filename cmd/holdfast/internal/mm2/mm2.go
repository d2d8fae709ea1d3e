// Package mm2 turns a configuration of MirrorMaker 2 into one of Holdfast. Every key is either carried
// over or has a note. No note and no error repeats the value of a key that may hold a secret.
package mm2

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/properties"
	"github.com/holdfast/holdfast/internal/textfile"
	"github.com/holdfast/holdfast/regions"
)

// Options settle what the file leaves open.
type Options struct {
	// Source and Target are aliases. Either narrows the choice of flow.
	Source, Target string
	// Prefix, if set, takes the place of the replication policy.
	Prefix *string
	// Folder is the file's own.
	Folder string
}

// Result is one flow's configuration.
type Result struct {
	// Source and Target are the regions' names.
	Source, Target string
	// Worker is the name of the one that copies to Target.
	Worker string
	// YAML is a valid holdfast.yaml. It has no secret.
	YAML []byte
	// Credentials are the files that the YAML names, which belong beside it.
	Credentials []File
	Notes       []Note
}

// File is a client's properties.
type File struct {
	Name string
	Data []byte
	// Lines are where its values came from.
	Lines []int
}

// Note tells of a key that is not carried over as it is, or of a default that differs.
type Note struct {
	// Line is 0 for a default. Key is empty for a line that may be a stray part of a secret.
	Line     int
	Key, Why string
	// Harmless means that Holdfast has no need of the key.
	Harmless bool
}

// importer reads a file, and remembers which keys are accounted for.
type importer struct {
	Options
	file properties.File
	flow flow
	// flows are those that the file enables.
	flows   []flow
	aliases []string

	accounted map[string]bool
	notes     []Note
	problems  []error
}

// Import takes the file of a dedicated MirrorMaker, or of a connector as properties or JSON.
func Import(data []byte, o Options) (*Result, error) {
	file, err := parse(data)
	if err != nil {
		return nil, err
	}
	m := &importer{Options: o, file: file, accounted: map[string]bool{}}
	if err := m.chooseFlow(); err != nil {
		return nil, err
	}
	r := &Result{Source: regionName(m.flow.source, "source"), Target: regionName(m.flow.target, "target")}
	if strings.EqualFold(r.Source, r.Target) {
		r.Source, r.Target = "source", "target"
	}
	t := &regions.Topology{Version: 1, Group: r.Source + "-" + r.Target, Mirroring: m.mirroring()}
	for i, name := range []string{r.Source, r.Target} {
		region := regions.Region{Name: name, Kind: regions.Kafka}
		region.Mirrors = []regions.Mirror{{Node: regions.Node{Name: name + "-mirror", HTTP: fmt.Sprint("127.0.0.1:", firstWorkerPort+i)}}}
		var credentials File
		if region.Bootstrap, credentials = m.cluster(side(i)); credentials.Data != nil {
			credentials.Name = name + ".client.properties"
			region.Properties, r.Credentials = credentials.Name, append(r.Credentials, credentials)
		}
		t.Regions, r.Worker = append(t.Regions, region), region.Mirrors[0].Name
	}
	if err := errors.Join(m.problems...); err != nil {
		return nil, err
	}
	if r.YAML, err = t.Marshal(); err != nil {
		return nil, err
	}
	if _, err := regions.Parse(r.YAML, ""); err != nil {
		return nil, fmt.Errorf("it would not give a valid configuration:\n%w", err)
	}
	m.explainRest()
	slices.SortStableFunc(m.notes, func(a, b Note) int { return cmp.Compare(a.Line, b.Line) })
	r.Notes = slices.Compact(m.notes)
	return r, nil
}

const (
	firstWorkerPort = 9101
	// maxNameBytes leaves room for two in the group's name.
	maxNameBytes = 31
)

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

func regionName(alias, fallback string) string {
	name := strings.Trim(unsafeInName.ReplaceAllString(alias, "-"), "._-")
	return cmp.Or(name[:min(len(name), maxNameBytes)], fallback)
}

func parse(data []byte) (properties.File, error) {
	text := strings.TrimSpace(textfile.Decode(data))
	if !strings.HasPrefix(text, "{") {
		return properties.Parse(data)
	}
	var values map[string]any
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.UseNumber(); decoder.Decode(&values) != nil || decoder.More() {
		return nil, errors.New("it begins like a connector's JSON, but is not one valid object; check it with jq")
	}
	if config, nested := values["config"].(map[string]any); nested {
		values = config
	}
	file, lines := properties.File{}, map[string]int{}
	for i, line := range bytes.Split([]byte(textfile.Decode(data)), []byte("\n")) {
		for _, key := range jsonKey.FindAllSubmatch(line, -1) {
			lines[string(key[1])] = i + 1
		}
	}
	for key, value := range values {
		if value != nil {
			text := strings.TrimSpace(fmt.Sprint(value))
			file[strings.ToLower(key)] = properties.Entry{Key: key, Value: text, Raw: text, Line: max(lines[key], 1)}
		}
	}
	return file, nil
}

var jsonKey = regexp.MustCompile(`"([^"]*)"\s*:`)

// take is the entry of the first key that the file has. It accounts for the others, which that overrides.
func (m *importer) take(keys ...string) (taken properties.Entry, found bool) {
	for _, key := range keys {
		key = strings.ToLower(key)
		e, has := m.file[key]
		switch {
		case !has:
			continue
		case !found:
			taken, found = e, true
		case e.Value != taken.Value && !m.accounted[key]:
			m.notes = append(m.notes, Note{e.Line, e.Key, fmt.Sprintf("line %d overrides it", taken.Line), true})
		}
		m.accounted[key] = true
	}
	return taken, found
}

var trailingComment = regexp.MustCompile(`(^|\s+)#.*$`)

// plain is take for a value that is no secret, and is needed now.
func (m *importer) plain(keys ...string) (properties.Entry, bool) {
	e, found := m.take(keys...)
	if bare := trailingComment.ReplaceAllString(e.Value, ""); bare != e.Value {
		e.Value = bare
		m.note(e, "the comment on this line is left out, though MirrorMaker 2 took it as part of the value")
	}
	value, err := m.file.Expand(e.Value, m.Folder)
	switch {
	case err != nil:
		m.refuse(e, "%w", err)
	case strings.Contains(value, "${") || strings.Contains(value, "{{"):
		m.refuse(e, "has a template's placeholder; import the file as MirrorMaker 2 gets it, filled in")
	case value != e.Value:
		m.note(e, "its provider was asked now, and the answer is written out")
	}
	e.Value = strings.TrimSpace(value)
	return e, found
}

// flag reads true or false.
func (m *importer) flag(fallback bool, keys ...string) (bool, properties.Entry) {
	e, found := m.plain(keys...)
	if !found {
		return fallback, e
	}
	on := strings.EqualFold(e.Value, "true")
	if !on && !strings.EqualFold(e.Value, "false") {
		m.refuse(e, "must be true or false")
	}
	return on, e
}

func (m *importer) note(e properties.Entry, format string, args ...any) {
	m.notes = append(m.notes, Note{Line: e.Line, Key: e.Key, Why: fmt.Sprintf(format, args...)})
}

// refuse keeps only the first problem of a line.
func (m *importer) refuse(e properties.Entry, format string, args ...any) {
	said := func(err error) bool {
		return strings.HasPrefix(err.Error(), fmt.Sprintf("line %d: %s ", e.Line, e.Key))
	}
	if !slices.ContainsFunc(m.problems, said) {
		m.problems = append(m.problems, e.Errorf(format, args...))
	}
}
