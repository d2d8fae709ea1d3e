package api

// DescribeGroups, v0 to v5.
//
// A group that does not exist is Dead, and one that is named twice is answered once.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleDescribeGroups(ctx context.Context, c *call, req *kmsg.DescribeGroupsRequest) reply {
	if c.tooManyNames(len(req.Groups)) {
		return nil
	}
	return func() kmsg.Response {
		resp := kmsg.NewPtrDescribeGroupsResponse()
		for _, id := range distinct(req.Groups, func(id string) string { return id }) {
			answer := kmsg.NewDescribeGroupsResponseGroup()
			if err := c.need(kmsg.ACLOperationDescribe, acl.Group(id)); err != nil {
				answer.Group, answer.ErrorCode = id, errorCode(err)
				resp.Groups = append(resp.Groups, answer)
				continue
			}
			d, err := s.cfg.Groups.Describe(ctx, id)
			answer.Group, answer.ErrorCode = id, errorCode(err)
			answer.State, answer.ProtocolType, answer.Protocol = string(d.State), d.ProtocolType, d.Protocol
			if req.IncludeAuthorizedOperations && err == nil {
				answer.AuthorizedOperations = c.authorizedOperations(acl.Group(id))
			}
			for _, m := range d.Members {
				answer.Members = append(answer.Members, kmsg.DescribeGroupsResponseGroupMember{
					MemberID: m.ID, InstanceID: nullIfEmpty(m.InstanceID), ClientID: m.ClientID, ClientHost: m.ClientHost,
					ProtocolMetadata: m.Metadata, MemberAssignment: m.Assignment,
				})
			}
			resp.Groups = append(resp.Groups, answer)
		}
		return resp
	}
}
