package mm2

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/properties"
	"github.com/holdfast/holdfast/regions"
)

// side is an end of the flow.
type side int

const (
	source side = iota
	target
)

func (s side) String() string { return [...]string{"source", "target"}[s] }

// clients are MirrorMaker 2's for a side, with first the one that carries the records.
func (s side) clients() []string {
	return [...][]string{{"consumer", "admin", "producer"}, {"producer", "admin", "consumer"}}[s]
}

// levels are the prefixes under which a client's setting may be, the strongest first.
func (f flow) levels(s side, client string) []string {
	own, cluster := s.String()+"."+client+".", s.String()+".cluster."
	carries := client == s.clients()[0]
	if f.connector {
		levels := []string{own}
		if carries {
			levels = append(levels, client+".override.")
		}
		if carries || client == "admin" {
			levels = append(levels, client+".")
		}
		// The worker, whose settings have no prefix, is at the target.
		if levels = append(levels, cluster); s == target {
			levels = append(levels, "")
		}
		return levels
	}
	alias, named := [...]string{f.source, f.target}[s]+".", f.String()+"."
	levels := []string{named + own, alias + client + "."}
	if carries {
		levels = append(levels, named+client+".override.", named+client+".")
	}
	return append(levels, named+cluster, alias, "")
}

func under(levels []string, key string) []string {
	keys := make([]string, len(levels))
	for i, level := range levels {
		keys[i] = strings.ToLower(level) + key
	}
	return keys
}

// cluster has no credentials for plain text.
func (m *importer) cluster(s side) (regions.Addresses, File) {
	levels := m.levelsWith(s, "bootstrap.servers")
	e, found := m.plain(under(levels, "bootstrap.servers")...)
	addresses := strings.FieldsFunc(e.Value, func(r rune) bool { return r == ',' || r == ' ' })
	if !found {
		key := [...]string{m.flow.source, m.flow.target}[s]
		if m.flow.connector {
			key = s.String() + ".cluster"
		}
		m.problems = append(m.problems, fmt.Errorf("the %s has no addresses; add %q", s, key+".bootstrap.servers"))
	} else if len(addresses) == 0 || slices.ContainsFunc(addresses, func(a string) bool {
		_, _, err := net.SplitHostPort(a[strings.LastIndex(a, "/")+1:])
		return err != nil || strings.ContainsAny(a, `="'@`)
	}) {
		m.refuse(e, "must be host:port, with commas between several, and no quotes")
	}
	m.noteOtherClients(s, "bootstrap.servers", e)
	return addresses, m.credentials(s)
}

// levelsWith are those of the first of a side's clients that has the key.
func (m *importer) levelsWith(s side, key string) []string {
	for _, client := range s.clients() {
		levels := m.flow.levels(s, client)
		if slices.ContainsFunc(under(levels, key), func(k string) bool { return m.file[k].Value != "" }) {
			return levels
		}
	}
	return m.flow.levels(s, s.clients()[0])
}

// noteOtherClients accounts for a key of the side's other clients.
func (m *importer) noteOtherClients(s side, key string, taken properties.Entry) {
	for _, client := range s.clients() {
		for _, k := range under(m.flow.levels(s, client), key) {
			e, has := m.file[k]
			if has && !m.accounted[k] && e.Value != taken.Value {
				m.note(e, "Holdfast has one client for the %s, which is set up like MirrorMaker 2's %s; give its user the rights of them all", s, s.clients()[0])
			}
			m.accounted[k] = true
		}
	}
}

// credentials keeps references to providers as they are, so that a secret stays where it is.
func (m *importer) credentials(s side) (file File) {
	levels := m.levelsWith(s, "security.protocol")
	protocol, _ := m.take(under(levels, "security.protocol")...)
	if protocol.Value == "" || strings.EqualFold(protocol.Value, "PLAINTEXT") {
		m.noteOtherClients(s, "security.protocol", protocol)
		return file
	}
	add := func(key string, e properties.Entry) {
		file.Data, file.Lines = append(file.Data, properties.Line(key, e.Value)...), append(file.Lines, e.Line)
	}
	taken := properties.File{}
	for _, key := range slices.Concat(auth.Keys, []string{"ssl.truststore.type", "ssl.keystore.type"}) {
		e, found := m.take(under(levels, key)...)
		if m.noteOtherClients(s, key, e); !found {
			continue
		}
		if key == "security.protocol" || key == "sasl.mechanism" {
			e.Value = trailingComment.ReplaceAllString(e.Value, "")
		}
		if strings.HasSuffix(key, ".location") && e.Value != "" && !filepath.IsAbs(e.Value) && !strings.HasPrefix(e.Value, "${") {
			m.note(e, "the path is relative, and is now looked for in the working directory and beside the new files")
		}
		taken[key] = e
		add(key, e)
	}
	for _, e := range m.file.Entries() {
		if key := strings.ToLower(e.Key); strings.HasPrefix(key, "config.providers") {
			m.accounted[key] = true
			add(e.Key, e)
		}
	}
	if err := auth.CheckLogin(taken); err != nil {
		m.note(protocol, "Holdfast cannot log in to the %s as it stands: %v", s, err)
	}
	slices.Sort(file.Lines)
	file.Lines = slices.Compact(file.Lines)
	return file
}
