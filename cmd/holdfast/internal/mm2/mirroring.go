package mm2

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/properties"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/regions"
)

const (
	everything = ".*"
	heartbeats = "heartbeats"
)

// What MirrorMaker 2 of Kafka 4 leaves out unless it is given a list.
var (
	topicsExcluded  = regions.Patterns{`mm2.*\.internal`, `.*\.replica`, `__.*`}
	groupsExcluded  = regions.Patterns{`console-consumer-.*`, `connect-.*`, `__.*`}
	configsExcluded = regions.Patterns{
		`(leader|follower)\.replication\.throttled\.replicas`, `message\.timestamp\.difference\.max\.ms`, `message\.timestamp\.type`,
		`unclean\.leader\.election\.enable`, `min\.insync\.replicas`,
	}
)

func (m *importer) mirroring() regions.Mirroring {
	out := regions.Mirroring{Topics: m.choice("topics", topicsExcluded), Groups: m.choice("groups", groupsExcluded)}
	out.Configs.Exclude = m.excluded("config.properties", configsExcluded)
	if e, _ := m.take(m.flow.keys("topics")...); slices.Contains(out.Topics.Exclude, everything) {
		m.note(e, "no topic is chosen, so nothing would be copied")
	}
	m.names(&out)

	if on, e := m.flag(true, m.flow.keys("emit.heartbeats.enabled")...); on && !slices.Contains(out.Topics.Include, heartbeats) {
		out.Topics.Exclude = append(out.Topics.Exclude, heartbeats)
		m.notes = append(m.notes, Note{e.Line, cmp.Or(e.Key, "emit.heartbeats.enabled"), "Holdfast writes no heartbeats, and leaves out the topic of that name", true})
	}
	if on, _ := m.flag(true, m.flow.keys("sync.topic.acls.enabled")...); !on {
		out.ACLs = regions.Off
	}
	if on, e := m.flag(true, m.flow.keys("sync.topic.configs.enabled")...); !on {
		out.Configs.Include = regions.Patterns{`cleanup\.policy`, `max\.message\.bytes`}
		m.note(e, "cleanup.policy and max.message.bytes still follow, since without them the target would drop or refuse records")
	}
	if on, e := m.flag(false, m.flow.keys("sync.group.offsets.enabled")...); !on && !slices.Contains(out.Groups.Exclude, everything) {
		e.Key = cmp.Or(e.Key, "sync.group.offsets.enabled")
		m.note(e, "it was off, but Holdfast moves the offsets of groups that are idle in the target; to move none, add .* to mirroring.groups.exclude")
	}
	return out
}

// allBut is Java's way to include every name but some. Go's expressions cannot look ahead.
var allBut = regexp.MustCompile(`^\^?\(\?!(.+)\)\.[*+]\$?$`)

func (m *importer) choice(key string, defaults regions.Patterns) regions.Choice {
	c := regions.Choice{Exclude: m.excluded(key, defaults)}
	e, found := m.plain(m.flow.keys(key)...)
	include := scope.Split(e.Value)
	switch {
	case !found || slices.Contains(include, everything):
	case len(include) == 0:
		c.Exclude = regions.Patterns{everything}
	case len(include) == 1 && allBut.MatchString(include[0]):
		but := m.checked(e, regions.Patterns{allBut.FindStringSubmatch(include[0])[1]})
		c.Exclude = append(c.Exclude, "(?:"+but[0]+").*")
	default:
		c.Include = m.checked(e, include)
	}
	return c
}

func (m *importer) excluded(key string, defaults regions.Patterns) regions.Patterns {
	e, found := m.plain(m.flow.keys(key+".exclude", key+".blacklist")...)
	if !found {
		return slices.Clone(defaults)
	}
	return m.checked(e, scope.Split(e.Value))
}

// checked refuses what it cannot carry over, since leaving a pattern out would change what is copied.
func (m *importer) checked(e properties.Entry, patterns regions.Patterns) regions.Patterns {
	for i, p := range patterns {
		if _, err := scope.Whole(p); err != nil || strings.Contains(p, "&&") {
			m.refuse(e, "has a pattern, number %d, that is not a regular expression of Go's; write .* for any text, and exclude names rather than look ahead or behind", i+1)
		} else if strings.ContainsAny(p, `"'=`) {
			m.refuse(e, "has a pattern, number %d, with quotes or another setting in it; check the line's end", i+1)
		}
	}
	return patterns
}

// names follows the replication policy.
func (m *importer) names(out *regions.Mirroring) {
	policy, _ := m.plain(m.flow.keys("replication.policy.class")...)
	or := func(key, fallback string) string {
		if e, found := m.plain(m.flow.keys(key)...); found {
			return e.Value
		}
		return fallback
	}
	separator, source, target := or("replication.policy.separator", "."), or("source.cluster.alias", m.flow.source), or("target.cluster.alias", m.flow.target)
	switch class := policy.Value[strings.LastIndex(policy.Value, ".")+1:]; class {
	case "", "DefaultReplicationPolicy":
		out.Rename.Prefix = source + separator
		// These came from the target, and MirrorMaker 2 does not send them back.
		if separator != "" && target != "" {
			out.Topics.Exclude = append(out.Topics.Exclude, "(.*"+regexp.QuoteMeta(separator)+")?"+regexp.QuoteMeta(target+separator)+".*")
		}
	case "IdentityReplicationPolicy", "LegacyReplicationPolicy":
	default:
		if m.Prefix == nil {
			m.refuse(policy, "is not one of Kafka's, so the topics' names in the target are unknown; give --prefix with what goes before them, or --prefix= if they stay the same")
		}
	}
	if m.Prefix != nil {
		out.Rename.Prefix = *m.Prefix
	}
}
