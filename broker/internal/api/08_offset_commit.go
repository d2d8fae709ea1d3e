package api

// OffsetCommit, v1 to v8.
//
// A commit is answered once its record may be acknowledged, which on a protected group means that
// the standby has it. All offsets expire by one rule, so a retention time or a timestamp is ignored.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/stream"
)

func (s *Server) handleOffsetCommit(ctx context.Context, c *call, req *kmsg.OffsetCommitRequest) reply {
	commit := group.CommitRequest{Group: req.Group, Member: member(req.MemberID, req.InstanceID), Generation: req.Generation}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			commit.Offsets = append(commit.Offsets, offsetToCommit(t.Topic, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata))
		}
	}
	wait := c.commitAllowed(commit, nil, func(allowed group.CommitRequest) group.Outcomes { return s.cfg.Groups.Commit(ctx, allowed) })
	return func() kmsg.Response {
		outcomes := wait(ctx)
		resp := kmsg.NewPtrOffsetCommitResponse()
		for _, t := range req.Topics {
			answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(t.Partitions))
			for i, p := range t.Partitions {
				answers[i] = kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: errorCode(outcomes[i])}
			}
			outcomes = outcomes[len(answers):]
			resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: t.Topic, Partitions: answers})
		}
		return resp
	}
}

// commitAllowed commits those of the offsets that the caller may, and has an outcome for each of them all.
// If denied is set, it is every one's.
func (c *call) commitAllowed(r group.CommitRequest, denied error, commit func(group.CommitRequest) group.Outcomes) group.Outcomes {
	if denied == nil {
		denied = c.need(kmsg.ACLOperationRead, acl.Group(r.Group))
	}
	refusals, asked := make([]error, len(r.Offsets)), r.Offsets
	r.Offsets = asked[:0]
	for i, o := range asked {
		if refusals[i] = denied; denied == nil {
			refusals[i] = c.need(kmsg.ACLOperationRead, acl.Topic(o.Topic))
		}
		if refusals[i] == nil {
			r.Offsets = append(r.Offsets, o)
		}
	}
	if len(r.Offsets) == 0 {
		return func(context.Context) []error { return refusals }
	}
	wait := commit(r)
	return func(ctx context.Context) []error { return interleave(refusals, wait(ctx)) }
}

// interleave puts the outcomes of the items that were not refused into their places among the refusals.
func interleave(refusals, outcomes []error) []error {
	for i := range refusals {
		if refusals[i] == nil {
			refusals[i], outcomes = outcomes[0], outcomes[1:]
		}
	}
	return refusals
}

func offsetToCommit(topic string, index int32, offset int64, epoch int32, metadata *string) group.Offset {
	o := group.Offset{
		TopicPartition: group.TopicPartition{Topic: topic, Partition: index},
		Position:       group.Position{Offset: stream.Offset(offset), LeaderEpoch: stream.Epoch(epoch)},
	}
	if metadata != nil {
		o.Metadata = *metadata
	}
	return o
}
