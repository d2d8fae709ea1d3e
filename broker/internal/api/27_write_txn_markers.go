package api

// WriteTxnMarkers, v0 and v1.
//
// It is for an operator's abort, as by kafka-transactions.sh: brokers send their markers another way.
// So a commit gets INVALID_REQUEST, the coordinator's epoch is not looked at, and nothing is written
// where the producer has nothing open. Unlike Kafka's, it cannot tear a transaction that is under way.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/transaction"
	"github.com/holdfast/holdfast/internal/stream"
)

// abortMillis is how long all the aborts of one request may take.
const abortMillis = 10_000

func (s *Server) handleWriteTxnMarkers(ctx context.Context, c *call, req *kmsg.WriteTxnMarkersRequest) reply {
	if c.tooManyNames(len(req.Markers)) {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, c.deadline(abortMillis))
	defer cancel()
	var denied error
	if !c.has(kmsg.ACLOperationClusterAction, theCluster) {
		denied = c.need(kmsg.ACLOperationAlter, theCluster)
	}
	resp := kmsg.NewPtrWriteTxnMarkersResponse()
	for _, m := range req.Markers {
		marker := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		for _, t := range m.Topics {
			answer := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				err := denied
				if err == nil {
					err = s.abort(ctx, m, t.Topic, index)
				}
				answer.Partitions = append(answer.Partitions,
					kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: errorCode(err)})
			}
			marker.Topics = append(marker.Topics, answer)
		}
		resp.Markers = append(resp.Markers, marker)
	}
	return ready(resp)
}

func (s *Server) abort(ctx context.Context, m kmsg.WriteTxnMarkersRequestMarker, name string, index int32) error {
	topic := s.cfg.Metadata.View().Topic(name)
	leader, err := s.leader(topic, index, stream.NoEpoch)
	if err != nil {
		return err
	} else if m.Committed {
		return kerr.InvalidRequest
	}
	return s.cfg.Transactions.Abort(ctx, leader, stream.Partition{Topic: topic.ID, Index: index}, transaction.Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch})
}
