package board

import (
	"slices"

	"github.com/holdfast/holdfast/failover/internal/page"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/regions"
)

func mapOf(t *regions.Topology, s status.Status) []page.Region {
	all := sites(t, s.Nodes, s.Etcd, s.Controller)
	for i := range all {
		box := &all[i]
		if at := slices.IndexFunc(s.Regions, func(r status.RegionStatus) bool { return r.Name == box.Name }); at >= 0 && box.Cluster {
			box.Role, box.Notes = s.Regions[at].Role, regionNotes(s.Regions[at])
		} else if s.LastSeen != nil && s.LastSeen.Active == box.Name {
			box.Role = "last seen active"
		}
	}
	return all
}

// sites has every region with its servers, and no role for those that hold records.
func sites(t *regions.Topology, nodes []status.NodeStatus, etcd []status.EtcdStatus, elected string) []page.Region {
	var all []page.Region
	for _, r := range t.Sites() {
		box := page.Region{Name: r.Name, Cluster: len(r.Brokers) > 0 || r.Kind == regions.Kafka}
		if !box.Cluster {
			box.Role = "witness"
		}
		for _, n := range nodes {
			if n.Region == r.Name {
				box.Nodes = append(box.Nodes, page.Node{Name: n.Name, Role: n.Role, Zone: n.Zone, State: nodeRemark(n, elected)})
			}
		}
		for _, m := range etcd {
			if r.Etcd != nil && r.Etcd.Name == m.Name {
				box.Nodes = append(box.Nodes, memberNode(m, r.Etcd.Zone))
			}
		}
		all = append(all, box)
	}
	if len(t.ExternalEtcd) > 0 {
		box := page.Region{Name: "etcd", Role: "external"}
		for _, m := range etcd {
			box.Nodes = append(box.Nodes, memberNode(m, ""))
		}
		all = append(all, box)
	}
	return all
}

func nodeRemark(n status.NodeStatus, elected string) page.Remark {
	switch r := n.Replicas; {
	case !n.Up:
		return say(page.Bad, "down")
	case n.Name == elected:
		return say(page.Good, "elected")
	case r == nil:
		return say(page.Good, "up")
	case r.InISR < r.All:
		return say(page.Warning, "in %d/%d ISRs", r.InISR, r.All)
	default:
		return say(page.Good, "leads %s", grouped(int64(r.Leading)))
	}
}

func memberNode(m status.EtcdStatus, zone string) page.Node {
	n := page.Node{Name: m.Name, Role: "etcd", Zone: zone, State: say(page.Good, "up")}
	if !m.Healthy {
		n.State = say(page.Bad, "unhealthy")
	} else if m.Leader {
		n.State.Text = "leader"
	}
	return n
}

func regionNotes(r status.RegionStatus) []page.Remark {
	if r.Role == "outside" {
		return []page.Remark{say(page.Plain, "not in the group")}
	}
	notes := []page.Remark{say(page.Plain, "%s", counted(int64(r.Partitions), "partition"))}
	if r.Mode == regions.Async {
		notes = append(notes, say(page.Plain, "async"))
	}
	return append(notes, troubles(r)...)
}

// troubles has the gravest first.
func troubles(r status.RegionStatus) (all []page.Remark) {
	if r.Leaderless > 0 {
		all = append(all, say(page.Bad, "%d leaderless", r.Leaderless))
	}
	if r.OutOfSync > 0 {
		all = append(all, say(page.Warning, "%d out of sync", r.OutOfSync))
	}
	if r.UnderReplicated > r.Leaderless {
		all = append(all, say(page.Warning, "%d under-replicated", r.UnderReplicated))
	}
	return all
}

func linksOf(t *regions.Topology, s status.Status) (links []page.Link) {
	for _, region := range t.ClusterNames() {
		if s.LastSeen != nil && region != s.LastSeen.Active {
			links = append(links, page.Link{From: s.LastSeen.Active, To: region, State: say(page.Plain, "as last seen")})
		}
	}
	for _, r := range s.Regions {
		if r.Role != "standby" {
			continue
		}
		state, lag := say(page.Good, "in sync"), status.LagOf(&s, r.Name)
		switch {
		case lag.Unlinked > 0 && lag.Unlinked == lag.Partitions:
			state = say(page.Bad, "not linked")
		case lag.Unlinked > 0:
			state = say(page.Warning, "%d of %d not linked", lag.Unlinked, lag.Partitions)
		case lag.Unmeasured > 0 || lag.Partitions == 0:
			state = say(page.Warning, "not measured")
		case r.OutOfSync > 0 || lag.Holding > 0:
			state = say(page.Warning, "catching up, %s behind", records(*lag.Records))
		case s.Failover.Verdict == status.VerdictAsync || r.Mode == regions.Async:
			state = say(page.Good, "%s behind", records(*lag.Records))
		}
		links = append(links, page.Link{From: s.Active, To: r.Name, State: state})
	}
	return links
}
