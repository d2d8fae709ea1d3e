package api

// DescribeAcls, v0 to v3.
//
// Every broker serves it, with the ACLs that it enforces. v0 knows only literal patterns.

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

func (s *Server) handleDescribeACLs(_ context.Context, c *call, req *kmsg.DescribeACLsRequest) reply {
	return func() kmsg.Response {
		filter := acl.Filter{
			ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
			Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
		}
		err := c.needOnACLs(kmsg.ACLOperationDescribe)
		if err == nil {
			err = invalidRequest(filter.Check())
		}
		resp := &kmsg.DescribeACLsResponse{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}
		if err != nil {
			return resp
		}
		var found []acl.Binding
		for b := range s.cfg.Metadata.View().ACLs() {
			if filter.Matches(b) {
				found = append(found, b)
			}
		}
		slices.SortFunc(found, acl.Compare)
		for i, b := range found {
			if i == 0 || b.Pattern != found[i-1].Pattern {
				resp.Resources = append(resp.Resources,
					kmsg.DescribeACLsResponseResource{ResourceType: b.Kind, ResourceName: b.Name, ResourcePatternType: b.PatternType()})
			}
			r := &resp.Resources[len(resp.Resources)-1]
			r.ACLs = append(r.ACLs,
				kmsg.DescribeACLsResponseResourceACL{Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission()})
		}
		return resp
	}
}

func (c *call) needOnACLs(op kmsg.ACLOperation) error {
	if c.conn.server.cfg.Topology.Security == nil {
		return refuse(kerr.SecurityDisabled, "there are no ACLs, since holdfast.yaml has no security section")
	}
	return c.need(op, theCluster)
}

func invalidRequest(err error) error {
	if err == nil {
		return nil
	}
	return refuse(kerr.InvalidRequest, "%v", err)
}
