package api

// DescribeProducers, v0.
//
// Only the leader answers. A partition that is named twice is described once.

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/stream"
)

type activeProducer = kmsg.DescribeProducersResponseTopicPartitionActiveProducer

func (s *Server) handleDescribeProducers(_ context.Context, c *call, req *kmsg.DescribeProducersRequest) reply {
	if c.tooManyNames(len(req.Topics)) {
		return nil
	}
	return func() kmsg.Response {
		view, described := s.cfg.Metadata.View(), map[*replica.Leader]bool{}
		resp := kmsg.NewPtrDescribeProducersResponse()
		for _, t := range req.Topics {
			topic, answer := view.Topic(t.Topic), kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
			denied := c.need(kmsg.ACLOperationRead, acl.Topic(t.Topic))
			for _, index := range t.Partitions {
				p := kmsg.DescribeProducersResponseTopicPartition{Partition: index}
				leader, err := s.leader(topic, index, stream.NoEpoch)
				if denied != nil {
					err = denied
				} else if described[leader] {
					continue
				} else if err == nil {
					described[leader] = true
					p.ActiveProducers, err = activeProducers(leader)
				}
				p.ErrorCode = errorCode(err)
				answer.Partitions = append(answer.Partitions, p)
			}
			resp.Topics = append(resp.Topics, answer)
		}
		return resp
	}
}

func activeProducers(l *replica.Leader) ([]activeProducer, error) {
	byID := map[int64]activeProducer{}
	for _, p := range l.Producers() {
		byID[p.ID] = activeProducer{
			ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.LastTimestamp,
			CoordinatorEpoch: int32(p.Coordinator), CurrentTxnStartOffset: -1,
		}
	}
	for _, t := range l.Transactions() {
		p, remembered := byID[t.ProducerID]
		if !remembered {
			p = activeProducer{ProducerID: t.ProducerID, ProducerEpoch: int32(t.ProducerEpoch), LastSequence: -1, LastTimestamp: -1, CoordinatorEpoch: -1}
		}
		p.CurrentTxnStartOffset = int64(t.First)
		byID[t.ProducerID] = p
	}
	if deposed(l) {
		return nil, kerr.NotLeaderForPartition
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b activeProducer) int { return cmp.Compare(a.ProducerID, b.ProducerID) }), nil
}
