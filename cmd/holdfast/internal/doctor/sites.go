package doctor

import (
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/regions"
)

// judgeSites asks of each site what would be left without it.
func (e *exam) judgeSites() {
	t := e.topology
	// With one cluster there is nowhere to fail over to, and a pair may do without controllers.
	level := Failure
	if len(t.Sides()) < 2 {
		level = Warning
		e.add(Warning, Sites, t.Clusters()[0].Name, "add a second region, as in the file that `holdfast init` writes", "it is the only cluster, so its loss is the loss of every record")
	}
	if len(t.Controllers()) == 0 {
		e.ok(Sites, t.Group, "there are no controllers, so a failover needs a person, and no etcd")
	} else {
		members := e.placeEtcd()
		for _, r := range t.Regions {
			if len(t.Sides()) > 1 || r.Name != t.Sides()[0].Name {
				e.judgeQuorum(r.Name, members, level)
				e.judgeControllers(r, level)
			}
		}
	}
	e.judgeGateways()
	e.judgeSharing()
}

// judgeGateways knows that a gateway tells its clients only of those at its own site.
func (e *exam) judgeGateways() {
	for _, r := range e.topology.Regions {
		if len(r.Gateways) == 0 {
			continue
		}
		if host := hostOf(r.Gateways[0].HTTP); !slices.ContainsFunc(r.Gateways, func(g regions.Gateway) bool { return !e.hosts.same(hostOf(g.HTTP), host) }) {
			e.add(Warning, Sites, r.Name, "give it two gateways, on two hosts", "its gateways are all on %s, so the loss of that host cuts their clients off", host)
		} else {
			e.ok(Sites, r.Name, "its %d gateways outlive the loss of any one host", len(r.Gateways))
		}
	}
}

// placement has the site of each voting member of etcd, or "" where that is unknown.
type placement struct {
	sites []string
	// basis says how it was come by, where that is in doubt.
	basis string
}

func (e *exam) placeEtcd() (p placement) {
	for _, m := range e.topology.EtcdMembers() {
		p.sites = append(p.sites, m.Region)
	}
	voters := e.etcd.voters
	if voters == nil {
		for _, address := range e.topology.ExternalEtcd {
			voters, p.basis = append(voters, []string{hostOf(address)}), ", if external_etcd lists them all"
		}
	}
	for _, hosts := range voters {
		var sites []string
		for _, r := range e.topology.Regions {
			if meet(hosts, siteHosts(e.topology, r), e.hosts.same) {
				sites = append(sites, r.Name)
			}
		}
		if len(sites) != 1 {
			sites = []string{""}
		}
		p.sites = append(p.sites, sites[0])
	}
	return p
}

func meet(some, others []string, same func(a, b string) bool) bool {
	return slices.ContainsFunc(some, func(a string) bool { return slices.ContainsFunc(others, func(b string) bool { return same(a, b) }) })
}

func (p placement) at(site string) (n int) {
	for _, s := range p.sites {
		if s == site {
			n++
		}
	}
	return n
}

func (e *exam) judgeQuorum(site string, p placement, level Level) {
	all, unplaced := len(p.sites), p.at("")
	left, quorum := all-p.at(site), all/2+1
	switch {
	case left < quorum:
		e.add(level, Sites, site, "spread etcd over three sites, with fewer than half of its members at any one",
			"without it etcd has %d of %d members%s, and needs %d: no election and no failover would be possible", left, all, p.basis, quorum)
	case left-unplaced < quorum:
		e.add(Warning, Sites, site, "make sure yourself that fewer than half of etcd's members are at any one site",
			"whether etcd keeps its quorum without it cannot be known: %d of %d members are on hosts that are not of exactly one site", unplaced, all)
	default:
		e.ok(Sites, site, "without it etcd keeps its quorum, with %s of %d members%s", atLeast(left-unplaced, unplaced > 0), all, p.basis)
	}
}

func atLeast(n int, doubt bool) string {
	if doubt {
		return fmt.Sprint("at least ", n)
	}
	return fmt.Sprint(n)
}

// judgeControllers knows that a cluster counts as lost only on the word of two sites.
func (e *exam) judgeControllers(r regions.Region, level Level) {
	t := e.topology
	left := len(t.Controllers())
	if r.Controller != nil {
		left--
	}
	const remedy = "give each region a controller, and a witness site too"
	automatic := len(t.Sides()) > 1 && t.Policy.Failover.FromKafka != regions.Manual
	switch cluster := len(r.Brokers) > 0 || r.Kind == regions.Kafka; {
	case left == 0:
		e.add(level, Sites, r.Name, remedy, "without it no controller is left")
	case left == 1 && cluster && automatic:
		e.add(level, Sites, r.Name, remedy, "without it one controller is left, and an automatic failover takes the word of two sites")
	default:
		e.ok(Sites, r.Name, "without it %d of %d controllers are left", left, len(t.Controllers()))
	}
}

// judgeSharing finds what the file keeps apart, and the hosts do not.
func (e *exam) judgeSharing() {
	t := e.topology
	var local, remote []string
	for _, s := range t.Servers() {
		for _, l := range s.Listeners {
			if e.hosts.loopback(hostOf(l.Address)) {
				local = append(local, fmt.Sprintf("%s's %s %s", s.Name, l.Key, l.Address))
			} else {
				remote = append(remote, l.Address)
			}
		}
	}
	switch {
	case len(t.Clusters()) == 0 && len(t.Controllers()) == 0: // Mirror workers dial no one of their own.
		return
	case len(remote) == 0:
		e.add(Warning, Sites, t.Group, "that is enough to try it; for production, give each site hosts of its own", "every server is on this one machine")
		return
	case len(local) > 0:
		e.add(Warning, Sites, t.Group, "give each the address at which the others reach it", "%d addresses are loopback, which other hosts cannot dial, such as %s", len(local), local[0])
	}
	for i, r := range t.Regions {
		for _, other := range t.Regions[:i] {
			if meet(siteHosts(t, r), siteHosts(t, other), e.hosts.same) {
				e.add(Warning, Sites, r.Name, "give each site hosts of its own", "it shares a host with %s, so they may be lost together", other.Name)
			}
		}
		if len(r.Brokers) > 0 && !slices.ContainsFunc(r.Brokers, func(b regions.Broker) bool { return !e.hosts.same(hostOf(b.Link), hostOf(r.Brokers[0].Link)) }) {
			e.add(Warning, Sites, r.Name, "give it three brokers, on three hosts", "its brokers are all on %s, so the loss of that host is the loss of the cluster", hostOf(r.Brokers[0].Link))
		}
	}
}
