package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/trust"
)

type aclCache struct{}

var theCluster = acl.Pattern{Kind: kmsg.ACLResourceTypeCluster, Name: "kafka-cluster"}

// may reports whether the caller may do something to one resource.
func (c *call) may(kmsg.ACLOperation, acl.Pattern) bool { return c.role >= trust.Operator }
