package failover

import (
	"errors"
	"fmt"
	"slices"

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

const watchCommand = "holdfast status --watch"

// advise answers the gravest trouble.
func (j *judge) advise() Advice {
	s, target := j.s, j.s.Failover.Target
	exception, excepted := j.v.AnyException(target)
	returning := excepted && exception.Reason == decide.ReasonDemoted
	lagging := slices.ContainsFunc(s.Mirror, func(lag MirrorLag) bool { return lag.Holding+lag.Unlinked > 0 })
	switch {
	case !slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return n.Role == "controller" && n.Up }):
		return j.restart("Nothing is elected or promoted without a controller.", "zone-loss", func(n NodeStatus) bool { return n.Role == "controller" })
	case s.Operation != nil && s.Operation.Action == decide.ActionSwitchover:
		return Advice{"Let the switchover finish or roll back:", watchCommand, "switchover"}
	case s.Operation != nil:
		return Advice{"Let the failover finish:", watchCommand, "forced-failover"}
	case !s.Serving:
		return j.adviseOutage()
	case target != "" && s.Failover.Verdict == VerdictImpossible:
		runbook := "standby-loss"
		if returning {
			runbook = "failback"
		}
		return j.restart("Bring "+target+" back: until then there is no standby.", runbook, in(target, "broker"))
	case lagging && !slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return in(target, "mirror")(n) && n.Up }):
		return j.restart("No mirror worker of "+target+" runs.", "mirror-lag", in(target, "mirror"))
	case returning:
		return Advice{"Let " + target + " catch up:", watchCommand, "failback"}
	case excepted || lagging:
		return Advice{"Check the link to " + target + ", and that the lag falls:", watchCommand, "mirror-lag"}
	case slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return isGateway(n) && !n.Up }):
		return j.restart("The group serves, but some clients have lost a gateway.", "gateway-loss", isGateway)
	case slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return !n.Up }):
		return j.restart("Service goes on, with less to spare.", "zone-loss", func(NodeStatus) bool { return true })
	}
	for _, m := range s.Etcd {
		if !m.Healthy && len(j.topology.ExternalEtcd) == 0 {
			return Advice{"Keep etcd's quorum safe. Start the member on its host:", "holdfast etcd --name " + m.Name, "etcd-quorum-loss"}
		} else if !m.Healthy {
			return Advice{"Keep etcd's quorum safe. Repair its member " + m.Name + ", and watch:", watchCommand, "etcd-quorum-loss"}
		}
	}
	switch {
	case len(s.Problems) > 0:
		return Advice{"This should pass by itself. If not, look at the brokers' logs and disks:", watchCommand, "disk-full"}
	case s.Pause != nil:
		return Advice{"Automatic failover is paused. Once the reason has passed:", "holdfast resume", "zone-loss"}
	case s.Salvage.Ranges > 0:
		return Advice{"A promotion stranded records. See what has become of them:", "holdfast salvage list", "salvage"}
	case target == "":
		return Advice{Text: "Nothing needs doing."}
	}
	return Advice{"Nothing needs doing. To see what a planned move would do:", "holdfast switchover --to " + target + " --dry-run", "switchover"}
}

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
	return Advice{text + " Watch:", watchCommand, runbook}
}

func (j *judge) adviseWithoutView(err error) Advice {
	const runbook = "etcd-quorum-loss"
	switch {
	case errors.Is(err, errNotFounded) && j.s.LastSeen != nil:
		return Advice{"etcd has lost the group. Rebuild it from the brokers:", "holdfast runbook etcd-total-loss", "etcd-total-loss"}
	case errors.Is(err, errNotFounded):
		return j.restart("A controller founds the group, if it is new.", "etcd-total-loss", func(n NodeStatus) bool { return n.Role == "controller" })
	case !errors.Is(err, metadata.ErrUnavailable):
		return Advice{Text: "Run the release of holdfast that the servers run."}
	case j.s.LastSeen == nil && !slices.ContainsFunc(j.s.Nodes, func(n NodeStatus) bool { return n.Up }):
		return Advice{"Nothing answers. Check this host's network and the configuration, then read:", "holdfast runbook " + runbook, runbook}
	}
	return Advice{"Leaders go on serving, but nothing is elected. Bring etcd's quorum back:", "holdfast runbook " + runbook, runbook}
}
