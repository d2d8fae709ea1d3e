package api

// AlterPartitionReassignments, v0 to v1.
//
// Every broker serves it, for the active cluster. Unlike Kafka it adds no replica to a broker that is
// down or drained, and the first replica leads once the move has ended.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

type reassigned = kmsg.AlterPartitionAssignmentsResponseTopicPartition

func (s *Server) handleAlterPartitionReassignments(ctx context.Context, c *call, req *kmsg.AlterPartitionAssignmentsRequest) reply {
	if c.tooManyNames(len(req.Topics)) {
		return nil
	}
	resp := &kmsg.AlterPartitionAssignmentsResponse{AllowReplicationFactorChange: req.Version == 0 || req.AllowReplicationFactorChange}
	for _, t := range req.Topics {
		answer := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			answer.Partitions = append(answer.Partitions, reassigned{Partition: p.Partition})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	if err := c.need(kmsg.ACLOperationAlter, theCluster); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
		for _, t := range resp.Topics {
			for i := range t.Partitions {
				t.Partitions[i].ErrorCode = resp.ErrorCode
			}
		}
		return ready(resp)
	}
	ctx, cancel := c.changeContext(ctx, req.TimeoutMillis)
	defer cancel()
	s.reassign(ctx, req, resp)
	return ready(resp)
}

// reassign fills in the outcome of each partition.
func (s *Server) reassign(ctx context.Context, req *kmsg.AlterPartitionAssignmentsRequest, resp *kmsg.AlterPartitionAssignmentsResponse) {
	v, unconfirmed := s.cfg.Metadata.CaughtUp(ctx) // The topic may be a moment old.
	var all []metadata.Reassignment
	var answers []*reassigned
	seen := make(map[stream.Partition]bool)
	for i, t := range req.Topics {
		for j, p := range t.Partitions {
			answer, err := &resp.Topics[i].Partitions[j], changeError(unconfirmed, true)
			var r metadata.Reassignment
			if err == nil {
				r, err = reassignmentOf(v, t.Topic, p, resp.AllowReplicationFactorChange)
			}
			if err == nil && seen[r.Partition] {
				err = refuse(kerr.InvalidRequest, "the request names the partition more than once")
			}
			if answer.ErrorCode, answer.ErrorMessage = errorCode(err), errorMessage(err); err == nil {
				all, answers, seen[r.Partition] = append(all, r), append(answers, answer), true
			}
		}
	}
	for i, err := range s.cfg.Metadata.Reassign(ctx, all) {
		err = changeError(err, false)
		answers[i].ErrorCode, answers[i].ErrorMessage = errorCode(err), errorMessage(err)
	}
}

func reassignmentOf(v *metadata.View, name string, p kmsg.AlterPartitionAssignmentsRequestTopicPartition, mayResize bool) (r metadata.Reassignment, _ error) {
	topic := v.Topic(name)
	if topic == nil || p.Partition < 0 || int(p.Partition) >= topic.Partitions() {
		return r, kerr.UnknownTopicOrPartition
	}
	c := v.Copy(v.Active(), topic, p.Partition)
	if r.Region, r.Partition = c.Region, c.ID; p.Replicas == nil {
		return r, nil
	}
	if r.To = stream.BrokerIDs(p.Replicas); !mayResize && len(r.To) != len(c.Goal()) {
		return r, refuse(kerr.InvalidReplicationFactor, "the partition has %d replicas, and the request does not allow a change to %d", len(c.Goal()), len(r.To))
	}
	return r, nil
}
