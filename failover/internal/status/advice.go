package status

import (
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// Advice is what to do next.
type Advice struct {
	Text string `json:"text"`
	// Command is the one that Text leads up to. None that moves the active region acts without asking.
	Command string `json:"command"`
	// Runbook is a name for `holdfast runbook`, or empty.
	Runbook string `json:"runbook"`
}

// WatchCommand is the advice for what only needs time.
const WatchCommand = "holdfast status --watch"

// advise answers the gravest trouble.
func (j *judge) advise() Advice {
	s, target := j.s, j.s.Failover.Target
	switch {
	case !slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return n.Role == "controller" && n.Up }):
		return j.restart("Nothing is elected or promoted without a controller.", "zone-loss", func(n NodeStatus) bool { return n.Role == "controller" })
	case s.Operation != nil && s.Operation.Action == decide.ActionSwitchover:
		return Advice{"Let the switchover finish or roll back:", WatchCommand, "switchover"}
	case s.Operation != nil:
		return Advice{"Let the failover finish:", WatchCommand, "forced-failover"}
	case len(j.unlisted) > 0 && !slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return n.Role == "broker" && !n.Up && j.needed(n) }):
		// It could not be asked, so it has counted as down, and the cluster may only seem not to serve.
		text := fmt.Sprintf("Put broker %d back into the configuration. To remove it, first drain it:", j.unlisted[0])
		return Advice{text, fmt.Sprintf("holdfast rebalance --drain %d", j.unlisted[0]), ""}
	case !s.Serving:
		return j.adviseOutage()
	}
	// The target comes first, for the group's protection rests on it.
	for _, standby := range append([]string{target}, j.v.Standbys()...) {
		if advice, troubled := j.adviseStandby(standby); troubled {
			return advice
		}
	}
	outside := slices.IndexFunc(s.Regions, func(r RegionStatus) bool { return r.Role == "outside" })
	switch {
	case slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return isGateway(n) && !n.Up }):
		return j.restart("The group serves, but some clients have lost a gateway.", "gateway-loss", isGateway)
	case slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return !n.Up && j.needed(n) }):
		return j.restart("Service goes on, with less to spare.", "zone-loss", j.needed)
	case outside >= 0 && slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return !n.Up }):
		name := s.Regions[outside].Name
		return Advice{name + " is not in the group. Take its servers out of the configuration, or start them and add it:", "holdfast standby add " + name, "standby-loss"}
	}
	for _, m := range s.Etcd {
		if !m.Healthy && len(j.topology.ExternalEtcd) == 0 {
			return Advice{"Keep etcd's quorum safe. Start the member on its host:", "holdfast etcd --name " + m.Name, "etcd-quorum-loss"}
		} else if !m.Healthy {
			return Advice{"Keep etcd's quorum safe. Repair its member " + m.Name + ", and watch:", WatchCommand, "etcd-quorum-loss"}
		}
	}
	switch {
	case len(s.Problems) > 0:
		return Advice{"This should pass by itself. If not, look at the brokers' logs and disks:", WatchCommand, "disk-full"}
	case s.Pause != nil:
		return Advice{"Automatic failover is paused. Once the reason has passed:", "holdfast resume", "zone-loss"}
	case s.Salvage.Ranges > 0:
		return Advice{"A promotion stranded records. See what has become of them:", "holdfast salvage list", "salvage"}
	case outside >= 0:
		name := s.Regions[outside].Name
		return Advice{name + " runs, but is not in the group. To make it a standby:", "holdfast standby add " + name, ""}
	case target == "":
		return Advice{Text: "Nothing needs doing."}
	}
	return Advice{"Nothing needs doing. To see what a planned move would do:", "holdfast switchover --to " + target + " --dry-run", "switchover"}
}

func (j *judge) adviseStandby(standby string) (_ Advice, troubled bool) {
	if standby == "" {
		return Advice{}, false
	}
	s, lag := j.s, LagOf(j.s, standby)
	exception, excepted := j.v.AnyException(standby)
	returning, lagging := excepted && exception.Reason == decide.ReasonDemoted, lag.Holding+lag.Unlinked > 0
	switch {
	case decide.CanServe(j.v.View, standby, j.alive) != nil:
		runbook, text := "standby-loss", "Bring "+standby+" back: until then there is no standby."
		if returning {
			runbook = "failback"
		}
		if standby != s.Failover.Target {
			text = "Bring " + standby + " back, or remove it if it is lost for good: cleaning waits for it."
		}
		return j.restart(text, runbook, in(standby, "broker")), true
	case lagging && !slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return in(standby, "mirror")(n) && n.Up }):
		return j.restart("No mirror worker of "+standby+" runs.", "mirror-lag", in(standby, "mirror")), true
	case returning:
		return Advice{"Let " + standby + " catch up:", WatchCommand, "failback"}, true
	}
	return Advice{"Check the link to " + standby + ", and that the lag falls:", WatchCommand, "mirror-lag"}, excepted || lagging
}

