package api

// ListTransactions, v0 and v1.
//
// A broker lists the ids that it coordinates, so a standby's lists none.

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/transaction"
	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleListTransactions(ctx context.Context, c *call, req *kmsg.ListTransactionsRequest) reply {
	if c.tooManyNames(len(req.StateFilters) + len(req.ProducerIDFilters)) {
		return nil
	}
	return func() kmsg.Response {
		resp := kmsg.NewPtrListTransactionsResponse()
		phases, producers := map[string]bool{}, map[int64]bool{}
		for _, name := range req.StateFilters {
			if !transaction.IsPhase(name) && !phases[name] {
				resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
			}
			phases[name] = true
		}
		for _, id := range req.ProducerIDFilters {
			producers[id] = true
		}
		now := time.Now().UnixMilli()
		err := s.cfg.Transactions.List(ctx, c.arrived, func(id string, state transaction.State) {
			switch {
			case len(phases) > 0 && !phases[state.Phase.String()]:
			case len(producers) > 0 && !producers[state.Producer.ID]:
			case req.DurationFilterMillis >= 0 && now-state.StartedMillis() <= req.DurationFilterMillis:
			case !c.has(kmsg.ACLOperationDescribe, acl.TransactionalID(id)):
			default:
				resp.TransactionStates = append(resp.TransactionStates,
					kmsg.ListTransactionsResponseTransactionState{TransactionalID: id, ProducerID: state.Producer.ID, TransactionState: state.Phase.String()})
			}
		})
		if err != nil {
			return &kmsg.ListTransactionsResponse{ErrorCode: errorCode(err)}
		}
		return resp
	}
}
