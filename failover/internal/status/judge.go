package status

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/failover/internal/promote"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// namedServers is how many a problem names.
const namedServers = 3

// judge makes a status of what a survey found. It does no I/O, and lists the gravest problems first.
type judge struct {
	topology *regions.Topology
	s        *Status
	found    *findings

	// These are set only with a view that a quorum stands behind.
	v     *metadata.View
	alive decide.Alive
	// unlisted has the brokers that hold replicas, and that the configuration lacks.
	unlisted []stream.BrokerID
}

func (j *judge) withView(v *metadata.View) {
	s := j.s
	s.Active, s.Term, s.Controller = v.Active(), int(v.Term()), v.Elected()
	live, counts := make(map[stream.BrokerID]bool), make(map[stream.BrokerID]*ReplicaCounts)
	for i, b := range j.topology.Brokers() { // They come first among the nodes.
		id := stream.BrokerID(b.ID)
		live[id], counts[id] = s.Nodes[i].Up && v.Live(id), new(ReplicaCounts)
		s.Nodes[i].Replicas = counts[id]
	}
	j.v, j.alive = v, func(id stream.BrokerID) bool { return live[id] }

	internal, missing := promote.MissingInternal(v)
	ready := !missing
	if missing {
		s.problem("the controller has not created %s yet", internal.Name)
	}
	for _, region := range j.topology.Regions {
		r := RegionStatus{Name: region.Name, Role: "witness"}
		if len(region.Brokers) > 0 && !v.Belongs(region.Name) {
			r.Role = "outside"
		} else if len(region.Brokers) > 0 {
			stuck := j.count(&r, counts)
			if r.Role = "standby"; region.Name == s.Active {
				r.Role, s.Serving = "active", ready && stuck == 0
			} else if r.Mode = regions.Sync; v.AsyncStandby(region.Name) {
				r.Mode = regions.Async
			}
			if stuck > 0 {
				s.problem("%s: %d of %d partitions cannot take writes", r.Name, stuck, r.Partitions)
			} else if r.UnderReplicated > 0 {
				s.problem("%s: %d of %d partitions have a replica out of the ISR", r.Name, r.UnderReplicated, r.Partitions)
			}
		}
		s.Regions = append(s.Regions, r)
	}
	j.readiness(ready)
	s.Unmirrored = unmirrored(v.View, j.found.leaders[s.Active])
	if target := s.Failover.Target; target != "" {
		s.WouldLose = expose(v.View, target, j.found)
	}
	j.mirroring(v)
	if !j.controlled() {
		s.problem("no running controller is elected, so nothing fails over")
	}
	j.absentees()

	if p, paused := v.Pause(); paused {
		s.Pause = &p
	}
	if op, running := v.Operation(); running {
		s.Operation = &OperationStatus{Action: op.Action, To: op.To, Who: op.Who, Why: op.Why, Step: op.Last().Name, At: op.Last().At}
	}
	s.Salvage = Pending(v.View)
	s.Next = j.advise()
}

// count fills in a cluster's counts and its brokers', and returns how many partitions cannot commit.
func (j *judge) count(r *RegionStatus, brokers map[stream.BrokerID]*ReplicaCounts) (stuck int) {
	v, standby := j.v, r.Name != j.s.Active
	for c := range v.Copies(r.Name) {
		led, intact := v.Led(c, j.alive), v.Intact(c, j.alive)
		r.Partitions++
		r.Leaderless += tally.One(!led)
		r.UnderReplicated += tally.One(len(intact) < c.Factor())
		// The active cluster's exceptions are leftovers of its promotion.
		r.OutOfSync += tally.One(standby && c.Topic.Protection != decide.None && v.OutOfSync(r.Name, c.ID))
		stuck += tally.One(!led || len(intact) < c.Topic.MinInSync)
		for _, id := range c.Replicas {
			if b := brokers[id]; b == nil {
				if !slices.Contains(j.unlisted, id) {
					j.unlisted = append(j.unlisted, id)
					j.s.problem("broker %d of %s holds replicas, but is not in the configuration", id, r.Name)
				}
			} else if !c.Filling(id) {
				b.All++
				b.InISR += tally.One(slices.ContainsFunc(intact, func(m decide.Member) bool { return m.Broker == id }))
				b.Leading += tally.One(led && c.Leader.Broker == id)
			}
		}
	}
	return stuck
}

