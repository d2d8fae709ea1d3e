package api

// CreateAcls, v0 to v3.
//
// Every broker serves it. The answer comes once etcd has the ACLs and this broker enforces them, and the
// others do a moment later. Unlike Kafka's, a large request takes effect in steps, with its denials first.

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// aclChangeMillis is how long a change of ACLs may take. Its request has no timeout of its own.
	aclChangeMillis = 25_000
	// maxLoggedACLs is how many of one request's ACLs are spelled out in the log.
	maxLoggedACLs = 20
)

func (s *Server) handleCreateACLs(ctx context.Context, c *call, req *kmsg.CreateACLsRequest) reply {
	if c.tooManyNames(len(req.Creations)) {
		return nil
	}
	outcome, flaws := c.needOnACLs(kmsg.ACLOperationAlter), make([]error, len(req.Creations))
	var sound []acl.Binding
	for i := 0; outcome == nil && i < len(flaws); i++ {
		var b acl.Binding
		if b, flaws[i] = bindingOf(req.Creations[i]); flaws[i] == nil {
			sound = append(sound, b)
		}
	}
	if len(sound) > 0 {
		ctx, cancel := c.changeContext(ctx, aclChangeMillis)
		defer cancel()
		outcome = s.cfg.Metadata.CreateACLs(ctx, sound)
		if errors.Is(outcome, metadata.ErrTooManyACLs) {
			outcome = refuse(kerr.PolicyViolation, "%v", outcome)
		}
		outcome = changeError(outcome, false)
		c.logACLs("creating ACLs", sound, outcome)
	}
	resp := kmsg.NewPtrCreateACLsResponse()
	for _, flaw := range flaws {
		err := cmp.Or(flaw, outcome)
		resp.Results = append(resp.Results, kmsg.CreateACLsResponseResult{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
	}
	return ready(resp)
}

func bindingOf(c kmsg.CreateACLsRequestCreation) (acl.Binding, error) {
	b := acl.Binding{
		Pattern:   acl.Pattern{Kind: c.ResourceType, Name: c.ResourceName, Prefixed: c.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed},
		Principal: c.Principal, Host: c.Host, Operation: c.Operation, Deny: c.PermissionType == kmsg.ACLPermissionTypeDeny,
	}
	switch {
	case b.PatternType() != c.ResourcePatternType:
		return b, refuse(kerr.InvalidRequest, "the pattern type is %s; use LITERAL or PREFIXED", c.ResourcePatternType)
	case b.Permission() != c.PermissionType:
		return b, refuse(kerr.InvalidRequest, "the permission is %s; use ALLOW or DENY", c.PermissionType)
	}
	return b, invalidRequest(b.Check())
}

func (c *call) logACLs(event string, bindings []acl.Binding, err error) {
	var first []string
	for _, b := range bindings[:min(len(bindings), maxLoggedACLs)] {
		first = append(first, b.String())
	}
	c.logChange(event, err, "count", len(bindings), "acls", first)
}
