package regions

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/valid"
)

const maxPatterns = 10_000

// The values of Mirroring.ACLs.
const (
	On  = "on"
	Off = "off"
)

// Mirroring says what a pair copies. It speaks of topics by their names in the first cluster.
type Mirroring struct {
	Topics  Choice `yaml:"topics,omitempty"`
	Groups  Choice `yaml:"groups,omitempty"`
	Configs Choice `yaml:"configs,omitempty"`
	// ACLs is On, the default, or Off.
	ACLs   string `yaml:"acls,omitempty"`
	Rename Rename `yaml:"rename,omitempty"`
}

// Patterns are regular expressions that match whole names. The file has a list, or a single one.
type Patterns []string

// Choice takes the names that are included, as all are by default, and are not excluded.
type Choice struct {
	Include Patterns `yaml:"include,omitempty"`
	Exclude Patterns `yaml:"exclude,omitempty"`
}

// Rename gives topics their names in the second cluster.
type Rename struct {
	// Prefix goes before each name that Topics lacks.
	Prefix string `yaml:"prefix,omitempty"`
	// Topics has each new name by the old.
	Topics map[string]string `yaml:"topics,omitempty"`
}

// renameOf keys the origin of an entry of Rename.Topics, which has no address.
type renameOf string

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

func (v *validator) mirroring(m *Mirroring) {
	for _, p := range []*Patterns{&m.Topics.Include, &m.Topics.Exclude, &m.Groups.Include, &m.Groups.Exclude, &m.Configs.Include, &m.Configs.Exclude} {
		v.patterns(p, p != &m.Groups.Include && p != &m.Groups.Exclude)
	}
	for _, p := range []*Patterns{&m.Topics.Include, &m.Groups.Include, &m.Configs.Include} {
		if v.origins[p].given && len(*p) == 0 {
			v.report(p, "include is empty; leave it out to take all, or write `exclude: .*` to take none")
		}
	}
	if on, known := switches[strings.ToLower(m.ACLs)]; known && on {
		m.ACLs = On
	} else if known {
		m.ACLs = Off
	}
	v.choice(&m.ACLs, "mirroring.acls", On, Off)
	v.rename(&m.Rename)
}

func (v *validator) patterns(p *Patterns, noCommas bool) {
	key := v.origins[p].key
	if len(*p) > maxPatterns {
		v.report(p, "%s has over %d patterns; let one match many names", key, maxPatterns)
		return
	}
	for i, pattern := range *p {
		at := &(*p)[i]
		if _, err := scope.Whole(pattern); err != nil {
			v.report(at, "%s %q is not a regular expression (%v); write .* for any text, and exclude names rather than look ahead", key, pattern, err)
		} else if noCommas && len(scope.Split(pattern)) > 1 {
			v.report(at, "%s %q has a comma, which no name has; make a list, or join the patterns with |", key, pattern)
		}
	}
}

func (v *validator) rename(r *Rename) {
	const letters = "a-z, A-Z, 0-9, '.', '_' and '-'"
	if r.Prefix != "" && (!topicName.MatchString(r.Prefix) || len(r.Prefix) >= stream.MaxTopicName || strings.HasPrefix(r.Prefix, "__")) {
		v.report(&r.Prefix, "%s %q cannot begin a topic's name; use %s, and not __ first", v.origins[&r.Prefix].key, r.Prefix, letters)
	}
	homes := map[string]string{}
	for _, home := range slices.Sorted(maps.Keys(r.Topics)) {
		away := r.Topics[home]
		for _, name := range []string{home, away} {
			if !topicName.MatchString(name) || len(name) > stream.MaxTopicName || name == "." || name == ".." || !(scope.Scope{}).TakesTopic(name) {
				v.report(renameOf(home), "%q cannot be a mirrored topic's name; use up to %d of %s, and not __ first", name, stream.MaxTopicName, letters)
			}
		}
		// Kafka's metrics spell . as _, so it refuses names that differ only there.
		like := strings.ReplaceAll(away, ".", "_")
		if other, taken := homes[like]; taken {
			v.report(renameOf(home), "topics %q and %q would both become %q; give each a name of its own", other, home, away)
		}
		homes[like] = home
	}
}

func (m Mirroring) scope() (scope.Scope, error) {
	var problems []error
	compile := func(patterns Patterns) (compiled []*regexp.Regexp) {
		for _, p := range patterns {
			r, err := scope.Whole(p)
			if compiled = append(compiled, r); err != nil {
				problems = append(problems, valid.Errorf("pattern %q: %v", p, err))
			}
		}
		return compiled
	}
	s := scope.Scope{
		Topics:  scope.Filter{Include: compile(m.Topics.Include), Exclude: compile(m.Topics.Exclude)},
		Groups:  scope.Filter{Include: compile(m.Groups.Include), Exclude: compile(m.Groups.Exclude)},
		Configs: scope.Filter{Include: compile(m.Configs.Include), Exclude: compile(m.Configs.Exclude)},
		NoACLs:  m.ACLs == Off,
		Names:   scope.Names{Prefix: m.Rename.Prefix, Renamed: m.Rename.Topics},
	}
	return s, errors.Join(problems...)
}