func (j *judge) readiness(ready bool) {
	s, f := j.s, &j.s.Failover
	f.Target, f.Verdict = decide.BestStandby(j.v.View, j.alive), VerdictImpossible
	if f.Target == "" {
		f.Reason = "the group has no standby"
		return
	}
	if !ready {
		f.Reason = "the group is still starting"
		return
	}
	for _, standby := range j.v.Standbys() {
		if err := decide.InSync(j.v.View, standby, j.alive); err != nil {
			s.problem("%s cannot take over: %v", standby, err)
		}
	}
	s.Protected = decide.Protects(j.v.View, f.Target, j.alive) == nil
	exception, excepted := j.v.AnyException(f.Target)
	switch {
	case s.Protected && !slices.ContainsFunc(j.v.Topics(), func(t *decide.Topic) bool { return t.Protection == decide.Async }):
		f.Verdict, f.Reason = VerdictSafe, f.Target+" has every acknowledged message"
		if slices.ContainsFunc(j.v.Topics(), func(t *decide.Topic) bool { return t.Protection == decide.None }) {
			f.Reason = f.Target + " has all of the mirrored topics; the others would be emptied"
		}
	case s.Protected:
		f.Verdict, f.Reason = VerdictAsync, f.Target+" has all of the sync topics; async ones may lose their tail"
	case decide.CanServe(j.v.View, f.Target, j.alive) != nil:
		f.Reason = f.Target + " lacks leaders or in-sync replicas"
	case excepted:
		f.Verdict, f.Reason = VerdictOutOfSync, fmt.Sprintf("%s is out of sync (%s)", f.Target, exception.Reason)
	default:
		f.Verdict, f.Reason = VerdictOutOfSync, f.Target+" is an async standby, so any topic may lose its tail"
	}
}

func (j *judge) controlled() bool {
	return slices.ContainsFunc(j.s.Nodes, func(n NodeStatus) bool { return n.Name == j.s.Controller && n.Up })
}

// absentees makes one problem of each region's servers that are down, and one of etcd's members.
func (j *judge) absentees() {
	for _, region := range j.topology.Regions {
		var down []NodeStatus
		var names []string
		for _, n := range j.s.Nodes {
			if n.Region == region.Name && !n.Up {
				down, names = append(down, n), append(names, n.Name)
			}
		}
		if len(down) == 1 {
			j.s.problem("%s %s is down", down[0].Role, down[0].Name)
		} else if len(down) > 1 {
			j.s.problem("%s: %d servers are down: %s", region.Name, len(down), tally.Some(names, namedServers))
		}
	}
	var members []string
	for _, m := range j.s.Etcd {
		if !m.Healthy {
			members = append(members, m.Name)
		}
	}
	if len(members) == 1 {
		j.s.problem("etcd member %s is not healthy", members[0])
	} else if len(members) > 1 {
		j.s.problem("%d etcd members are not healthy: %s", len(members), tally.Some(members, namedServers))
	}
}

// withoutView says what it can from stale knowledge, and leaves Protected false.
func (j *judge) withoutView(err error) {
	s := j.s
	s.Failover.Verdict, s.Failover.Reason = VerdictUnknown, "etcd cannot be read, and nothing fails over without it"
	if errors.Is(err, context.DeadlineExceeded) {
		s.problem("%v", metadata.ErrUnavailable)
	} else {
		s.problem("%v", err)
	}

	var latest measure.Seen
	var source string
	var age *float64
	stale := j.found.stale
	if stale != nil {
		latest, source = measure.See(stale.View, 0), j.found.staleFrom
	}
	for _, name := range slices.Sorted(maps.Keys(j.found.seen)) {
		seen := j.found.seen[name]
		if seen.Term > latest.Term || (seen.Term == latest.Term && seen.Revision > latest.Revision) {
			latest, source = seen, name
		}
		// The latest view has all that any other has, so it is no older than the youngest.
		if age == nil || tally.Seconds(seen.Age) < *age {
			age = new(tally.Seconds(seen.Age))
		}
	}
	if latest.Term > 0 {
		s.LastSeen = &LastSeen{Active: latest.Active, Term: int(latest.Term), Serving: latest.Serving, InSync: latest.InSync, Source: source, AgeSeconds: age}
	}
	if stale != nil && stale.Term() == latest.Term {
		j.mirroring(stale)
	}
	j.absentees()
	s.Next = j.adviseWithoutView(err)
}
