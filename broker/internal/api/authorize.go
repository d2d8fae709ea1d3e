package api

// Who may do what. A handler asks before it looks at the resource, so a refusal says nothing of what exists.

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/metadata"
)

var theCluster = acl.Cluster

// readerOperations are what the role read may do to everything.
const readerOperations = 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDescribeConfigs

// super reports whether no ACL binds the caller. Without security that is everyone.
func (c *call) super() bool {
	if c.role >= trust.Operator {
		return true
	}
	security := c.conn.server.cfg.Topology.Security
	return security != nil && slices.Contains(security.SuperUsers, c.principal)
}

// allowed is what the caller may do to one resource, by the latest ACLs.
func (c *call) allowed(resource acl.Pattern) acl.Operations {
	if c.super() {
		return ^acl.Operations(0)
	}
	ops := c.conn.server.aclIndex().Allowed(c.principal, c.conn.host, resource)
	if c.role == trust.Reader {
		ops |= readerOperations
	}
	return ops
}

// has is may without the log, for what is filtered, or has another way to be allowed.
func (c *call) has(op kmsg.ACLOperation, resource acl.Pattern) bool {
	return c.allowed(resource).Has(op)
}

// may reports whether the caller may do something to one resource, and logs it if not.
func (c *call) may(op kmsg.ACLOperation, resource acl.Pattern) bool {
	if c.has(op, resource) {
		return true
	}
	s := c.conn.server
	s.acls.denials.note(s.cfg.Logger, time.Now(), denial{c.principal, c.conn.host, op, resource})
	return false
}

// need is may, with the error that Kafka has for the kind of resource. The error does not name it.
func (c *call) need(op kmsg.ACLOperation, resource acl.Pattern) error {
	if c.may(op, resource) {
		return nil
	}
	code, what := kerr.ClusterAuthorizationFailed, "cluster"
	switch resource.Kind {
	case kmsg.ACLResourceTypeTopic:
		code, what = kerr.TopicAuthorizationFailed, "topic"
	case kmsg.ACLResourceTypeGroup:
		code, what = kerr.GroupAuthorizationFailed, "group"
	case kmsg.ACLResourceTypeTransactionalId:
		code, what = kerr.TransactionalIDAuthorizationFailed, "transactional id"
	}
	return refuse(code, "the ACLs do not allow you %s on the %s", op, what)
}

// needOnTopic is for Create and Delete, which a right on the cluster allows for every topic.
func (c *call) needOnTopic(op kmsg.ACLOperation, topic string) error {
	if c.has(op, theCluster) {
		return nil
	}
	return c.need(op, acl.Topic(topic))
}

// authorizedOperations is what answers say that the caller may do. One who may not describe the resource is told nothing.
func (c *call) authorizedOperations(resource acl.Pattern) int32 {
	if allowed := c.allowed(resource); allowed.Has(kmsg.ACLOperationDescribe) {
		return int32(allowed & resource.Operations())
	}
	return 0
}

// logChange says who asked to change an ACL, a user or a quota, and how that ended.
func (c *call) logChange(event string, err error, what ...any) {
	attrs := append([]any{"principal", c.principal, "host", c.conn.host}, what...)
	if err != nil {
		attrs = append(attrs, "error", err)
	}
	c.conn.server.cfg.Logger.Info(event, attrs...)
}

// aclCache is a broker's index of the ACLs, and its memory of whom they have refused.
type aclCache struct {
	// mu is held to replace current, so that each index is built once.
	mu      sync.Mutex
	current atomic.Pointer[indexedACLs]
	denials denials
}

type indexedACLs struct {
	// view is the latest for which the index is known to be right.
	view *metadata.View
	aclVersion
	*acl.Index
}

// aclVersion changes whenever the ACLs do. It has the term because a recovery of etcd puts them back in
// several writes, before it begins one.
type aclVersion struct {
	term    stream.Term
	changed stream.Revision
}

// aclIndex is that of the latest view. Requests wait for a new one, so a broker that shows a change enforces it.
func (s *Server) aclIndex() *acl.Index {
	if known := s.acls.current.Load(); known != nil && known.view == s.cfg.Metadata.View() {
		return known.Index
	}
	s.acls.mu.Lock()
	defer s.acls.mu.Unlock()
	view := s.cfg.Metadata.View()
	next := &indexedACLs{view: view, aclVersion: aclVersion{view.Term(), view.ACLsChanged()}}
	if known := s.acls.current.Load(); known != nil && known.aclVersion == next.aclVersion {
		next.Index = known.Index
	} else {
		next.Index = acl.NewIndex(view.ACLs())
	}
	s.acls.current.Store(next)
	return next.Index
}
