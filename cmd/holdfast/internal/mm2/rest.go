package mm2

import (
	"regexp"
	"slices"
	"strings"
)

// reasons say why a key is not carried over. The first that matches the key's end holds.
var reasons = []struct {
	key      *regexp.Regexp
	why      string
	harmless bool
}{
	{ending(`(transforms|predicates)(\..*)?`), "Holdfast copies records unchanged, and has no transforms", false},
	{ending(`(topic|group|config\.property)\.filter\.class`), "Holdfast runs no Java classes: say the same with patterns under mirroring", false},
	{ending(`auto\.offset\.reset`), "Holdfast copies all that the source retains, from the start", false},
	{ending(`errors\..*`), "Holdfast skips no record: a partition that cannot be copied stops, and status says why", false},
	{ending(`use\.defaults\.from`), "Holdfast has its own rules for settings that a topic leaves to the cluster: see docs/apache-kafka.md", false},
	{ending(`sasl\.(kerberos|oauthbearer|login|client\.callback)\..*`), "only PLAIN and SCRAM are supported, with no Java classes", false},
	{ending(`ssl\.(protocol|enabled\.protocols|cipher\.suites)`), "Holdfast uses TLS 1.2 or 1.3, with Go's ciphers", true},
	{ending(`(ssl|sasl|security)\..*`), "no client of this flow uses it, or Holdfast has no such setting; it is in none of the new files", false},
	{ending(`(storage|topic)\.replication\.factor|(offset|config|status)\.storage\..*|offset-syncs\..*|offset\.(lag|flush)\..*`), "Holdfast keeps its state in a topic of its own", true},
	{ending(`replication\.factor`), "a new topic gets as many replicas as it has in the source, as far as the target allows", false},
	{ending(`refresh\.(topics|groups)\.enabled`), "Holdfast always follows new topics and groups", true},
	{ending(`interval\.seconds`), "Holdfast follows within seconds", true},
	{ending(`(emit\.)?(heartbeats|checkpoints?)\..*|emit\.offset-syncs\..*`), "Holdfast writes no heartbeats or checkpoints: see `holdfast status`, `lag` and `offsets translate`", true},
	{ending(`exactly\.once\..*|isolation\.level|enable\.idempotence|acks|transaction\..*`), "Holdfast always copies each committed record once", true},
	{ending(`compression\.type|batch\.size|linger\.ms|buffer\.memory|max\.request\.size|.*fetch\..*|max\.poll\..*`), "Holdfast passes batches on as they are, and sizes its own requests", true},
	{ending(`(consumer|producer|admin)\..*|.*\.(ms|bytes)|retries|client\..*|metrics?\..*`), "it tunes a Java client", true},
	{
		ending(`tasks?\..*|name|connector\..*|group\.id|.*converter(\..*)?|plugin\..*|listeners(\..*)?|rest\..*|dedicated\.mode\..*|config\.providers.*|topic\.creation\..*`),
		"it is for Kafka Connect, which Holdfast does not use", true,
	},
}

func ending(pattern string) *regexp.Regexp { return regexp.MustCompile(`(^|\.)(` + pattern + `)$`) }

// likeKey tells a key from a piece of a secret that has slipped onto a line of its own.
var likeKey = regexp.MustCompile(`^([\w>-]+(\.[\w>-]+)+|name|transforms|predicates|listeners|acks|retries)$`)

// explainRest gives each key that is not yet accounted for a note.
func (m *importer) explainRest() {
	for _, e := range m.file.Entries() {
		key := strings.ToLower(e.Key)
		if m.accounted[key] {
			continue
		}
		n := Note{Line: e.Line, Key: e.Key, Why: "Holdfast knows no such setting, at least in this place"}
		if !likeKey.MatchString(key) || e.Value == "" && !m.known(key) {
			n.Key, n.Why = "", "this is no setting: if it continues the line before, end that with a backslash"
		} else if m.foreign(key) {
			n.Why, n.Harmless = "it is for another flow or cluster", true
		} else {
			for _, r := range slices.Backward(reasons) {
				if r.key.MatchString(key) {
					n.Why, n.Harmless = r.why, r.harmless
				}
			}
		}
		m.notes = append(m.notes, n)
	}
}

func (m *importer) known(key string) bool {
	for _, r := range reasons {
		if r.key.MatchString(key) {
			return true
		}
	}
	return m.foreign(key)
}

// foreign reports whether a key is under another of the file's flows or clusters.
func (m *importer) foreign(key string) bool {
	under := func(name string) bool { return strings.HasPrefix(key, strings.ToLower(name)+".") }
	if m.flow.connector || under(m.flow.String()) || under(m.flow.source) || under(m.flow.target) {
		return false
	}
	for _, source := range m.aliases {
		if under(source) || strings.HasPrefix(key, strings.ToLower(source)+"->") && slices.ContainsFunc(m.aliases, func(target string) bool { return under(source + "->" + target) }) {
			return true
		}
	}
	return false
}
