package api

// OffsetDelete, v0.
//
// It is answered once the tombstones may be acknowledged.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleOffsetDelete(ctx context.Context, c *call, req *kmsg.OffsetDeleteRequest) reply {
	if err := c.need(kmsg.ACLOperationDelete, acl.Group(req.Group)); err != nil {
		return ready(&kmsg.OffsetDeleteResponse{ErrorCode: errorCode(err)})
	}
	var partitions []group.TopicPartition
	var refusals []error
	for _, t := range req.Topics {
		denied := c.need(kmsg.ACLOperationRead, acl.Topic(t.Topic))
		for _, p := range t.Partitions {
			if refusals = append(refusals, denied); denied == nil {
				partitions = append(partitions, group.TopicPartition{Topic: t.Topic, Partition: p.Partition})
			}
		}
	}
	wait := s.cfg.Groups.DeleteOffsets(ctx, req.Group, partitions)
	return func() kmsg.Response {
		outcomes, err := wait(ctx)
		resp := &kmsg.OffsetDeleteResponse{ErrorCode: errorCode(err)}
		if err != nil {
			return resp
		}
		outcomes = interleave(refusals, outcomes)
		for _, t := range req.Topics {
			answers := make([]kmsg.OffsetDeleteResponseTopicPartition, len(t.Partitions))
			for i, p := range t.Partitions {
				answers[i] = kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: errorCode(outcomes[i])}
			}
			outcomes = outcomes[len(answers):]
			resp.Topics = append(resp.Topics, kmsg.OffsetDeleteResponseTopic{Topic: t.Topic, Partitions: answers})
		}
		return resp
	}
}
