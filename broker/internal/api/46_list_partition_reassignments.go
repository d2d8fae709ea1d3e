package api

// ListPartitionReassignments, v0.
//
// It lists the moves of the active cluster, whoever began them. One that has been cancelled stays
// listed until its leader has dropped the replicas that it added.

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
)

func (s *Server) handleListPartitionReassignments(_ context.Context, c *call, req *kmsg.ListPartitionReassignmentsRequest) reply {
	if c.tooManyNames(len(req.Topics)) {
		return nil
	}
	if err := c.need(kmsg.ACLOperationDescribe, theCluster); err != nil {
		return ready(&kmsg.ListPartitionReassignmentsResponse{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
	}
	asked := make(map[string][]int32)
	for _, t := range req.Topics {
		asked[t.Topic] = append(asked[t.Topic], t.Partitions...)
	}
	v, resp := s.cfg.Metadata.View(), kmsg.NewPtrListPartitionReassignmentsResponse()
	for _, topic := range v.Topics() {
		answer, wanted := kmsg.ListPartitionReassignmentsResponseTopic{Topic: topic.Name}, asked[topic.Name]
		slices.Sort(wanted)
		for i := range int32(topic.Partitions()) {
			if _, named := slices.BinarySearch(wanted, i); !named && req.Topics != nil {
				continue
			}
			if p := v.Copy(v.Active(), topic, i); p.Move != nil {
				answer.Partitions = append(answer.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: i, Replicas: nodeIDs(p.Replicas),
					AddingReplicas: nodeIDs(decide.Without(p.Goal(), p.Home())), RemovingReplicas: nodeIDs(decide.Without(p.Replicas, p.Goal())),
				})
			}
		}
		if len(answer.Partitions) > 0 {
			resp.Topics = append(resp.Topics, answer)
		}
	}
	return ready(resp)
}
