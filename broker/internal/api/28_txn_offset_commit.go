package api

// TxnOffsetCommit, v0 to v3.
//
// The offsets count once the transaction's marker is visible. From v3 the consumer's generation and ids
// are checked, which fences a producer whose consumer has lost its partitions (KIP-447).

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/stream"
)

func (s *Server) handleTxnOffsetCommit(ctx context.Context, c *call, req *kmsg.TxnOffsetCommitRequest) reply {
	commit := group.CommitRequest{Group: req.Group, Member: member(req.MemberID, req.InstanceID), Generation: req.Generation}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			commit.Offsets = append(commit.Offsets, offsetToCommit(t.Topic, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata))
		}
	}
	within := group.Transaction{
		ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch,
		Verify: func(ctx context.Context, p stream.Partition) error {
			if req.TransactionalID == "" {
				return kerr.InvalidRequest
			}
			return s.verifyTransaction(ctx, req.TransactionalID, req.ProducerID, req.ProducerEpoch, p)
		},
	}
	wait := c.commitAllowed(commit, c.need(kmsg.ACLOperationWrite, acl.TransactionalID(req.TransactionalID)),
		func(allowed group.CommitRequest) group.Outcomes { return s.cfg.Groups.CommitIn(ctx, within, allowed) })
	return func() kmsg.Response {
		outcomes := wait(ctx)
		resp := kmsg.NewPtrTxnOffsetCommitResponse()
		for _, t := range req.Topics {
			answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(t.Partitions))
			for i, p := range t.Partitions {
				if req.Version < 2 && errors.Is(outcomes[i], kerr.CoordinatorLoadInProgress) {
					outcomes[i] = kerr.CoordinatorNotAvailable // Clients that old take the other for fatal.
				}
				answers[i] = kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: errorCode(outcomes[i])}
			}
			outcomes = outcomes[len(answers):]
			resp.Topics = append(resp.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, Partitions: answers})
		}
		return resp
	}
}
