package api

// OffsetForLeaderEpoch, v2 to v4.
//
// It serves consumers that check for truncation (KIP-320). An epoch that wrote nothing here is
// answered with the nearest lower one, and never with -1, which would reset the consumer. One that
// ends at a gap is said to end after it, for no offset in there will ever hold another record.

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/stream"
)

func (s *Server) handleOffsetForLeaderEpoch(_ context.Context, c *call, req *kmsg.OffsetForLeaderEpochRequest) reply {
	return func() kmsg.Response {
		view := s.cfg.Metadata.View()
		resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
		for _, t := range req.Topics {
			var denied error
			if !c.has(kmsg.ACLOperationClusterAction, theCluster) {
				denied = c.need(kmsg.ACLOperationDescribe, acl.Topic(t.Topic))
			}
			topic := view.Topic(t.Topic)
			answers := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(t.Partitions))
			for i, p := range t.Partitions {
				epoch, end := stream.NoEpoch, stream.Offset(-1)
				leader, err := s.leader(topic, p.Partition, stream.Epoch(p.CurrentLeaderEpoch))
				if err = cmp.Or(denied, err); err == nil {
					epoch, end = endOfEpoch(leader.History(), leader.Epoch(), stream.Epoch(p.LeaderEpoch))
					end = leader.Gaps().Translate(end)
					// A deposed leader's log may have been truncated before its history was read.
					if deposed(leader) {
						epoch, end, err = stream.NoEpoch, -1, kerr.NotLeaderForPartition
					}
				}
				answers[i] = kmsg.OffsetForLeaderEpochResponseTopicPartition{
					Partition: p.Partition, ErrorCode: errorCode(err), LeaderEpoch: int32(epoch), EndOffset: int64(end),
				}
			}
			resp.Topics = append(resp.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic, Partitions: answers})
		}
		return resp
	}
}

func endOfEpoch(h stream.History, current, asked stream.Epoch) (stream.Epoch, stream.Offset) {
	switch {
	case asked < 0 || asked > current:
		return stream.NoEpoch, -1
	case asked == current:
		// The history lacks the current epoch until that has written a record.
		return current, h.End
	}
	return h.EndOf(asked)
}
