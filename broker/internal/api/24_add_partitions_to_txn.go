package api

// AddPartitionsToTxn, v0 to v3. Later versions are for Kafka's brokers.
//
// A topic whose holdfast.protection is none gets POLICY_VIOLATION, because a failover would tear the
// transaction. The response has no room for a message, so the broker logs one.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

func (s *Server) handleAddPartitionsToTxn(ctx context.Context, c *call, req *kmsg.AddPartitionsToTxnRequest) reply {
	if c.tooManyNames(len(req.Topics)) {
		return nil
	}
	view := s.cfg.Metadata.View()
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	var partitions []stream.Partition
	var refused bool
	var unmirrored string
	deniedID := c.need(kmsg.ACLOperationWrite, acl.TransactionalID(req.TransactionalID))
	for _, t := range req.Topics {
		topic, answer, denied := view.Topic(t.Topic), kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}, deniedID
		if denied == nil {
			denied = c.need(kmsg.ACLOperationWrite, acl.Topic(t.Topic))
		}
		for _, index := range t.Partitions {
			var err error
			switch {
			case denied != nil:
				err = denied
			case topic == nil || index < 0 || int(index) >= topic.Partitions():
				err = kerr.UnknownTopicOrPartition
			case topic.Name == stream.TransactionsTopic:
				err = kerr.InvalidTopicException
			case c.fenced(topic) != nil:
				err = kerr.TopicAuthorizationFailed
			case topic.Protection == decide.None:
				err, unmirrored = kerr.PolicyViolation, topic.Name
			default:
				partitions = append(partitions, stream.Partition{Topic: topic.ID, Index: index})
			}
			refused = refused || err != nil
			answer.Partitions = append(answer.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: index, ErrorCode: errorCode(err)})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	if unmirrored != "" {
		s.cfg.Logger.Warn("refusing a transaction on a topic that is not mirrored; set its holdfast.protection to async or sync",
			"topic", unmirrored, "client", c.conn.host)
	}

	// All are added, or none.
	answerTheRest := func(err error) kmsg.Response {
		for _, t := range resp.Topics {
			for i := range t.Partitions {
				if t.Partitions[i].ErrorCode == 0 {
					t.Partitions[i].ErrorCode = fencedCode(err, req.Version, 2)
				}
			}
		}
		return resp
	}
	if refused || deniedID != nil {
		return ready(answerTheRest(kerr.OperationNotAttempted))
	}
	added := s.cfg.Transactions.Add(ctx, c.transactionRequest(req.TransactionalID, req.ProducerID, req.ProducerEpoch), partitions)
	return func() kmsg.Response {
		_, err := added.Wait(ctx)
		return answerTheRest(err)
	}
}
