package regions

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// maxValues bounds the work that aliases can multiply.
const maxValues = 100_000

// decode fills v from n. It stands in for the library's decoder because it records each value's
// line, ignores the letter case of keys, and carries on past a problem.
func (s *source) decode(n *yaml.Node, v reflect.Value, key string, line int) {
	n = resolve(n)
	if s.values++; s.values > maxValues {
		return
	}
	// Were an empty section taken for none, a slip of indentation would turn security off.
	if v.Type() == reflect.TypeFor[*Security]() && n.Kind == yaml.ScalarNode {
		s.absent(v, origin{key: key, line: line})
		s.report(v.Addr().Interface(), "security needs keys below it; write `security: {certificates: certs}`, or remove the line to go without")
		return
	}
	if isNull(n) {
		s.absent(v, origin{key: key, line: line})
		if v.Type() == reflect.TypeFor[*TLS]() {
			s.report(v.Addr().Interface(), "tls has no value; write `tls: true` or `tls: false`, or give it keys such as ca_file")
		}
		return
	}
	// TLS with every default is `tls: true`.
	if v.Type() == reflect.TypeFor[*TLS]() && n.Kind == yaml.ScalarNode {
		if on, known := switches[strings.ToLower(strings.TrimSpace(n.Value))]; on {
			n = &yaml.Node{Kind: yaml.MappingNode}
		} else if known {
			s.origins[v.Addr().Interface()] = origin{key: key, line: line, given: true}
			return
		}
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	at := v.Addr().Interface()
	s.origins[at] = origin{key: key, line: line, given: true}

	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[map[string]string]():
		s.decodeRenames(n, at.(*map[string]string), key)
	case n.Kind == yaml.ScalarNode && (v.Type() == reflect.TypeFor[Addresses]() || v.Type() == reflect.TypeFor[Patterns]()):
		s.decode(&yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{n}}, v, key, line)
	case n.Kind == yaml.ScalarNode && v.Type() == reflect.TypeFor[[]string]():
		s.decode(listOf(n, key), v, key, line)
	case kind == reflect.Struct && n.Kind == yaml.MappingNode:
		fields := fieldsOf(v)
		for _, f := range fields {
			s.absent(f.value, origin{key: f.key, line: line})
		}
		s.decodeFields(n, fields, key)
	case kind == reflect.Struct:
		s.report(at, "%s must be `key: value` pairs; its keys are %s", key, strings.Join(keysOf(fieldsOf(v)), ", "))
		s.absent(v, s.origins[at])
	case kind == reflect.Slice && n.Kind == yaml.SequenceNode:
		items := slices.DeleteFunc(slices.Clone(n.Content), isNull)
		if len(items) > 0 {
			v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		}
		for i, item := range items {
			s.decode(item, v.Index(i), "an entry of "+key, item.Line)
		}
	case kind == reflect.Slice:
		s.report(at, "%s must be a list; begin each entry with `- `", key)
	case n.Kind != yaml.ScalarNode:
		s.report(at, "%s must be a single value; put it after the colon, in quotes if it has brackets", key)
	default:
		s.decodeScalar(strings.TrimSpace(n.Value), v, key)
	}
}

// listOf parts one string at its commas. A principal has commas of its own, so Kafka parts those at semicolons.
func listOf(n *yaml.Node, key string) *yaml.Node {
	list, separator := &yaml.Node{Kind: yaml.SequenceNode}, ","
	if key == "super_users" {
		separator = ";"
	}
	for item := range strings.SplitSeq(n.Value, separator) {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: item, Line: n.Line})
	}
	return list
}

// switches are the words for on and off.
var switches = map[string]bool{"on": true, "true": true, "yes": true, "off": false, "false": false, "no": false}

func (s *source) decodeRenames(n *yaml.Node, at *map[string]string, key string) {
	if n.Kind != yaml.MappingNode {
		s.report(at, "%s must be `old name: new name` pairs", key)
		return
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if *at == nil {
			*at = map[string]string{}
		}
		home, away := strings.TrimSpace(resolve(pair[0]).Value), strings.TrimSpace(resolve(pair[1]).Value)
		if first, twice := s.origins[renameOf(home)]; twice {
			s.reportLine(pair[0].Line, "topic %q is already renamed on line %d; remove one", home, first.line)
			continue
		}
		(*at)[home], s.origins[renameOf(home)] = away, origin{line: pair[0].Line, given: true}
	}
}

