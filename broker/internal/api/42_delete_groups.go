package api

// DeleteGroups, v0 to v2.
//
// It is answered once the tombstones may be acknowledged. A group that is named twice is answered once.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleDeleteGroups(ctx context.Context, c *call, req *kmsg.DeleteGroupsRequest) reply {
	if c.tooManyNames(len(req.Groups)) {
		return nil
	}
	ids := distinct(req.Groups, func(id string) string { return id })
	waits := make([]func(context.Context) error, len(ids))
	for i, id := range ids {
		if err := c.need(kmsg.ACLOperationDelete, acl.Group(id)); err != nil {
			waits[i] = func(context.Context) error { return err }
		} else {
			waits[i] = s.cfg.Groups.Delete(ctx, id)
		}
	}
	return func() kmsg.Response {
		resp := kmsg.NewPtrDeleteGroupsResponse()
		for i, id := range ids {
			resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: errorCode(waits[i](ctx))})
		}
		return resp
	}
}
