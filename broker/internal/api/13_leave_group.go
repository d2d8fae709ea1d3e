package api

// LeaveGroup, v0 to v5.
//
// A static member is treated as a dynamic one, so one that is named by its instance id alone is unknown.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *Server) handleLeaveGroup(ctx context.Context, _ *call, req *kmsg.LeaveGroupRequest) reply {
	if req.Version < 3 {
		outcomes, err := s.cfg.Groups.Leave(ctx, req.Group, []string{req.MemberID})
		if err == nil {
			err = outcomes[0]
		}
		return ready(&kmsg.LeaveGroupResponse{ErrorCode: errorCode(err)})
	}
	ids := make([]string, len(req.Members))
	for i, m := range req.Members {
		ids[i] = m.MemberID
	}
	outcomes, err := s.cfg.Groups.Leave(ctx, req.Group, ids)
	resp := &kmsg.LeaveGroupResponse{ErrorCode: errorCode(err)}
	for i, outcome := range outcomes {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID: ids[i], InstanceID: req.Members[i].InstanceID, ErrorCode: errorCode(outcome),
		})
	}
	return ready(resp)
}
