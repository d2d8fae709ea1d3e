// Package consumers measures how far consumer groups are behind, and resets their offsets.
//
// It asks the brokers as a Kafka client does, so it needs no etcd. Counts leave out the gaps that promotions
// left, what a leader does not answer is unknown, and a reset changes nothing if the group has moved since its plan.
package consumers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/failover/internal/promote"
	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// A timestamp costs a fetch of one batch. What is not read within datingLimit has no age.
const (
	fetchesAtOnce = 32
	datingLimit   = 15 * time.Second
)

// ConsumerLag is how far consumer groups are behind. What is nil in it is unknown, unless its comment says otherwise.
type ConsumerLag struct {
	At     time.Time  `json:"at"`
	Groups []GroupLag `json:"groups"`
	// Problems says why groups may be missing, or figures unknown.
	Problems []string `json:"problems"`
}

// GroupLag has the sum of its partitions' records, and the highest of their seconds.
type GroupLag struct {
	Group      string         `json:"group"`
	State      string         `json:"state"`
	Records    *int64         `json:"records"`
	Seconds    *float64       `json:"seconds"`
	Partitions []PartitionLag `json:"partitions"`
	// Region is set in a pair, where each cluster has groups of its own. Exceptions are why the group's
	// offsets in the standby do not follow.
	Region     string                  `json:"region,omitempty"`
	Exceptions []ledger.GroupException `json:"exceptions,omitempty"`
}

// PartitionLag is what a group has yet to read of one partition.
type PartitionLag struct {
	reach.PartitionName
	// Committed is nil if the group has never committed here. All of the partition is then unread.
	Committed *int64 `json:"committed"`
	End       *int64 `json:"end"`
	// Records leaves out gaps. Unless it is 0, it counts markers, and what was aborted or compacted away.
	Records *int64 `json:"records"`
	// Seconds is the age of the first unread record by its timestamp, or 0 if there is none.
	Seconds *float64 `json:"seconds"`

	next stream.Offset
}

// Lag measures one group or, if the name is empty, all. It needs no etcd.
func Lag(ctx context.Context, t *regions.Topology, group string) (ConsumerLag, error) {
	return measureLag(ctx, t, group, dated)
}

// UndatedLag is Lag for all groups, without the Seconds, which cost a fetch each.
func UndatedLag(ctx context.Context, t *regions.Topology) (ConsumerLag, error) {
	return measureLag(ctx, t, "", undated)
}

// dating says whether a lag has Seconds. Without them, Records counts a transaction's last marker as unread.
type dating bool

const dated, undated dating = true, false

func measureLag(ctx context.Context, t *regions.Topology, group string, d dating) (ConsumerLag, error) {
	lag := ConsumerLag{Groups: []GroupLag{}, Problems: []string{}}
	k, err := dialKafka(ctx, t)
	if err != nil {
		return lag, err
	}
	defer k.client.Close()
	if group == "" {
		k.allGroups(ctx, &lag)
	} else if err := k.oneGroup(ctx, group, &lag); err != nil {
		return lag, err
	}

	lag.measure(ctx, k, d)
	return lag, ctx.Err()
}

// logReader is a cluster's logs.
type logReader interface {
	// logs leaves out the partitions that it cannot measure.
	logs(ctx context.Context, partitions []reach.PartitionName) map[reach.PartitionName]measure.Partition
	// timestamp is that of the first record from one offset up to another.
	timestamp(ctx context.Context, p reach.PartitionName, from, to stream.Offset) (timestamp int64, found bool, err error)
}

// measure fills in the figures. The ends are read after the commits, so that a busy group does not seem to be past them.
func (lag *ConsumerLag) measure(ctx context.Context, k logReader, d dating) {
	var rows []*PartitionLag
	var names []reach.PartitionName
	for _, g := range lag.Groups {
		for i := range g.Partitions {
			rows, names = append(rows, &g.Partitions[i]), append(names, g.Partitions[i].PartitionName)
		}
	}
	logs := k.logs(ctx, names)
	lag.At = time.Now().UTC()
	unmeasured := make(map[reach.PartitionName]bool)
	for _, row := range rows {
		log, measured := logs[row.PartitionName]
		if !measured {
			unmeasured[row.PartitionName] = true
			continue
		}
		row.next = log.Gaps.Translate(max(row.next, log.Start))
		row.End, row.Records = new(int64(log.Visible)), new(log.Gaps.Records(row.next, log.Visible))
	}
	if len(unmeasured) > 0 {
		lag.Problems = append(lag.Problems, "no leader gives the end of "+tally.HowMany(len(unmeasured), "partition"))
	}
	if d == dated {
		if failed := date(ctx, k, rows, lag.At); failed > 0 {
			lag.Problems = append(lag.Problems, tally.HowMany(failed, "timestamp")+" could not be read")
		}
	}
	for i := range lag.Groups {
		lag.Groups[i].total()
	}
}

func (k *brokerClient) oneGroup(ctx context.Context, group string, lag *ConsumerLag) error {
	coordinator, described, err := k.describe(ctx, group)
	if err != nil {
		return err
	}
	if described.State == "Dead" {
		return fmt.Errorf("there is no group %q; holdfast lag lists them all", group)
	}
	all, err := k.commits(ctx, coordinator, group)
	if err != nil {
		return coordinatorError(group, err)
	}
	lag.Groups = append(lag.Groups, groupLag(group, described.State, all[group], k.partitions))
	return nil
}

