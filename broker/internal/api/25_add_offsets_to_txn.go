package api

// AddOffsetsToTxn, v0 to v3.
//
// It adds the group's partition of the offsets topic, which then gets a marker like any other.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/stream"
)

func (s *Server) handleAddOffsetsToTxn(ctx context.Context, c *call, req *kmsg.AddOffsetsToTxnRequest) reply {
	denied := c.need(kmsg.ACLOperationWrite, acl.TransactionalID(req.TransactionalID))
	if denied == nil {
		denied = c.need(kmsg.ACLOperationRead, acl.Group(req.Group))
	}
	if denied != nil {
		return ready(&kmsg.AddOffsetsToTxnResponse{ErrorCode: errorCode(denied)})
	}
	offsets := s.cfg.Metadata.View().Topic(stream.OffsetsTopic)
	if offsets == nil {
		return ready(&kmsg.AddOffsetsToTxnResponse{ErrorCode: kerr.CoordinatorNotAvailable.Code})
	}
	added := s.cfg.Transactions.Add(ctx, c.transactionRequest(req.TransactionalID, req.ProducerID, req.ProducerEpoch),
		[]stream.Partition{{Topic: offsets.ID, Index: stream.PartitionFor(req.Group, offsets.Partitions())}})
	return func() kmsg.Response {
		_, err := added.Wait(ctx)
		return &kmsg.AddOffsetsToTxnResponse{ErrorCode: fencedCode(err, req.Version, 2)}
	}
}
