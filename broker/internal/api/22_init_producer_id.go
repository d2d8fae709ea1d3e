package api

// InitProducerId, v0 to v4.
//
// Any broker serves a producer that is only idempotent, without etcd. As in Kafka, one that asks
// again gets a new id rather than a new epoch. A transactional one asks its coordinator, which first
// aborts what the id has open, and waits briefly for that rather than say CONCURRENT_TRANSACTIONS.

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/transaction"
	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleInitProducerID(ctx context.Context, c *call, req *kmsg.InitProducerIDRequest) reply {
	answer := func(p transaction.Producer, err error) kmsg.Response {
		if err != nil {
			p = transaction.NoProducer
		}
		return &kmsg.InitProducerIDResponse{ErrorCode: fencedCode(err, req.Version, 4), ProducerID: p.ID, ProducerEpoch: p.Epoch}
	}
	if err := c.needProducerID(req.TransactionalID); err != nil {
		return ready(answer(transaction.NoProducer, err))
	}
	if (req.ProducerID == -1) != (req.ProducerEpoch == -1) {
		return ready(answer(transaction.NoProducer, kerr.InvalidRequest))
	}
	if req.TransactionalID == nil {
		id, err := s.cfg.Transactions.NewProducerID(s.cfg.Metadata.View().Term())
		return ready(answer(transaction.Producer{ID: id}, err))
	}
	timeout := time.Duration(req.TransactionTimeoutMillis) * time.Millisecond
	begun := s.cfg.Transactions.Init(ctx, c.transactionRequest(*req.TransactionalID, req.ProducerID, req.ProducerEpoch), timeout)
	return func() kmsg.Response {
		state, err := begun.Wait(ctx)
		return answer(state.Producer, err)
	}
}

// needProducerID lets whoever may write to some topic be idempotent (KIP-679).
func (c *call) needProducerID(transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return c.need(kmsg.ACLOperationWrite, acl.TransactionalID(*transactionalID))
	case c.super() || c.conn.server.aclIndex().AllowsSome(c.principal, c.conn.host, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic):
		return nil
	}
	return c.need(kmsg.ACLOperationIdempotentWrite, theCluster)
}
