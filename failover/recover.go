package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	// holdingsLimit is how long a broker has to describe its disk, and stopLimit to stop and reopen it.
	holdingsLimit = 5 * time.Second
	stopLimit     = 30 * time.Second
	// serveLimit is how long the recovered cluster has to serve before that is reported as a failure.
	serveLimit   = time.Minute
	recoveryPoll = 100 * time.Millisecond
	// namedPartitions is how many an error names.
	namedPartitions = 5
)

// RecoveryRequest asks for a region to be made active on metadata that is rebuilt from the brokers.
type RecoveryRequest struct {
	To string
	// BestEffort goes on from the best log that answers, even if too few do to be sure of it.
	BestEffort bool
	// Who and Why are for the history.
	Who, Why string
}

// RecoveryPlan is what a recovery would do. Partitions are named topic/index.
type RecoveryPlan struct {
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

	request RecoveryRequest
	etcd    metadata.Quorum
}

// PlanRecovery changes nothing. It refuses while etcd has a quorum and holds the group, and if the
// brokers that answer may not have every protected message.
func (c *Client) PlanRecovery(ctx context.Context, r RecoveryRequest) (RecoveryPlan, error) {
	if !slices.ContainsFunc(c.topology.Clusters(), func(region regions.Region) bool { return region.Name == r.To }) {
		return RecoveryPlan{}, fmt.Errorf("%w: no region named %q has brokers", regions.ErrInvalid, r.To)
	}
	if c.store.Relayed() {
		return RecoveryPlan{}, fmt.Errorf("a recovery writes to etcd itself, and %w", metadata.ErrNotMember)
	}
	// The brokers come first, so that an etcd that is well is never behind their copies.
	answers := c.askHoldings(ctx)
	quorums, err := c.store.Quorums(ctx)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return RecoveryPlan{}, err
	}
	var latest decide.Era
	for _, h := range answers {
		latest = later(latest, h.Era)
	}
	for _, q := range quorums {
		latest = later(latest, q.Era)
	}
	recovery, unplanned := decide.PlanRecovery(r.To, c.clustersToRecover(), answers)
	for _, q := range quorums {
		switch {
		case q.Reign.Term == 0 || q.Era.Term < latest.Term || (recovery != nil && lacks(q, recovery.Base)):
		case q.Reign.Term == q.Era.Term && q.Reign.Active == r.To:
			return RecoveryPlan{To: r.To, Done: true, Term: int(q.Reign.Term)}, nil
		default:
			return RecoveryPlan{}, fmt.Errorf("there is nothing to recover: etcd at %s has a quorum and holds the group, with %s active in term %d; "+
				"to move it, use holdfast switchover or holdfast failover", q.Endpoint, q.Reign.Active, q.Reign.Term)
		}
	}
	if unplanned != nil {
		return RecoveryPlan{}, fmt.Errorf("cannot recover to %s: %w; start its brokers, or choose another region", r.To, unplanned)
	}
	term, err := recovery.FirstTerm(latest)
	if err != nil {
		return RecoveryPlan{}, err
	}
	plan, err := c.describeRecovery(r, recovery, term)
	c.chooseEtcd(&plan, quorums)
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

func (c *Client) askHoldings(ctx context.Context) map[stream.BrokerID]decide.Holdings {
	ctx, cancel := context.WithTimeout(ctx, holdingsLimit)
	defer cancel()
	return metadata.AskHoldings(ctx, c.topology)
}

func (c *Client) clustersToRecover() (clusters []decide.Cluster) {
	for _, region := range c.topology.Clusters() {
		cluster := decide.Cluster{Region: region.Name}
		for _, b := range region.Brokers {
			cluster.Brokers = append(cluster.Brokers, stream.BrokerID(b.ID))
		}
		clusters = append(clusters, cluster)
	}
	return clusters
}

// chooseEtcd takes the member in the latest era, and of those the target's own.
func (c *Client) chooseEtcd(plan *RecoveryPlan, quorums []metadata.Quorum) {
	var own regions.EtcdMember
	for _, m := range c.topology.EtcdMembers() {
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

func (c *Client) describeRecovery(r RecoveryRequest, recovery *decide.Recovery, term stream.Term) (RecoveryPlan, error) {
	base, none := recovery.Base, []string{}
	plan := RecoveryPlan{
		To: r.To, Term: int(term), Former: base.Reign.Active, FormerTerm: int(base.Reign.Term),
		Topics: len(base.Topics), Partitions: len(recovery.Copies),
		Absent: none, Unsure: none, Leaderless: none, OutOfSync: none, Behind: none, Async: none, Emptied: none,
		Blocked: c.topology.Policy.OnStandbyLoss == regions.Block && len(c.topology.Clusters()) > 1, request: r,
	}
	note := func(list *[]string, name string, is bool) {
		if is {
			*list = append(*list, name)
		}
	}
	for _, b := range c.topology.Brokers() {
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
		return plan, fmt.Errorf("cannot recover to %s: no replica answers for %s; %s, with empty disks if theirs are gone", r.To, Some(unanswered), remedy)
	case len(plan.Unsure) > 0 && !r.BestEffort:
		return plan, fmt.Errorf("cannot recover to %s: too few undamaged replicas answer to be sure of every protected message in %s; "+
			"%s, or add --best-effort to go on from what there is", r.To, Some(plan.Unsure), remedy)
	}
	return plan, nil
}

// Some lists the first few names, and counts the rest.
func Some(names []string) string {
	if len(names) <= namedPartitions {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namedPartitions], ", "), len(names)-namedPartitions)
}

