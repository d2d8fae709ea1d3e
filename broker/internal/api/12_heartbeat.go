package api

// Heartbeat, v0 to v4.
//
// An instance id is ignored: a static member is treated as a dynamic one.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *Server) handleHeartbeat(ctx context.Context, _ *call, req *kmsg.HeartbeatRequest) reply {
	err := s.cfg.Groups.Heartbeat(ctx, req.Group, req.MemberID, req.Generation)
	return ready(&kmsg.HeartbeatResponse{ErrorCode: errorCode(err)})
}
