package consumers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/stream"
)

// InPair looks after the consumer groups of a pair whose Source is the first of its configuration.
type InPair struct{ ledger.Pair }

// reign does without a cluster that is down, and says which are. A pair that is not founded has its Source active.
func (c InPair) reign(ctx context.Context) (r ledger.Reign, down map[*ledger.Ledger]bool, err error) {
	r, sourceErr, targetErr := c.Reign(ctx)
	if r.Origin == "" && targetErr == nil {
		r = ledger.Reign{Origin: c.Source.Self, All: ledger.Seat{Active: c.Source.Self, Term: 1}}
	}
	if r.Origin == "" || errors.Is(sourceErr, ledger.ErrLoop) {
		return r, nil, fmt.Errorf("the active cluster is not known: %w", errors.Join(sourceErr, targetErr))
	}
	return r, map[*ledger.Ledger]bool{c.Source: sourceErr != nil, c.Target: targetErr != nil}, nil
}

// Lag measures one group or, if the name is empty, all. It takes each topic where that is active, unless
// it is given a region's name.
func (c InPair) Lag(ctx context.Context, region, group string) (ConsumerLag, error) {
	return c.lag(ctx, region, group, dated)
}

// UndatedLag is Lag for all groups, without the Seconds.
func (c InPair) UndatedLag(ctx context.Context) (ConsumerLag, error) {
	return c.lag(ctx, "", "", undated)
}

func (c InPair) lag(ctx context.Context, region, group string, d dating) (ConsumerLag, error) {
	lag := ConsumerLag{At: time.Now().UTC(), Groups: []GroupLag{}, Problems: []string{}}
	reign, down, err := c.reign(ctx)
	if err != nil && region == "" {
		return lag, err
	}
	for _, way := range []ledger.Pair{c.Pair, c.Reversed()} {
		l := way.Source
		if l.Name != region && (region != "" || !reign.Leads(l.Self)) {
			continue
		}
		part := pairCluster{l.Cluster}.lag(ctx, group, d, func(topic string) bool { return region != "" || reign.Seat(l.Self, topic).Active == l.Self })
		var exceptions []ledger.GroupException
		for _, standby := range []*ledger.Ledger{way.Target, l} {
			if (standby == way.Target || region != "") && !down[standby] && reign.Leads(standby.Peer) {
				exceptions = append(exceptions, groupExceptions(ctx, standby)...)
			}
		}
		for _, g := range part.Groups {
			// With some topics moved, a group is shown only where it reads.
			if len(g.Partitions) == 0 && region == "" && reign.All.Active != l.Self {
				continue
			}
			g.Region = l.Name
			for _, e := range exceptions {
				if e.Group == g.Group {
					g.Exceptions = append(g.Exceptions, e)
				}
			}
			lag.Groups = append(lag.Groups, g)
		}
		lag.Problems = append(lag.Problems, part.Problems...)
	}
	if group != "" && len(lag.Groups)+len(lag.Problems) == 0 {
		return lag, fmt.Errorf("there is no group %.255q; holdfast lag lists them all", group)
	}
	slices.SortStableFunc(lag.Groups, func(a, b GroupLag) int { return cmp.Compare(a.Group, b.Group) })
	return lag, ctx.Err()
}

// groupExceptions has none for a ledger that cannot be read, which is for status to report.
func groupExceptions(ctx context.Context, standby *ledger.Ledger) []ledger.GroupException {
	if standby.Sync(ctx, ledger.Notes) != nil {
		return nil
	}
	if note, _ := standby.Groups(); note != nil {
		return note.Exceptions
	}
	return nil
}

// PlanReset changes nothing. The topic is named as in the cluster where it is active.
func (c InPair) PlanReset(ctx context.Context, r ResetRequest) (ResetPlan, error) {
	k, topic, committed, err := c.idleGroup(ctx, r.Group, r.Topic)
	if err != nil {
		return ResetPlan{}, err
	}
	plan, err := r.plan(ctx, k, topic.ID, len(topic.Leaders), committed)
	plan.Region = k.Name
	return plan, err
}

// Reset carries out a plan of PlanReset's. The standby follows it like any other commit.
func (c InPair) Reset(ctx context.Context, plan ResetPlan) error {
	k, topic, committed, err := c.idleGroup(ctx, plan.Group, plan.Topic)
	if err != nil {
		return err
	}
	if k.Name != plan.Region {
		return fmt.Errorf("%s has moved to %s since the plan was made, so nothing was changed; plan again", plan.Topic, k.Name)
	}
	return plan.apply(ctx, topic.ID, committed, func(ctx context.Context, request *kmsg.OffsetCommitRequest) (*kmsg.OffsetCommitResponse, error) {
		return request.RequestWith(ctx, k.Client)
	})
}

