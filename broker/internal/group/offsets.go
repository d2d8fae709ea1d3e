package group

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/stream"
)

// TopicPartition names a partition as clients do. Offsets are stored by topic id, so a topic that
// is created again under an old name has none.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Position is what a group commits for one partition.
type Position struct {
	Offset      stream.Offset
	LeaderEpoch stream.Epoch
	Metadata    string
}

// Offset is a group's position in one partition.
type Offset struct {
	TopicPartition
	Position
}

// CommitRequest stores offsets. A negative Generation makes it a simple commit, which only a group
// with no members takes.
type CommitRequest struct {
	Group      string
	MemberID   string
	Generation int32
	Offsets    []Offset
}

// offsetRecordBytes is at least what an offset takes in a batch, besides its group id and metadata.
const offsetRecordBytes = 56

// Commit appends the offsets, and returns the wait for their acknowledgement, which gives an outcome
// for each. Commits take effect in the order of the calls, even those whose wait is given up.
func (c *Coordinator) Commit(ctx context.Context, r CommitRequest) func(context.Context) []error {
	outcomes := make([]error, len(r.Offsets))
	wait := func(context.Context) error { return nil }
	refusal := c.with(ctx, r.Group, func(p *partition) error {
		now, e := time.Now(), p.findLocked(r.Group)
		defer p.settleLocked(now, e)
		if err := e.group.commit(now, r.MemberID, r.Generation); err != nil {
			return err
		}
		var records []record
		size, added, resolve := 0, 0, c.resolver()
		for i, o := range r.Offsets {
			id, exists := resolve(o.TopicPartition)
			switch {
			case !exists:
				outcomes[i] = kerr.UnknownTopicOrPartition
			case len(o.Metadata) > maxOffsetMetadataBytes:
				outcomes[i] = kerr.OffsetMetadataTooLarge
			default:
				if size += offsetRecordBytes + len(r.Group) + len(o.Metadata); size > maxCommitBytes {
					return kerr.InvalidCommitOffsetSize
				}
				if _, known := e.offsets[id]; !known {
					added++
				}
				records = append(records, record{group: r.Group, partition: id, position: o.Position})
			}
		}
		if len(records) == 0 {
			return nil
		}
		if err := p.roomLocked(e, added); err != nil {
			return err
		}
		w, err := p.appendLocked(now, e, records)
		if err == nil {
			wait = func(ctx context.Context) error { return p.awaitCommit(ctx, w, now.Add(commitTimeout)) }
		}
		return err
	})
	return func(ctx context.Context) []error {
		err := cmp.Or(refusal, wait(ctx))
		for i := range outcomes {
			outcomes[i] = cmp.Or(outcomes[i], err)
		}
		return outcomes
	}
}

func (p *partition) awaitCommit(ctx context.Context, w *write, deadline time.Time) (err error) {
	select {
	case <-w.applied:
	case <-p.ctx.Done():
		err = kerr.NotCoordinator
	case <-time.After(time.Until(deadline)):
		err = kerr.CoordinatorNotAvailable
	case <-ctx.Done():
		err = kerr.CoordinatorNotAvailable
	}
	if closed(w.applied) {
		return nil
	}
	return err
}

// Fetch returns the group's acknowledged position in each partition. The offset is -1 where nothing
// was committed, and everywhere if there is an error.
func (c *Coordinator) Fetch(ctx context.Context, groupID string, partitions []TopicPartition) ([]Offset, error) {
	offsets := make([]Offset, len(partitions))
	for i, tp := range partitions {
		offsets[i] = Offset{tp, Position{Offset: -1, LeaderEpoch: stream.NoEpoch}}
	}
	return offsets, c.with(ctx, groupID, func(p *partition) error {
		committed, resolve := p.findLocked(groupID).offsets, c.resolver()
		for i, tp := range partitions {
			id, exists := resolve(tp)
			if position, ok := committed[id]; ok && exists {
				offsets[i].Position = position
			}
		}
		return nil
	})
}

// FetchAll returns the group's acknowledged positions in all topics that exist, by topic and partition.
func (c *Coordinator) FetchAll(ctx context.Context, groupID string) (offsets []Offset, err error) {
	err = c.with(ctx, groupID, func(p *partition) error {
		for id, position := range p.findLocked(groupID).offsets {
			if name, exists := c.cluster.topicName(id.Topic); exists {
				offsets = append(offsets, Offset{TopicPartition{name, id.Index}, position})
			}
		}
		return nil
	})
	slices.SortFunc(offsets, func(a, b Offset) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return offsets, err
}

// resolver finds partitions by name, with one look-up for each run of the same topic.
func (c *Coordinator) resolver() func(TopicPartition) (p stream.Partition, exists bool) {
	var name string // no topic has the empty one
	var t topic
	return func(tp TopicPartition) (stream.Partition, bool) {
		if tp.Topic != name {
			name, t = tp.Topic, c.cluster.topic(tp.Topic)
		}
		return stream.Partition{Topic: t.id, Index: tp.Partition}, tp.Partition >= 0 && int(tp.Partition) < t.partitions
	}
}
