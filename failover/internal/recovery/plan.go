// Package recovery makes a region active on metadata that is rebuilt from the brokers, when etcd's is lost or
// cannot be trusted (invariant 13). Package decide chooses the logs; this one asks, stops the servers and writes.
//
// It refuses while an etcd with a quorum holds the group. The logs are chosen only once they stand still, and
// nothing acts on the new metadata before its last write, so a recovery that is cut short can be run again.
package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// holdingsLimit is how long a broker has to describe its disk.
	holdingsLimit = 5 * time.Second
	// namedPartitions is how many an error names.
	namedPartitions = 5
)

// Request asks for a region to be made active on metadata that is rebuilt from the brokers.
type Request struct {
	To string
	// BestEffort goes on from the best log that answers, even if too few do to be sure of it.
	BestEffort bool
	// Who and Why are for the history.
	Who, Why string
}

// Plan is what a recovery would do. Partitions are named topic/index.
type Plan struct {
	To string `json:"to"`
	// Done is set if an earlier recovery made To active, in Term. The rest is then empty.
	Done bool `json:"done"`
	Term int  `json:"term"`
	// Etcd is the member to write to. If none has a quorum it is empty, and NoEtcd says what to do.
	Etcd   string `json:"etcd"`
	NoEtcd string `json:"no_etcd,omitempty"`

	// Source is the broker with the newest copy of the metadata, which has Former active in FormerTerm.
	Source     string `json:"source"`
	Former     string `json:"former"`
	FormerTerm int    `json:"former_term"`
	Topics     int    `json:"topics"`
	Partitions int    `json:"partitions"`
	// Absent lists the brokers of To that take no part.
	Absent []string `json:"absent"`
	// Unsure partitions have too few whole replicas that answer, and Leaderless ones only damaged ones.
	Unsure     []string `json:"unsure"`
	Leaderless []string `json:"leaderless"`
	// OutOfSync partitions were unprotected, and Behind ones have more in another region that answers.
	OutOfSync []string `json:"out_of_sync"`
	Behind    []string `json:"behind"`
	// Async topics lose what was not shipped, and Emptied ones were not mirrored.
	Async   []string `json:"async"`
	Emptied []string `json:"emptied"`
	// Blocked is set if the policy will hold acks until a standby is back.
	Blocked bool `json:"blocked"`

	request Request
	etcd    metadata.Quorum
}

// MakePlan changes nothing. It refuses while etcd has a quorum and holds the group, and if the
// brokers that answer may not have every protected message.
func MakePlan(ctx context.Context, g *reach.Group, r Request) (Plan, error) {
	if !slices.ContainsFunc(g.Topology.Clusters(), func(region regions.Region) bool { return region.Name == r.To }) {
		return Plan{}, fmt.Errorf("%w: no region named %q has brokers", regions.ErrInvalid, r.To)
	}
	if g.Store.Relayed() {
		return Plan{}, fmt.Errorf("a recovery writes to etcd itself, and %w", metadata.ErrNotMember)
	}
	// The brokers come first, so that an etcd that is well is never behind their copies.
	answers := askHoldings(ctx, g)
	quorums, err := g.Store.Quorums(ctx)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return Plan{}, err
	}
	var latest decide.Era
	for _, h := range answers {
		latest = later(latest, h.Era)
	}
	for _, q := range quorums {
		latest = later(latest, q.Era)
	}
	recovery, unplanned := decide.PlanRecovery(r.To, reach.Clusters(g.Topology), answers)
	for _, q := range quorums {
		switch {
		case q.Reign.Term == 0 || q.Era.Term < latest.Term || (recovery != nil && lacks(q, recovery.Base)):
		case q.Reign.Term == q.Era.Term && q.Reign.Active == r.To:
			return Plan{To: r.To, Done: true, Term: int(q.Reign.Term)}, nil
		default:
			return Plan{}, fmt.Errorf("there is nothing to recover: etcd at %s has a quorum and holds the group, with %s active in term %d; "+
				"to move it, use holdfast switchover or holdfast failover", q.Endpoint, q.Reign.Active, q.Reign.Term)
		}
	}
	if unplanned != nil {
		return Plan{}, fmt.Errorf("cannot recover to %s: %w; start its brokers, or choose another region", r.To, unplanned)
	}
	term, err := recovery.FirstTerm(latest)
	if err != nil {
		return Plan{}, err
	}
	plan, err := describe(g, r, recovery, term)
	chooseEtcd(g, &plan, quorums)
	return plan, err
}

