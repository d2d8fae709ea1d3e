package consumers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

// commitLimit is longer than a coordinator waits for a commit to be acknowledged.
const commitLimit = 10 * time.Second

// ResetTarget is where a reset moves a group to.
type ResetTarget int

// The targets.
const (
	ToEarliest ResetTarget = iota
	ToLatest
	ToOffset
	// ToTime is the first record whose timestamp is at least that, or else the end.
	ToTime
)

// ResetRequest asks to move a group's committed offsets in one topic.
type ResetRequest struct {
	Group, Topic string
	// Partition is nil for all.
	Partition *int32
	Target    ResetTarget
	// Offset goes with ToOffset, and Time with ToTime.
	Offset int64
	Time   time.Time
}

// ResetPlan is what a reset would do.
type ResetPlan struct {
	Group      string           `json:"group"`
	Topic      string           `json:"topic"`
	Partitions []PartitionReset `json:"partitions"`
	// Region is set in a pair. It is where the topic is active.
	Region string `json:"region,omitempty"`

	topicID stream.TopicID
}

// PartitionReset is one partition's move.
type PartitionReset struct {
	Partition int32 `json:"partition"`
	// From is nil if the group has never committed here, and so are Skipped and Reread.
	From *int64 `json:"from"`
	To   int64  `json:"to"`
	// These count records, and leave out gaps. Unread is how many come after To.
	Skipped *int64 `json:"skipped"`
	Reread  *int64 `json:"reread"`
	Unread  int64  `json:"unread"`
}

// Changes reports whether the plan moves anything.
func (plan ResetPlan) Changes() bool {
	for _, p := range plan.Partitions {
		if p.From == nil || *p.From != p.To {
			return true
		}
	}
	return false
}

// PlanReset changes nothing. It refuses a group that has members, and an offset outside the log. One
// in a gap becomes the gap's end.
func PlanReset(ctx context.Context, t *regions.Topology, r ResetRequest) (ResetPlan, error) {
	k, err := dialKafka(ctx, t)
	if err != nil {
		return ResetPlan{}, err
	}
	defer k.client.Close()
	topic, exists := k.topics[r.Topic]
	if !exists {
		return ResetPlan{}, fmt.Errorf("there is no topic %.255q; see holdfast topic list", r.Topic)
	}
	_, committed, err := k.idleGroup(ctx, r.Group)
	if err != nil {
		return ResetPlan{}, err
	}
	return r.plan(ctx, k, topic.TopicID, len(topic.Partitions), committed)
}

// timeSearcher is logs that can be searched by time.
type timeSearcher interface {
	logReader
	// offsetsAt leaves out the partitions that have no record so late.
	offsetsAt(ctx context.Context, partitions []reach.PartitionName, at time.Time) (map[int32]stream.Offset, error)
}

// plan takes the topic's id, and how many partitions it has.
func (r ResetRequest) plan(ctx context.Context, k timeSearcher, id stream.TopicID, count int, committed commits) (_ ResetPlan, err error) {
	var partitions []reach.PartitionName
	for index := range int32(count) {
		if r.Partition == nil || *r.Partition == index {
			partitions = append(partitions, reach.PartitionName{Topic: r.Topic, Partition: index})
		}
	}
	if len(partitions) == 0 {
		return ResetPlan{}, fmt.Errorf("%s has partitions 0 to %d; choose one of those", r.Topic, count-1)
	}
	// The ends come first: a record that arrives between the two questions is then not skipped.
	logs := k.logs(ctx, partitions)
	for _, p := range partitions {
		if _, measured := logs[p]; !measured {
			return ResetPlan{}, fmt.Errorf("no leader says where partition %d of %s ends; try again, and see holdfast status", p.Partition, p.Topic)
		}
	}
	var byTime map[int32]stream.Offset
	if r.Target == ToTime {
		if byTime, err = k.offsetsAt(ctx, partitions, r.Time); err != nil {
			return ResetPlan{}, fmt.Errorf("search %s by time: %w; try again, and see holdfast status", r.Topic, err)
		}
	}

	plan := ResetPlan{Group: r.Group, Topic: r.Topic, topicID: id}
	for _, p := range partitions {
		log := logs[p]
		to := log.Visible
		switch found, has := byTime[p.Partition]; {
		case r.Target == ToEarliest:
			to = log.Start
		case has:
			to = found
		case r.Target == ToOffset:
			if to = stream.Offset(r.Offset); to < log.Start || to > log.Visible {
				return ResetPlan{}, fmt.Errorf("offset %d is outside partition %d of %s; choose one from %d to %d", to, p.Partition, p.Topic, log.Start, log.Visible)
			}
		}
		from, has := committed[p]
		plan.Partitions = append(plan.Partitions, planMove(log, from, has, to))
	}
	return plan, nil
}

