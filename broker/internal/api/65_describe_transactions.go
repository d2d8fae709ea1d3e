package api

// DescribeTransactions, v0.
//
// A prepared transaction lists all its partitions until every one has its marker. An id that is named
// twice is described once.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/transaction"
	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleDescribeTransactions(ctx context.Context, c *call, req *kmsg.DescribeTransactionsRequest) reply {
	if c.tooManyNames(len(req.TransactionalIDs)) {
		return nil
	}
	return func() kmsg.Response {
		resp, described := kmsg.NewPtrDescribeTransactionsResponse(), map[string]bool{}
		for _, id := range req.TransactionalIDs {
			if described[id] {
				continue
			}
			described[id] = true
			answer := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id}
			var state transaction.State
			err := c.need(kmsg.ACLOperationDescribe, acl.TransactionalID(id))
			if err == nil {
				state, err = s.cfg.Transactions.Describe(ctx, transaction.Request{ID: id, Arrived: c.arrived}).Wait(ctx)
			}
			if answer.ErrorCode = errorCode(err); err == nil {
				s.describeTransaction(c, &answer, state)
			}
			resp.TransactionStates = append(resp.TransactionStates, answer)
		}
		return resp
	}
}

func (s *Server) describeTransaction(c *call, answer *kmsg.DescribeTransactionsResponseTransactionState, state transaction.State) {
	answer.State, answer.TimeoutMillis, answer.StartTimestamp = state.Phase.String(), int32(state.Timeout.Milliseconds()), state.StartedMillis()
	answer.ProducerID, answer.ProducerEpoch = state.Producer.ID, state.Producer.Epoch
	view := s.cfg.Metadata.View()
	for _, p := range state.Partitions {
		topic := view.TopicByID(p.Topic)
		if topic == nil || !c.has(kmsg.ACLOperationDescribe, acl.Topic(topic.Name)) {
			continue
		}
		if n := len(answer.Topics); n == 0 || answer.Topics[n-1].Topic != topic.Name {
			answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic.Name})
		}
		last := &answer.Topics[len(answer.Topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
}
