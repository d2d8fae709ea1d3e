package api

// ListGroups, v0 to v5.
//
// A broker lists the groups that it coordinates, so a standby's list is empty. Every group is classic.

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

const classicGroup = "classic"

func (s *Server) handleListGroups(ctx context.Context, c *call, req *kmsg.ListGroupsRequest) reply {
	if c.tooManyNames(len(req.StatesFilter)) {
		return nil
	}
	return func() kmsg.Response {
		if !passesFilter(req.TypesFilter, classicGroup) {
			return kmsg.NewPtrListGroupsResponse()
		}
		groups, err := s.cfg.Groups.List(ctx)
		resp := &kmsg.ListGroupsResponse{ErrorCode: errorCode(err)}
		seesAll := c.has(kmsg.ACLOperationDescribe, theCluster)
		for _, g := range groups {
			if passesFilter(req.StatesFilter, string(g.State)) && (seesAll || c.has(kmsg.ACLOperationDescribe, acl.Group(g.ID))) {
				resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
					Group: g.ID, ProtocolType: g.ProtocolType, GroupState: string(g.State), GroupType: classicGroup,
				})
			}
		}
		return resp
	}
}

// passesFilter ignores letter case and surrounding space, as Kafka does. An empty filter passes everything.
func passesFilter(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(strings.TrimSpace(f), value) })
}