func later(a, b decide.Era) decide.Era {
	if b.Term > a.Term {
		return b
	}
	return a
}

// lacks reports whether an etcd holds another group than a backup is of, or an older state of it.
func lacks(q metadata.Quorum, b *decide.Backup) bool {
	return q.Reign.ClusterID != b.Reign.ClusterID || (q.Era == b.Lineage.Last() && q.Revision < b.Revision)
}

func askHoldings(ctx context.Context, g *reach.Group) map[stream.BrokerID]decide.Holdings {
	ctx, cancel := context.WithTimeout(ctx, holdingsLimit)
	defer cancel()
	return metadata.AskHoldings(ctx, g.Topology)
}

// chooseEtcd takes the member in the latest era, and of those the target's own.
func chooseEtcd(g *reach.Group, plan *Plan, quorums []metadata.Quorum) {
	var own regions.EtcdMember
	for _, m := range g.Topology.EtcdMembers() {
		if m.Region == plan.To || own.Name == "" {
			own = m
		}
	}
	for _, q := range quorums {
		if best := plan.etcd.Era.Term; plan.Etcd == "" || q.Era.Term > best || (q.Era.Term == best && q.Endpoint == own.Client) {
			plan.Etcd, plan.etcd = q.Endpoint, q
		}
	}
	switch {
	case plan.Etcd != "":
	case own.Name == "":
		plan.NoEtcd = "bring the external etcd back with its data or, failing that, empty"
	default:
		plan.NoEtcd = fmt.Sprintf("if the other members will not come back, run holdfast etcd reset --name %s on its host", own.Name)
	}
}

func describe(g *reach.Group, r Request, recovery *decide.Recovery, term stream.Term) (Plan, error) {
	base, none := recovery.Base, []string{}
	isStandby := func(region decide.Region) bool { return !region.Removed && region.Name != r.To }
	plan := Plan{
		To: r.To, Term: int(term), Former: base.Reign.Active, FormerTerm: int(base.Reign.Term),
		Topics: len(base.Topics), Partitions: len(recovery.Copies),
		Absent: none, Unsure: none, Leaderless: none, OutOfSync: none, Behind: none, Async: none, Emptied: none,
		Blocked: g.Topology.Policy.OnStandbyLoss == regions.Block && slices.ContainsFunc(base.Reign.Regions, isStandby), request: r,
	}
	note := func(list *[]string, name string, is bool) {
		if is {
			*list = append(*list, name)
		}
	}
	for _, b := range g.Topology.Brokers() {
		if note(&plan.Absent, b.Name, slices.Contains(recovery.Absent, stream.BrokerID(b.ID))); stream.BrokerID(b.ID) == recovery.Source {
			plan.Source = b.Name
		}
	}
	for _, t := range base.Topics {
		note(&plan.Async, t.Name, t.Protection == decide.Async && plan.Former != r.To)
		note(&plan.Emptied, t.Name, !recovery.Keeps(t))
	}
	var unanswered []string
	for _, p := range recovery.Copies {
		name := fmt.Sprintf("%s/%d", p.Topic.Name, p.ID.Index)
		note(&plan.Unsure, name, !p.Sure())
		note(&plan.Leaderless, name, len(p.Best) == 0)
		note(&plan.OutOfSync, name, p.OutOfSync)
		note(&plan.Behind, name, p.Behind)
		note(&unanswered, name, !slices.ContainsFunc(p.Replicas, func(id stream.BrokerID) bool { return !slices.Contains(recovery.Absent, id) }))
	}

	remedy := "the others have lost data"
	if len(plan.Absent) > 0 {
		remedy = "start " + strings.Join(plan.Absent, ", ")
	}
	switch {
	case len(unanswered) > 0:
		return plan, fmt.Errorf("cannot recover to %s: no replica answers for %s; %s, with empty disks if theirs are gone", r.To, tally.Some(unanswered, namedPartitions), remedy)
	case len(plan.Unsure) > 0 && !r.BestEffort:
		return plan, fmt.Errorf("cannot recover to %s: too few undamaged replicas answer to be sure of every protected message in %s; "+
			"%s, or add --best-effort to go on from what there is", r.To, tally.Some(plan.Unsure, namedPartitions), remedy)
	}
	return plan, nil
}
