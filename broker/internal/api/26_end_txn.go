package api

// EndTxn, v0 to v3.
//
// As in Kafka, the answer comes once the decision is safe, and the markers follow. A repeat gets the
// same answer, where Kafka says CONCURRENT_TRANSACTIONS until the markers are written.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleEndTxn(ctx context.Context, c *call, req *kmsg.EndTxnRequest) reply {
	if err := c.need(kmsg.ACLOperationWrite, acl.TransactionalID(req.TransactionalID)); err != nil {
		return ready(&kmsg.EndTxnResponse{ErrorCode: errorCode(err)})
	}
	ended := s.cfg.Transactions.End(ctx, c.transactionRequest(req.TransactionalID, req.ProducerID, req.ProducerEpoch), req.Commit)
	return func() kmsg.Response {
		_, err := ended.Wait(ctx)
		return &kmsg.EndTxnResponse{ErrorCode: fencedCode(err, req.Version, 2)}
	}
}
