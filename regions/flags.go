package regions

import (
	"reflect"
	"slices"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/scope"
)

// The regions of a topology that comes from flags.
const (
	fromRegion = "source"
	toRegion   = "target"
)

// Reach is one Kafka cluster, from the flags --bootstrap and --properties. The second may be empty.
func Reach(bootstrap, properties string) (kafka.Endpoint, error) {
	r := Region{Name: bootstrap, Kind: Kafka}
	r.Bootstrap, r.Properties = Addresses{bootstrap}, properties
	v := newValidator(&source{origins: map[any]origin{
		&r.Bootstrap: {key: "--bootstrap", given: true}, &r.Properties: {key: "--properties", given: properties != ""},
	}}, ".")
	v.access(&r.Access, "--bootstrap")
	if err := v.err(); err != nil {
		return kafka.Endpoint{}, err
	}
	return new(Topology).endpoint(r)
}

// ParseFlags validates the command's flags as Parse does a file. Its regions are named source and target.
func ParseFlags(f scope.Flags) (*Topology, error) {
	t := &Topology{Version: fileVersion, Group: "mirror", Regions: []Region{{Name: fromRegion, Kind: Kafka}, {Name: toRegion, Kind: Kafka}}}
	from, to, m := &t.Regions[0], &t.Regions[1], &t.Mirroring
	from.Bootstrap, from.Properties = Addresses{f.From}, f.FromProperties
	to.Bootstrap, to.Properties = Addresses{f.To}, f.ToProperties
	m.Rename.Prefix = f.Prefix

	v := newValidator(&source{origins: map[any]origin{}}, ".")
	for at, flag := range map[any]string{
		&from.Bootstrap: "--from", &from.Properties: "--from-properties", &to.Bootstrap: "--to", &to.Properties: "--to-properties", &m.Rename.Prefix: "--prefix",
	} {
		v.origins[at] = origin{key: flag, given: !reflect.ValueOf(at).Elem().IsZero()}
	}
	for _, p := range []struct {
		flag  string
		lists []string
		at    *Patterns
	}{
		{"--topics", f.Topics, &m.Topics.Include}, {"--exclude-topics", f.ExcludeTopics, &m.Topics.Exclude},
		{"--groups", f.Groups, &m.Groups.Include}, {"--exclude-groups", f.ExcludeGroups, &m.Groups.Exclude},
		{"--exclude-configs", f.ExcludeConfigs, &m.Configs.Exclude},
	} {
		v.origins[p.at] = origin{key: p.flag}
		for _, list := range p.lists {
			patterns := scope.Split(list)
			if *p.at = slices.Concat(*p.at, patterns); len(patterns) == 0 {
				v.report(p.at, "%s is empty; give it a regular expression, or leave it out", p.flag)
			}
		}
	}
	if f.NoACLs {
		m.ACLs, v.origins[&m.ACLs] = Off, origin{given: true}
	}
	v.access(&from.Access, "--from")
	// Addresses in common are for the clusters' ids to refuse, as a loop.
	clear(v.claimed)
	v.access(&to.Access, "--to")
	v.pair(t)
	v.policy(t)
	if err := v.err(); err != nil {
		return nil, err
	}
	return t, nil
}
