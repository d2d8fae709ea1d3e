package mm2

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxClusters = 64

// flow is a direction between two aliases. A connector's file has one, and no key names it.
type flow struct {
	source, target string
	connector      bool
}

func (f flow) String() string { return f.source + "->" + f.target }

// keys are where a flow's setting may be, under any of its names, the strongest first.
func (f flow) keys(names ...string) []string {
	var keys []string
	for _, name := range names {
		if !f.connector {
			keys = append(keys, f.String()+"."+name)
		}
		keys = append(keys, name)
	}
	return keys
}

var (
	bootstrapKey = regexp.MustCompile(`(?i)^([^>]+)\.bootstrap\.servers$`)
	clientLevel  = regexp.MustCompile(`(?i)(^|\.)(consumer|producer|admin|override|cluster)$`)
)

func (m *importer) chooseFlow() error {
	if err := m.findAliases(); err != nil {
		return err
	}
	var all []flow
	for _, source := range m.aliases {
		for _, target := range m.aliases {
			if f := (flow{source: source, target: target}); source != target {
				if on, _ := m.flag(false, f.String()+".enabled"); on {
					m.flows = append(m.flows, f)
				}
				all = append(all, f)
			}
		}
	}
	if err := errors.Join(m.problems...); err != nil {
		return err
	}
	if _, has := m.file["source.cluster.bootstrap.servers"]; len(m.flows) == 0 && (has || m.file["connector.class"].Value != "") {
		source, _ := m.plain("source.cluster.alias")
		target, _ := m.plain("target.cluster.alias")
		m.flows = []flow{{cmp.Or(source.Value, "source"), cmp.Or(target.Value, "target"), true}}
		all = m.flows
	}
	if len(all) == 0 {
		return errors.New("it does not name two clusters; give MirrorMaker 2's file, with `clusters = A, B` and A.bootstrap.servers, or a connector's, with source.cluster.bootstrap.servers")
	}

	// Naming both ends also picks a flow that is not enabled.
	choices := m.flows
	if m.Source != "" && m.Target != "" {
		choices = all
	}
	choices = slices.DeleteFunc(slices.Clone(choices), func(f flow) bool {
		return !strings.EqualFold(cmp.Or(m.Source, f.source), f.source) || !strings.EqualFold(cmp.Or(m.Target, f.target), f.target)
	})
	switch {
	case len(choices) == 1:
		m.flow = choices[0]
		m.noteOtherFlows()
		return nil
	case len(m.flows) == 0:
		return fmt.Errorf("no flow is enabled, as by `%s.enabled = true`; choose one with --source and --target, among %q", all[0], m.aliases)
	case len(choices) == 0:
		return fmt.Errorf("it has no such flow; those that are enabled are %q", m.flows)
	case len(choices) == 2 && choices[0] == choices[1].reversed():
		return fmt.Errorf("it is active/active, with %q, and Holdfast has one active cluster for each topic; choose the direction with --source and --target", choices)
	}
	return fmt.Errorf("it has the flows %q, and a configuration is for one; choose it with --source and --target", choices)
}

func (f flow) reversed() flow { return flow{source: f.target, target: f.source} }

// findAliases also takes those that have addresses but were left out of the list.
func (m *importer) findAliases() error {
	listed, _ := m.plain("clusters")
	names := strings.Split(listed.Value, ",")
	for _, e := range m.file.Entries() {
		if match := bootstrapKey.FindStringSubmatch(e.Key); match != nil && !clientLevel.MatchString(match[1]) {
			names = append(names, match[1])
		}
	}
	for _, name := range names {
		name = strings.TrimSpace(name)
		if name != "" && !slices.ContainsFunc(m.aliases, func(a string) bool { return strings.EqualFold(a, name) }) {
			if m.aliases = append(m.aliases, name); len(m.aliases) > maxClusters {
				return fmt.Errorf("it has over %d clusters; remove those of other flows", maxClusters)
			}
		}
	}
	return nil
}

func (m *importer) noteOtherFlows() {
	for _, f := range m.flows {
		switch e := m.file[strings.ToLower(f.String())+".enabled"]; f {
		case m.flow:
		case m.flow.reversed():
			m.note(e, "active/active is not carried over: Holdfast has one active cluster for each topic, and copies back only after a switchover or failover")
		default:
			m.note(e, "another flow, which needs a configuration of its own: import it with --source and --target")
		}
	}
}
