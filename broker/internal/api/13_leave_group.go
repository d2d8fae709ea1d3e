package api

// LeaveGroup, v0 to v5.
//
// From v3 it names several members, and a static one may be named by its instance id alone.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleLeaveGroup(ctx context.Context, c *call, req *kmsg.LeaveGroupRequest) reply {
	if err := c.need(kmsg.ACLOperationRead, acl.Group(req.Group)); err != nil {
		return ready(&kmsg.LeaveGroupResponse{ErrorCode: errorCode(err)})
	}
	if req.Version < 3 {
		outcomes, err := s.cfg.Groups.Leave(ctx, req.Group, []group.Member{{ID: req.MemberID}})
		if err == nil {
			err = outcomes[0]
		}
		return ready(&kmsg.LeaveGroupResponse{ErrorCode: errorCode(err)})
	}
	members := make([]group.Member, len(req.Members))
	for i, m := range req.Members {
		members[i] = member(m.MemberID, m.InstanceID)
	}
	outcomes, err := s.cfg.Groups.Leave(ctx, req.Group, members)
	resp := &kmsg.LeaveGroupResponse{ErrorCode: errorCode(err)}
	for i, outcome := range outcomes {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID: members[i].ID, InstanceID: req.Members[i].InstanceID, ErrorCode: errorCode(outcome),
		})
	}
	return ready(resp)
}