// Recover carries out a plan, tells each step, and returns once the region serves. If it is cut short,
// the servers wait, and another run begins again. It returns the plan as it was once the logs stood still.
func (c *Client) Recover(ctx context.Context, plan RecoveryPlan, tell func(string)) (RecoveryPlan, error) {
	if plan.Done {
		return plan, c.awaitRecovered(ctx, plan.To)
	}
	if plan.Etcd == "" {
		return plan, fmt.Errorf("no member of etcd has a quorum; %s", plan.NoEtcd)
	}
	entry := decide.Entry{Who: plan.request.Who, Why: plan.request.Why}
	step := func(format string, args ...any) {
		entry.Steps = append(entry.Steps, decide.Step{Name: fmt.Sprintf(format, args...), At: time.Now()})
		tell(entry.Steps[len(entry.Steps)-1].Name)
	}
	final, err := c.rebuild(ctx, plan, &entry, step)
	switch {
	case errors.Is(err, metadata.ErrOvertaken):
		return plan, fmt.Errorf("%w, so this one has stopped; run holdfast status", err)
	case err != nil:
		return plan, fmt.Errorf("%w\nThe recovery is unfinished, and brokers that have stopped for it will wait; run it again", cmp.Or(ctx.Err(), err))
	}
	step("%s is active in term %d", final.To, final.Term)
	return final, c.awaitRecovered(ctx, plan.To)
}

func (c *Client) rebuild(ctx context.Context, plan RecoveryPlan, entry *decide.Entry, step func(string, ...any)) (RecoveryPlan, error) {
	era, err := c.store.BeginEra(ctx, plan.etcd, stream.Term(plan.Term))
	if err != nil {
		return plan, err
	}
	step("told every server to stop")
	recovery, err := decide.PlanRecovery(plan.To, c.clustersToRecover(), c.awaitStill(ctx, plan, era))
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return plan, err
	}
	final, err := c.describeRecovery(plan.request, recovery, era.Term)
	switch final.Etcd = plan.Etcd; {
	case err != nil:
		return plan, err
	case recovery.Highest >= era.Term:
		return plan, fmt.Errorf("a broker that had not answered before knows of term %d", recovery.Highest)
	case len(final.Unsure) > len(plan.Unsure):
		return plan, fmt.Errorf("fewer replicas answer than the plan counted on, for %s", Some(final.Unsure))
	}
	step("the logs in %s stand still", plan.To)

	v, err := c.store.Fill(ctx, era, recovery.Records(era)...)
	if err != nil {
		return plan, err
	}
	step("wrote %d topics and %d partitions to etcd", final.Topics, final.Partitions)
	entry.At, entry.Detail = time.Now(), "rebuilt the metadata from the copy of "+final.Source
	if n := len(final.Unsure); n > 0 {
		entry.Detail += fmt.Sprintf("; %d partitions had too few replicas to be sure of", n)
	}
	if v, err = c.store.Fill(ctx, era, recovery.Crown(v.View, *entry)); err == nil && v.Term() == 0 {
		err = errors.New("the history changed before the new term could begin")
	}
	return final, err
}

// awaitStill returns the answers once the target's brokers that the plan counts on have stopped for
// the era. One that does not in time is left out.
func (c *Client) awaitStill(ctx context.Context, plan RecoveryPlan, era decide.Era) map[stream.BrokerID]decide.Holdings {
	for deadline := time.Now().Add(stopLimit); ; time.Sleep(recoveryPoll) {
		answers, all := c.askHoldings(ctx), true
		for _, b := range c.topology.Brokers() {
			if h := answers[stream.BrokerID(b.ID)]; b.Region == plan.To && (h.Era != era || h.Disk == 0) {
				delete(answers, stream.BrokerID(b.ID))
				all = all && slices.Contains(plan.Absent, b.Name)
			}
		}
		if all || ctx.Err() != nil || time.Now().After(deadline) {
			return answers
		}
	}
}

func (c *Client) awaitRecovered(ctx context.Context, region string) error {
	for deadline := time.Now().Add(serveLimit); ; time.Sleep(recoveryPoll) {
		err := c.store.Refresh(ctx)
		if v := c.store.View(); err == nil {
			if err = decide.CanServe(v.View, region, v.Live); err == nil {
				return nil
			}
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("%s is active, but does not serve yet: %w; see that a controller and enough brokers run, with holdfast status", region, err)
		}
	}
}
