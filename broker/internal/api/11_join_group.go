package api

// JoinGroup, v0 to v9.
//
// A new group does not wait for more members (Kafka's group.initial.rebalance.delay.ms is 0). An empty
// instance id counts as none.

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/group"
	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleJoinGroup(ctx context.Context, c *call, req *kmsg.JoinGroupRequest) reply {
	if err := c.need(kmsg.ACLOperationRead, acl.Group(req.Group)); err != nil {
		return ready(refuseJoin(req, "", err))
	}
	join := group.JoinRequest{
		Group: req.Group, Member: member(req.MemberID, req.InstanceID),
		RequireMemberID: req.Version >= 4, CanSkipAssignment: req.Version >= 9,
		ClientID: c.clientID, ClientHost: "/" + c.conn.host, // as Java prints an address, which tools expect
		SessionTimeout:   time.Duration(req.SessionTimeoutMillis) * time.Millisecond,
		RebalanceTimeout: time.Duration(req.RebalanceTimeoutMillis) * time.Millisecond,
		ProtocolType:     req.ProtocolType,
	}
	for _, p := range req.Protocols {
		join.Protocols = append(join.Protocols, group.Protocol{Name: p.Name, Metadata: p.Metadata})
	}
	wait := s.cfg.Groups.Join(ctx, join)
	return func() kmsg.Response {
		joined, err := wait(ctx)
		if err != nil {
			return refuseJoin(req, cmp.Or(joined.MemberID, req.MemberID), err)
		}
		resp := &kmsg.JoinGroupResponse{
			Generation: joined.Generation, ProtocolType: &joined.ProtocolType, Protocol: &joined.Protocol,
			LeaderID: joined.Leader, MemberID: joined.MemberID, SkipAssignment: joined.SkipAssignment,
		}
		for _, m := range joined.Members {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID: m.ID, InstanceID: nullIfEmpty(m.InstanceID), ProtocolMetadata: m.Metadata,
			})
		}
		return resp
	}
}

func refuseJoin(req *kmsg.JoinGroupRequest, memberID string, err error) kmsg.Response {
	resp := &kmsg.JoinGroupResponse{ErrorCode: errorCode(err), Generation: -1, MemberID: memberID}
	if req.Version < 7 {
		resp.Protocol = new("") // it cannot be null yet
	}
	return resp
}

func member(id string, instanceID *string) group.Member {
	if instanceID == nil {
		return group.Member{ID: id}
	}
	return group.Member{ID: id, InstanceID: *instanceID}
}

func nullIfEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
