package regions

import (
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/valid"
)

const (
	fileVersion = 1
	maxBrokerID = 9999
	maxClusters = 3
	pairSides   = 2
)

// validator checks a decoded Topology, and fills in its defaults on the way.
type validator struct {
	*source
	folder  string            // of the file
	claimed map[[2]string]int // the line that first used a value, by kind and value
	folders map[string][]*string
}

func newValidator(s *source, folder string) *validator {
	return &validator{source: s, folder: folder, claimed: map[[2]string]int{}, folders: map[string][]*string{}}
}

func validate(s *source, t *Topology, folder string) {
	v := newValidator(s, folder)
	if v.require(&t.Version, "the file", "1") && t.Version != fileVersion {
		v.report(&t.Version, "version %d is unknown; write `version: %d`", t.Version, fileVersion)
	}
	if v.require(&t.Group, "the file", "orders") {
		v.name(&t.Group)
	}
	for i := range t.Regions {
		v.region(&t.Regions[i])
	}
	for i := range t.ExternalEtcd {
		v.address(&t.ExternalEtcd[i], "external_etcd")
	}
	if v.require(&t.Regions, "the file", "[{name: east, brokers: …}]") {
		if t.Paired() {
			v.pair(t)
		} else if !v.misread(t, func(r *Region) any { return &r.Kind }) {
			v.clusters(t)
			v.controllers(t)
			v.etcd(t)
			v.unpaired(t)
		}
	}
	v.listeners(t)
	v.security(t)
	v.webhooks(t)
	v.objectStores(t)
	v.policy(t)
}

func (v *validator) region(r *Region) {
	if v.require(&r.Name, "this region", "east") && v.name(&r.Name) {
		v.unique(&r.Name, "region name", r.Name)
	}
	v.kind(r)
	if v.origins[&r.Mode].given {
		if v.choice(&r.Mode, "mode", Sync, Async); len(r.Brokers) == 0 && !v.origins[&r.Brokers].broken {
			v.report(&r.Mode, "region %q has no brokers, so it is never a standby with a mode; remove `mode:`", r.Name)
		}
	}
	for i := range r.Brokers {
		b := &r.Brokers[i]
		who := v.node(&b.Node, "broker", r)
		if v.require(&b.ID, who, "1") {
			if b.ID < 0 || b.ID > maxBrokerID {
				v.report(&b.ID, "broker id %d is out of range; use 0 to %d", b.ID, maxBrokerID)
			}
			v.unique(&b.ID, "broker id", fmt.Sprint(b.ID))
		}
		v.address(&b.Address, who)
		v.dataDir(&b.DataDir, who, v.address(&b.Link, who))
	}
	for i := range r.Mirrors {
		v.node(&r.Mirrors[i].Node, "mirror worker", r)
	}
	v.gateways(r)
	if c := r.Controller; c != nil {
		v.address(&c.Link, v.node(&c.Node, "controller", r))
	}
	if m := r.Etcd; m != nil {
		who := v.node(&m.Node, "etcd member", r)
		v.address(&m.Client, who)
		v.dataDir(&m.DataDir, who, v.address(&m.Peer, who))
	}
}

// node returns what to call the node in messages.
func (v *validator) node(n *Node, role string, r *Region) string {
	who := "this " + role
	if v.require(&n.Name, who, "east-1") && v.name(&n.Name) {
		v.unique(&n.Name, "name", n.Name)
		who = role + " " + n.Name
	}
	n.Region = r.Name
	if v.origins[&n.Zone].given {
		v.name(&n.Zone)
	} else {
		n.Zone = r.Name
	}
	v.address(&n.HTTP, who)
	return who
}

func (v *validator) name(at *string) bool {
	if !valid.Name(*at) {
		v.report(at, "%s %q is not safe in keys and paths; use %s", v.origins[at].key, *at, valid.NameRule)
		return false
	}
	return true
}

// unique ignores letter case, as host names and some file systems do.
func (v *validator) unique(at any, kind, value string) {
	key := [2]string{kind, strings.ToLower(value)}
	if line, taken := v.claimed[key]; taken {
		v.report(at, "%s %s is already used on line %d; choose another", kind, value, line)
		return
	}
	v.claimed[key] = v.origins[at].line
}

// misread says whether some region has a problem at the value that pick selects. What then seems to
// be missing is probably only misspelt.
func (v *validator) misread(t *Topology, pick func(*Region) any) bool {
	for i := range t.Regions {
		if v.origins[pick(&t.Regions[i])].broken {
			return true
		}
	}
	return false
}

func (v *validator) clusters(t *Topology) {
	total, seen := len(t.Clusters()), 0
	if total == 0 && !v.misread(t, func(r *Region) any { return &r.Brokers }) {
		v.reportLine(v.origins[&t.Regions].line, "no region has brokers; list at least one under `brokers:`")
	}
	for i := range t.Regions {
		r := &t.Regions[i]
		if len(r.Brokers) == 0 {
			if len(r.Mirrors) > 0 && !v.origins[&r.Brokers].broken {
				v.report(&r.Mirrors, "region %q has mirror workers but no brokers to mirror to; move them to a region with brokers", r.Name)
			}
			continue
		}
		if seen++; seen > maxClusters {
			v.report(&r.Brokers, "region %q would be cluster %d, and a group has at most %d; remove its brokers to make it a witness", r.Name, seen, maxClusters)
		} else if total > 1 && len(r.Mirrors) == 0 {
			v.report(&r.Mirrors, "region %q has no mirror workers, so it could never be a standby; list at least one under `mirrors:`", r.Name)
		}
	}
}

func (v *validator) controllers(t *Topology) {
	switch n, line := len(t.Controllers()), v.origins[&t.Regions].line; {
	case v.misread(t, func(r *Region) any { return &r.Controller }):
	case n == 0:
		v.reportLine(line, "no region has a controller, so no partition would get a leader; add `controller:` to each region")
	case n == 1 && len(t.Clusters()) > 1:
		v.reportLine(line, "several clusters need at least two controllers, so that one outlives the loss of a region; add `controller:` to each region")
	}
}

func (v *validator) etcd(t *Topology) {
	switch members, external := t.EtcdMembers(), len(t.ExternalEtcd) > 0; {
	case external && len(members) > 0:
		v.reportLine(v.origins[&t.ExternalEtcd].line, "etcd is both external and embedded (in region %q); remove external_etcd, or every region's `etcd:`", members[0].Region)
	case external || len(members) > 0:
	case !v.misread(t, func(r *Region) any { return &r.Etcd }):
		v.report(&t.ExternalEtcd, "there is no etcd; add `etcd:` to one region, to three or to five, or list addresses under `external_etcd:`")
	}
}

// choice checks a setting that is one of a few words, in any letter case. The first is the default.
func (v *validator) choice(at *string, name string, words ...string) {
	if *at = strings.ToLower(*at); !v.origins[at].given {
		*at = words[0]
	} else if !slices.Contains(words, *at) {
		v.report(at, "%s is %q; use %s", name, *at, strings.Join(words, " or "))
	}
}