// idleGroup finds where a topic is active, and reads the commits there of a group that has no members.
func (c InPair) idleGroup(ctx context.Context, group, name string) (k pairCluster, topic kafka.Topic, committed commits, err error) {
	reign, _, err := c.reign(ctx)
	if err != nil {
		return k, topic, nil, err
	}
	err = fmt.Errorf("there is no topic %.255q in the cluster where it would be active; see holdfast topic list", name)
	for _, l := range []*ledger.Ledger{c.Source, c.Target} {
		if reign.Seat(l.Self, name).Active != l.Self {
			continue
		}
		layout, failure := l.Layout(ctx, name)
		topic = layout.Topics[name]
		if failure = cmp.Or(failure, topic.Err); failure == nil {
			k, err = pairCluster{l.Cluster}, nil
			break
		} else if !errors.Is(failure, kerr.UnknownTopicOrPartition) {
			err = fmt.Errorf("describe topic %.255q in %s, where it is active: %w", name, l.Name, failure)
		}
	}
	if err != nil {
		return k, topic, nil, err
	}
	state, read := k.DescribeGroups(ctx, group)[group], k.Commits(ctx, kafka.End, group)[group]
	if err := cmp.Or(state.Err, read.Err); err != nil {
		return k, topic, nil, fmt.Errorf("read group %.255q in %s: %w", group, k.Name, err)
	}
	if state.Live() {
		return k, topic, nil, fmt.Errorf("group %q has live members in %s, who would overwrite a reset; stop its consumers first", group, k.Name)
	}
	return k, topic, offsetsOf(read, func(string) bool { return true }), nil
}

func offsetsOf(read kafka.Commits, takes func(topic string) bool) commits {
	committed := commits{}
	for p, commit := range read.At {
		if takes(p.Topic) {
			committed[reach.PartitionName{Topic: p.Topic, Partition: p.Index}] = commit.Offset
		}
	}
	return committed
}

// pairCluster reads one cluster of a pair as any client would.
type pairCluster struct{ *kafka.Cluster }

func (k pairCluster) lag(ctx context.Context, only string, d dating, takes func(topic string) bool) (lag ConsumerLag) {
	layout, err := k.WholeLayout(ctx)
	if err != nil {
		return ConsumerLag{Problems: []string{fmt.Sprintf("%v; --region shows the other cluster's groups", err)}}
	}
	var groups map[string]kafka.Group
	if only != "" {
		groups = k.DescribeGroups(ctx, only)
	} else if groups, err = k.ListGroups(ctx); err != nil {
		lag.Problems = append(lag.Problems, fmt.Sprintf("groups may be missing: %v", err))
	}
	maps.DeleteFunc(groups, func(name string, g kafka.Group) bool {
		return g.Missing() || (only == "" && strings.HasPrefix(name, scope.OwnPrefix))
	})
	var unread []error
	for name, read := range k.Commits(ctx, kafka.End, slices.Collect(maps.Keys(groups))...) {
		if err := cmp.Or(groups[name].Err, read.Err); err != nil {
			unread = append(unread, fmt.Errorf("%.255q: %w", name, err))
			continue
		}
		committed := offsetsOf(read, takes)
		if len(committed) > 0 || len(read.At) == 0 {
			lag.Groups = append(lag.Groups, groupLag(name, groups[name].State, committed, func(topic string) int { return len(layout.Topics[topic].Leaders) }))
		}
	}
	if len(unread) > 0 {
		lag.Problems = append(lag.Problems, fmt.Sprintf("%s of %s could not be read, such as %v", tally.HowMany(len(unread), "group"), k.Name, unread[0]))
	}
	lag.measure(ctx, k, d)
	return lag
}

func (k pairCluster) logs(ctx context.Context, names []reach.PartitionName) map[reach.PartitionName]measure.Partition {
	partitions := make([]kafka.Partition, len(names))
	for i, p := range names {
		partitions[i] = kafka.Partition{Topic: p.Topic, Index: p.Partition}
	}
	starts, logs := k.Offsets(ctx, kafka.Start, partitions...), map[reach.PartitionName]measure.Partition{}
	for p, end := range k.Offsets(ctx, kafka.End, partitions...) {
		if end.Err == nil && starts[p].Err == nil {
			var log measure.Partition
			log.Index, log.Start, log.Visible = p.Index, starts[p].Offset, end.Offset
			logs[reach.PartitionName{Topic: p.Topic, Partition: p.Index}] = log
		}
	}
	return logs
}

var errDated = errors.New("the record is found")

func (k pairCluster) timestamp(ctx context.Context, p reach.PartitionName, from, to stream.Offset) (timestamp int64, found bool, err error) {
	err = k.Scan(ctx, kafka.End, kafka.Partition{Topic: p.Topic, Index: p.Partition}, from, to, func(b kafka.Batch) error {
		if !b.Shown() {
			return nil
		}
		return batch.Records(b.Bytes, func(r batch.Record) error {
			if r.Offset < from {
				return nil
			}
			timestamp = r.Timestamp
			return errDated
		})
	})
	if errors.Is(err, errDated) {
		return timestamp, true, nil
	}
	return 0, false, err
}

func (k pairCluster) offsetsAt(ctx context.Context, partitions []reach.PartitionName, at time.Time) (map[int32]stream.Offset, error) {
	listed, err := k.Admin.ListOffsetsAfterMilli(ctx, max(at.UnixMilli(), 0), partitions[0].Topic) // Negative ones mean other things.
	if err != nil {
		return nil, err
	}
	offsets := map[int32]stream.Offset{}
	for _, p := range partitions {
		found, answered := listed.Lookup(p.Topic, p.Partition)
		if !answered || found.Err != nil {
			return nil, cmp.Or(found.Err, errNoLeader)
		}
		if found.Timestamp >= 0 {
			offsets[p.Partition] = stream.Offset(found.Offset)
		}
	}
	return offsets, nil
}
