package api

// SyncGroup, v0 to v5.
//
// Members get their assignments once the generation's record may be acknowledged.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleSyncGroup(ctx context.Context, c *call, req *kmsg.SyncGroupRequest) reply {
	if err := c.need(kmsg.ACLOperationRead, acl.Group(req.Group)); err != nil {
		return ready(&kmsg.SyncGroupResponse{ErrorCode: errorCode(err)})
	}
	assignments := make(map[string][]byte)
	for _, a := range req.GroupAssignment {
		assignments[a.MemberID] = a.MemberAssignment
	}
	wait := s.cfg.Groups.Sync(ctx, group.SyncRequest{
		Group: req.Group, Member: member(req.MemberID, req.InstanceID), Generation: req.Generation,
		ProtocolType: req.ProtocolType, Protocol: req.Protocol, Assignments: assignments,
	})
	return func() kmsg.Response {
		synced, err := wait(ctx)
		if err != nil {
			return &kmsg.SyncGroupResponse{ErrorCode: errorCode(err)}
		}
		return &kmsg.SyncGroupResponse{
			ProtocolType: &synced.ProtocolType, Protocol: &synced.Protocol, MemberAssignment: synced.Assignment,
		}
	}
}
