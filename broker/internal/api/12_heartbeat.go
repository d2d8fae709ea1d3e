package api

// Heartbeat, v0 to v4.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleHeartbeat(ctx context.Context, c *call, req *kmsg.HeartbeatRequest) reply {
	if err := c.need(kmsg.ACLOperationRead, acl.Group(req.Group)); err != nil {
		return ready(&kmsg.HeartbeatResponse{ErrorCode: errorCode(err)})
	}
	err := s.cfg.Groups.Heartbeat(ctx, req.Group, member(req.MemberID, req.InstanceID), req.Generation)
	return ready(&kmsg.HeartbeatResponse{ErrorCode: errorCode(err)})
}