func (s *source) decodeScalar(text string, v reflect.Value, key string) {
	switch at := v.Addr().Interface().(type) {
	case *string:
		*at = text
	case *bool:
		if *at = strings.EqualFold(text, "true"); !*at && !strings.EqualFold(text, "false") {
			s.report(at, "%s is %q; use true or false", key, text)
		}
	case *time.Duration:
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if err != nil {
			s.report(at, "%s %q is not a duration; write a number and a unit, such as 1500ms, 10s or 2m", key, text)
		}
		*at = d
	case *Rate:
		rate, err := ParseRate(text)
		if err != nil {
			s.report(at, "%s %q %v", key, text, err)
		}
		*at = rate
	default:
		// Always decimal: YAML would read 010 as 8.
		i, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			s.report(at, "%s %q is not a whole number in range; write plain digits, such as 3", key, text)
			return
		}
		v.SetInt(i)
	}
}

// decodeFields gives each field its first value: the mapping's own, then those merged in with <<.
func (s *source) decodeFields(n *yaml.Node, fields []field, owner string) {
	keys := keysOf(fields)
	lines := map[string]int{}
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		if s.values++; s.values > maxValues {
			return
		}
		name, value := resolve(pair[0]), resolve(pair[1])
		key := strings.ToLower(strings.TrimSpace(name.Value))
		switch i := slices.Index(keys, key); {
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case name.Tag == "!!merge":
			merged = append(merged, value)
		case i < 0:
			s.reportUnknown(name, key, fields, owner)
		case lines[key] != 0:
			s.reportLine(name.Line, "%s is already set on line %d; remove one, or begin a new entry with `- `", key, lines[key])
		default:
			lines[key] = name.Line
			if !fields[i].set {
				fields[i].set = true
				s.decode(value, fields[i].value, key, name.Line)
			}
		}
	}
	for _, m := range merged {
		if resolve(m).Kind != yaml.MappingNode {
			s.reportLine(m.Line, "<< merges only `key: value` pairs; give it an alias of some")
			continue
		}
		s.decodeFields(resolve(m), fields, owner)
	}
}

func (s *source) reportUnknown(name *yaml.Node, key string, fields []field, owner string) {
	keys := keysOf(fields)
	meant, elsewhere := nearest(key, keys), ""
	if len(s.problems) <= maxProblems { // The rest are only counted.
		if homes := homesOf(key); len(homes) > 0 {
			elsewhere = " (it is a key of " + strings.Join(homes, ", ") + ")"
		}
	}
	if meant == "" {
		s.reportLine(name.Line, "unknown key %q in %s%s; the keys here are %s", name.Value, owner, elsewhere, strings.Join(keys, ", "))
		return
	}
	s.reportLine(name.Line, "unknown key %q in %s%s; did you mean %q?", name.Value, owner, elsewhere, meant)
	// One slip is one problem: do not call the key that was meant missing as well.
	if f := fields[slices.Index(keys, meant)]; !f.set {
		s.absent(f.value, origin{key: meant, line: name.Line, broken: true})
	}
}

// absent records the origin of a value that the file does not give, and of everything within it.
func (s *source) absent(v reflect.Value, o origin) {
	o.given = false
	s.origins[v.Addr().Interface()] = o
	if v.Kind() == reflect.Struct {
		for _, f := range fieldsOf(v) {
			o.key = f.key
			s.absent(f.value, o)
		}
	}
}

type field struct {
	key   string
	value reflect.Value
	set   bool
}

// fieldsOf lists a struct's fields by their yaml tags, with embedded structs inlined.
func fieldsOf(v reflect.Value) []field {
	var fields []field
	for i := range v.NumField() {
		f := v.Type().Field(i)
		switch key, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); {
		case f.Anonymous:
			fields = append(fields, fieldsOf(v.Field(i))...)
		case key != "-":
			fields = append(fields, field{key: key, value: v.Field(i)})
		}
	}
	return fields
}

func keysOf(fields []field) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return keys
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// isNull counts the empty string too: both mean that no value is given.
func isNull(n *yaml.Node) bool {
	n = resolve(n)
	return n.Kind == yaml.ScalarNode && (n.Tag == "!!null" || strings.TrimSpace(n.Value) == "")
}
