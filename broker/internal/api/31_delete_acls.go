package api

// DeleteAcls, v0 to v3.
//
// It is served like CreateAcls, with the denials last. An ACL that several filters match is listed under
// the first, where Kafka lists it under each, so that repeating a filter cannot multiply the answer.

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleDeleteACLs(ctx context.Context, c *call, req *kmsg.DeleteACLsRequest) reply {
	if c.tooManyNames(len(req.Filters)) {
		return nil
	}
	outcome, flaws := c.needOnACLs(kmsg.ACLOperationAlter), make([]error, len(req.Filters))
	var sound []int
	for i := 0; outcome == nil && i < len(flaws); i++ {
		if flaws[i] = invalidRequest(acl.Filter(req.Filters[i]).Check()); flaws[i] == nil {
			sound = append(sound, i)
		}
	}
	matching := func(b acl.Binding) int {
		return slices.IndexFunc(sound, func(i int) bool { return acl.Filter(req.Filters[i]).Matches(b) })
	}
	var deleted []acl.Binding
	if len(sound) > 0 {
		ctx, cancel := c.changeContext(ctx, aclChangeMillis)
		defer cancel()
		deleted, outcome = s.cfg.Metadata.DeleteACLs(ctx, func(b acl.Binding) bool { return matching(b) >= 0 })
		outcome = changeError(outcome, false)
		c.logACLs("deleting ACLs", deleted, outcome)
	}
	resp := kmsg.NewPtrDeleteACLsResponse()
	for _, flaw := range flaws {
		err := cmp.Or(flaw, outcome)
		resp.Results = append(resp.Results, kmsg.DeleteACLsResponseResult{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
	}
	if outcome != nil {
		return ready(resp)
	}
	for _, b := range deleted {
		result := &resp.Results[sound[matching(b)]]
		result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
			ResourceType: b.Kind, ResourceName: b.Name, ResourcePatternType: b.PatternType(),
			Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission(),
		})
	}
	return ready(resp)
}