// needed is false for the servers of a cluster that is not in the group.
func (j *judge) needed(n NodeStatus) bool { return RegionOf(j.s, n.Region).Role != "outside" }

func (j *judge) adviseOutage() Advice {
	s, policy := j.s, j.topology.Policy
	norm := decide.Norm{Replicas: policy.Topics.ReplicationFactor, MinInSync: policy.Topics.MinInSyncReplicas}
	failover := fmt.Sprintf("holdfast failover --to %s --expect-active %s", s.Failover.Target, s.Active)
	lost, anyTopic := decide.Lost(j.v.View, s.Active, norm, j.alive), decide.Norm{Replicas: 1, MinInSync: 1}
	switch verdict := s.Failover.Verdict; {
	case !lost && verdict != VerdictImpossible && decide.Lost(j.v.View, s.Active, anyTopic, func(stream.BrokerID) bool { return true }):
		return Advice{"A topic with few replicas has lost them all, which causes no failover. Delete it, or serve " + s.Failover.Target + "'s copy:", failover, "zone-loss"}
	case !lost && decide.Lost(j.v.View, s.Active, anyTopic, j.alive):
		return j.restart("A topic with few replicas waits for its brokers, which causes no failover.", "zone-loss", in(s.Active, "broker"))
	case !lost:
		return j.restart(s.Active+" is not lost, and elections should follow.", "zone-loss", in(s.Active, "broker"))
	case verdict == VerdictImpossible:
		return j.restart("No other region can take over, so bring "+s.Active+" back.", "zone-loss", in(s.Active, "broker"))
	case verdict == VerdictOutOfSync:
		return Advice{"Bring " + s.Active + " back if you can: that loses nothing. If you cannot:", failover + " --accept-data-loss", "forced-failover"}
	case verdict == VerdictAsync && decide.LeftToAPerson(j.v.View, policy.Failover.StrandAsync == regions.Never) != nil:
		return Advice{"Failover waits for you. Bring " + s.Active + " back, or strand the async tail:", failover + " --accept-data-loss", "forced-failover"}
	case s.Pause != nil:
		return Advice{"Automatic failover is paused, so it waits for you:", failover, "zone-loss"}
	case verdict == VerdictAsync:
		failover += " --accept-data-loss"
	}
	return Advice{"Automatic failover should follow within seconds. If it does not:", failover, "zone-loss"}
}

func isGateway(n NodeStatus) bool { return n.Role == "gateway" }

func in(region, role string) func(NodeStatus) bool {
	return func(n NodeStatus) bool { return n.Region == region && n.Role == role }
}

// restart names the first server that is down among those that matter.
func (j *judge) restart(text, runbook string, matters func(NodeStatus) bool) Advice {
	for _, n := range j.s.Nodes {
		if !n.Up && matters(n) {
			return Advice{text + " Start what is down, on its host:", fmt.Sprintf("holdfast %s --name %s", n.Role, n.Name), runbook}
		}
	}
	return Advice{text + " Watch:", WatchCommand, runbook}
}

func (j *judge) adviseWithoutView(err error) Advice {
	const runbook = "etcd-quorum-loss"
	switch {
	case errors.Is(err, reach.ErrNotFounded) && j.s.LastSeen != nil:
		return Advice{"etcd has lost the group. Rebuild it from the brokers:", "holdfast runbook etcd-total-loss", "etcd-total-loss"}
	case errors.Is(err, reach.ErrNotFounded):
		return j.restart("A controller founds the group, if it is new.", "etcd-total-loss", func(n NodeStatus) bool { return n.Role == "controller" })
	case !errors.Is(err, metadata.ErrUnavailable):
		return Advice{Text: "Run the release of holdfast that the servers run."}
	case j.s.LastSeen == nil && !slices.ContainsFunc(j.s.Nodes, func(n NodeStatus) bool { return n.Up }):
		return Advice{"Nothing answers. Check this host's network and the configuration, then read:", "holdfast runbook " + runbook, runbook}
	}
	return Advice{"Leaders go on serving, but nothing is elected. Bring etcd's quorum back:", "holdfast runbook " + runbook, runbook}
}
