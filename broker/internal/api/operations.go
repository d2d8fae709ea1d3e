package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

// The operations that each kind of resource has.
const (
	commonOperations = 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

	groupOperations   = commonOperations | 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete
	topicOperations   = groupOperations | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter
	clusterOperations = commonOperations | 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter |
		1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite
)

// authorizedOperations is which of a resource's operations the caller may do. One who may not describe it is told none.
func (c *call) authorizedOperations(resource acl.Pattern, all acl.Operations) int32 {
	if allowed := c.allowed(resource); allowed.Has(kmsg.ACLOperationDescribe) {
		return int32(allowed & all)
	}
	return 0
}