func planMove(log measure.Partition, from stream.Offset, committed bool, to stream.Offset) PartitionReset {
	to = log.Gaps.Translate(to)
	move := PartitionReset{Partition: log.Index, To: int64(to), Unread: log.Gaps.Records(to, log.Visible)}
	if committed {
		within := min(max(from, log.Start), log.Visible)
		move.From, move.Skipped, move.Reread = new(int64(from)), new(log.Gaps.Records(within, to)), new(log.Gaps.Records(to, within))
	}
	return move
}

// idleGroup reads the commits of a group that has no members.
func (k *brokerClient) idleGroup(ctx context.Context, group string) (coordinator int32, committed commits, err error) {
	coordinator, described, err := k.describe(ctx, group)
	if err != nil {
		return 0, nil, err
	}
	if n := len(described.Members); n > 0 {
		return 0, nil, fmt.Errorf("group %q has live members (%d, such as %q at %q), who would overwrite a reset; stop its consumers first",
			group, n, described.Members[0].ClientID, described.Members[0].ClientHost)
	}
	all, err := k.commits(ctx, coordinator, group)
	if err != nil {
		return 0, nil, coordinatorError(group, err)
	}
	return coordinator, all[group], nil
}

func (k *brokerClient) offsetsAt(ctx context.Context, partitions []reach.PartitionName, at time.Time) (map[int32]stream.Offset, error) {
	byLeader := make(map[int32][]kmsg.ListOffsetsRequestTopicPartition)
	for _, p := range partitions {
		wanted := kmsg.NewListOffsetsRequestTopicPartition()
		wanted.Partition, wanted.Timestamp = p.Partition, max(at.UnixMilli(), 0) // Negative ones mean other things.
		_, leader := k.locate(p)
		byLeader[leader] = append(byLeader[leader], wanted)
	}
	offsets := make(map[int32]stream.Offset)
	for leader, wanted := range byLeader {
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: partitions[0].Topic, Partitions: wanted}}
		response, err := askBroker[*kmsg.ListOffsetsResponse](ctx, k, leader, request)
		if err != nil {
			return nil, err
		}
		for _, p := range response.Topics[0].Partitions {
			if p.ErrorCode != 0 {
				return nil, kerr.ErrorForCode(p.ErrorCode)
			}
			if p.Offset >= 0 {
				offsets[p.Partition] = stream.Offset(p.Offset)
			}
		}
	}
	return offsets, nil
}

// Reset carries out a plan of PlanReset's, in one commit. It refuses if the group has moved since.
func Reset(ctx context.Context, t *regions.Topology, plan ResetPlan) error {
	k, err := dialKafka(ctx, t)
	if err != nil {
		return err
	}
	defer k.client.Close()
	coordinator, committed, err := k.idleGroup(ctx, plan.Group)
	if err != nil {
		return err
	}
	return plan.apply(ctx, k.topics[plan.Topic].TopicID, committed, func(ctx context.Context, request *kmsg.OffsetCommitRequest) (*kmsg.OffsetCommitResponse, error) {
		return awaitBroker[*kmsg.OffsetCommitResponse](ctx, k, coordinator, request)
	})
}

// apply takes the topic's id and the group's commits as they are now.
func (plan ResetPlan) apply(ctx context.Context, id stream.TopicID, committed commits,
	send func(context.Context, *kmsg.OffsetCommitRequest) (*kmsg.OffsetCommitResponse, error)) error {
	if id != plan.topicID {
		return fmt.Errorf("topic %s has been deleted since the plan was made, so nothing was changed", plan.Topic)
	}
	topic := kmsg.OffsetCommitRequestTopic{Topic: plan.Topic, TopicID: plan.topicID}
	for _, move := range plan.Partitions {
		if now, has := committed[reach.PartitionName{Topic: plan.Topic, Partition: move.Partition}]; has != (move.From != nil) || (has && int64(now) != *move.From) {
			return fmt.Errorf("group %q has moved in partition %d since the plan was made, so nothing was changed; plan again", plan.Group, move.Partition)
		}
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset = move.Partition, move.To
		topic.Partitions = append(topic.Partitions, p)
	}

	// With no generation, the coordinator itself refuses the commit if a member has joined by now.
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Generation, request.Topics = plan.Group, -1, []kmsg.OffsetCommitRequestTopic{topic}
	ctx, cancel := context.WithTimeout(ctx, commitLimit)
	defer cancel()
	response, err := send(ctx, request)
	for i := 0; err == nil && i < len(plan.Partitions); i++ {
		err = kerr.ErrorForCode(response.Topics[0].Partitions[i].ErrorCode)
	}
	switch {
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.IllegalGeneration):
		return fmt.Errorf("a consumer has just joined group %q, so nothing was changed; stop it first", plan.Group)
	case errors.Is(err, kerr.GroupAuthorizationFailed), errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("the reset was refused (%w); it needs Read on the group and on the topic", err)
	case err != nil:
		return fmt.Errorf("the reset was not acknowledged (%w), and may yet take effect; see holdfast status, and run it again", err)
	}
	return nil
}
