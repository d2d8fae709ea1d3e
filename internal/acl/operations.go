package acl

import "github.com/twmb/franz-go/pkg/kmsg"

// Operations has a bit for each operation, as Kafka's answers do.
type Operations uint32

// Has reports whether op is among them.
func (o Operations) Has(op kmsg.ACLOperation) bool { return o&(1<<op) != 0 }

// Operations are those that the pattern's kind of resource has.
func (p Pattern) Operations() Operations {
	const (
		common = 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
		group  = common | 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete
		making = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter
	)
	switch p.Kind {
	case kmsg.ACLResourceTypeGroup:
		return group
	case kmsg.ACLResourceTypeTopic:
		return group | making | 1<<kmsg.ACLOperationWrite
	case kmsg.ACLResourceTypeCluster:
		return common | making | 1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite
	case kmsg.ACLResourceTypeTransactionalId:
		return 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationWrite
	}
	return 0
}

// withImplied adds what an ACL that allows these allows too. One that denies implies nothing.
func (o Operations) withImplied() Operations {
	if o&(1<<kmsg.ACLOperationRead|1<<kmsg.ACLOperationWrite|1<<kmsg.ACLOperationDelete|1<<kmsg.ACLOperationAlter) != 0 {
		o |= 1 << kmsg.ACLOperationDescribe
	}
	if o.Has(kmsg.ACLOperationAlterConfigs) {
		o |= 1 << kmsg.ACLOperationDescribeConfigs
	}
	return o
}
