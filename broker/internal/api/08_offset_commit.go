package api

// OffsetCommit, v1 to v8.
//
// A commit is answered once its record may be acknowledged, which on a protected group means that
// the standby has it. Offsets do not expire, so a retention time or a timestamp is ignored. So is an
// instance id: a static member is treated as a dynamic one.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/internal/stream"
)

func (s *Server) handleOffsetCommit(ctx context.Context, _ *call, req *kmsg.OffsetCommitRequest) reply {
	commit := group.CommitRequest{Group: req.Group, MemberID: req.MemberID, Generation: req.Generation}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			position := group.Position{Offset: stream.Offset(p.Offset), LeaderEpoch: stream.Epoch(p.LeaderEpoch)}
			if p.Metadata != nil {
				position.Metadata = *p.Metadata
			}
			commit.Offsets = append(commit.Offsets, group.Offset{
				TopicPartition: group.TopicPartition{Topic: t.Topic, Partition: p.Partition}, Position: position,
			})
		}
	}
	wait := s.cfg.Groups.Commit(ctx, commit)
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