func (k *brokerClient) allGroups(ctx context.Context, lag *ConsumerLag) {
	coordinators := make(map[int32]bool)
	for _, p := range k.topics[stream.OffsetsTopic].Partitions {
		coordinators[p.Leader] = true
	}
	if len(coordinators) == 0 {
		lag.Problems = append(lag.Problems, "groups may be missing: no broker that answers knows of "+stream.OffsetsTopic)
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for id := range coordinators {
		asking.Go(func() {
			groups, err := k.groupsOf(ctx, id)
			mu.Lock()
			defer mu.Unlock()
			if lag.Groups = append(lag.Groups, groups...); id < 0 {
				lag.Problems = append(lag.Problems, "groups may be missing: some have no coordinator")
			} else if err != nil {
				lag.Problems = append(lag.Problems, fmt.Sprintf("groups may be missing: broker %d does not list its own (%v)", id, err))
			}
		})
	}
	asking.Wait()
	slices.SortFunc(lag.Groups, func(a, b GroupLag) int { return cmp.Compare(a.Group, b.Group) })
	slices.Sort(lag.Problems)
}

// groupsOf returns, even with an error, the groups that it could read.
func (k *brokerClient) groupsOf(ctx context.Context, coordinator int32) (groups []GroupLag, err error) {
	listed, err := askBroker[*kmsg.ListGroupsResponse](ctx, k, coordinator, kmsg.NewPtrListGroupsRequest())
	if err != nil {
		return nil, err
	}
	states := make(map[string]string)
	for _, g := range listed.Groups {
		if g.Group != promote.ProofGroup { // It consumes nothing.
			states[g.Group] = g.GroupState
		}
	}
	all, err := k.commits(ctx, coordinator, slices.Collect(maps.Keys(states))...)
	for group, committed := range all {
		groups = append(groups, groupLag(group, states[group], committed, k.partitions))
	}
	return groups, cmp.Or(kerr.ErrorForCode(listed.ErrorCode), err)
}

func groupLag(group, state string, committed commits, partitions func(topic string) int) GroupLag {
	g := GroupLag{Group: group, State: state, Partitions: []PartitionLag{}}
	for _, p := range partitionsRead(committed, partitions) {
		row := PartitionLag{PartitionName: p}
		if offset, has := committed[p]; has {
			row.Committed, row.next = new(int64(offset)), offset
		}
		g.Partitions = append(g.Partitions, row)
	}
	return g
}

// total leaves a group that has committed nothing unknown: what it reads is not known.
func (g *GroupLag) total() {
	var records int64
	var oldest float64
	counted, dated := len(g.Partitions) > 0, len(g.Partitions) > 0
	for _, p := range g.Partitions {
		if counted = counted && p.Records != nil; counted {
			records += *p.Records
		}
		if dated = dated && p.Seconds != nil; dated {
			oldest = max(oldest, *p.Seconds)
		}
	}
	if counted {
		g.Records = &records
	}
	if dated {
		g.Seconds = &oldest
	}
}

// date fills in the rows' Seconds, and returns how many records it could not read.
func date(ctx context.Context, k logReader, rows []*PartitionLag, now time.Time) (failed int) {
	ctx, cancel := context.WithTimeout(ctx, datingLimit)
	defer cancel()
	type record struct {
		reach.PartitionName
		offset stream.Offset
	}
	unread := make(map[record][]*PartitionLag)
	for _, row := range rows {
		if r := (record{row.PartitionName, row.next}); row.Records != nil && *row.Records > 0 {
			unread[r] = append(unread[r], row)
		} else if row.Records != nil {
			row.Seconds = new(0.0)
		}
	}
	var mu sync.Mutex
	var fetching errgroup.Group
	fetching.SetLimit(fetchesAtOnce)
	for r, waiting := range unread {
		fetching.Go(func() error {
			timestamp, found, err := k.timestamp(ctx, r.PartitionName, r.offset, stream.Offset(*waiting[0].End))
			mu.Lock()
			defer mu.Unlock()
			failed += tally.One(err != nil)
			for _, row := range waiting {
				switch {
				case err != nil:
				case !found: // A consumer commits the offset after its last record, and not after the markers that follow.
					row.Records, row.Seconds = new(int64(0)), new(0.0)
				case timestamp >= 0: // A producer may set none.
					row.Seconds = new(float64(max(now.UnixMilli()-timestamp, 0)) / 1000)
				}
			}
			return nil
		})
	}
	_ = fetching.Wait() // None fails.
	return failed
}

// timestamp is that of the first record from one offset up to another. It passes over transactions'
// markers, and batches that compaction has thinned.
func (k *brokerClient) timestamp(ctx context.Context, p reach.PartitionName, from, to stream.Offset) (timestamp int64, found bool, err error) {
	for from < to && !found {
		b, err := k.batchAt(ctx, p, from)
		if err != nil {
			return 0, false, err
		}
		h, err := batch.ParseHeader(b)
		if err == nil && !h.EndsTransaction() {
			err = batch.Records(b, func(r batch.Record) error {
				if !found && r.Offset >= from {
					timestamp, found = r.Timestamp, true
				}
				return nil
			})
		}
		if err != nil {
			return 0, false, err
		}
		from = h.End()
	}
	return timestamp, found, nil
}

// batchAt fetches the batch that holds an offset or, if none does, the next.
func (k *brokerClient) batchAt(ctx context.Context, p reach.PartitionName, offset stream.Offset) ([]byte, error) {
	id, leader := k.locate(p)
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.Partition, int64(offset), 1 // The first batch comes whole.
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.Topic, TopicID: id.Topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := awaitBroker[*kmsg.FetchResponse](ctx, k, leader, request)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) == 0 {
		return nil, fmt.Errorf("the fetch was refused with code %d", response.ErrorCode)
	}
	answer := response.Topics[0].Partitions[0]
	return answer.RecordBatches, kerr.ErrorForCode(answer.ErrorCode)
}
