package regions

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// ListDigest is the same for two files that have the same servers in the same places. It leaves out
// the addresses, which may differ by site.
func (t *Topology) ListDigest() string {
	now := t.Now()
	var lines []string
	for _, s := range now.Servers() {
		lines = append(lines, fmt.Sprintln(s.Name, s.Role, s.Region, s.Zone))
	}
	for _, b := range now.Brokers() {
		lines = append(lines, fmt.Sprintln(b.Name, b.ID))
	}
	slices.Sort(lines)
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(lines, ""))))
}

func (t *Topology) serverNames() (names []string) {
	for _, s := range t.Servers() {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return names
}

// Without is the topology less the named servers, and less the sites that then have none.
func (t *Topology) Without(names ...string) *Topology {
	less := *t.Now()
	gone := func(n Node) bool { return slices.Contains(names, n.Name) }
	less.Regions = nil
	for _, r := range t.Sites() {
		r.Brokers = slices.DeleteFunc(slices.Clone(r.Brokers), func(b Broker) bool { return gone(b.Node) })
		r.Mirrors = slices.DeleteFunc(slices.Clone(r.Mirrors), func(m Mirror) bool { return gone(m.Node) })
		r.Gateways = slices.DeleteFunc(slices.Clone(r.Gateways), func(g Gateway) bool { return gone(g.Node) })
		if r.Controller != nil && gone(r.Controller.Node) {
			r.Controller = nil
		}
		if r.Etcd != nil && gone(r.Etcd.Node) {
			r.Etcd = nil
		}
		if len(r.Brokers)+len(r.Mirrors)+len(r.Gateways) > 0 || r.Controller != nil || r.Etcd != nil {
			less.Regions = append(less.Regions, r)
		}
	}
	return &less
}
