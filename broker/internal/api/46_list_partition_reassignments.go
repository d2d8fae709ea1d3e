package api

// ListPartitionReassignments, v0.
//
// Replicas never move, so there are none. kafka-topics asks whenever it describes a topic.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (*Server) handleListPartitionReassignments(_ context.Context, c *call, _ *kmsg.ListPartitionReassignmentsRequest) reply {
	err := c.need(kmsg.ACLOperationDescribe, theCluster)
	return ready(&kmsg.ListPartitionReassignmentsResponse{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
}
