package api

// CreatePartitions, v0 to v3.
//
// Every broker serves it. An assignment names the brokers of one cluster. The answer waits, within
// the timeout, for the new partitions to have leaders.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
)

func (s *Server) handleCreatePartitions(ctx context.Context, c *call, req *kmsg.CreatePartitionsRequest) reply {
	if c.tooManyNames(len(req.Topics)) {
		return nil
	}
	var named map[string]int
	req.Topics, named = counted(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	change, cancel := c.changeContext(ctx, req.TimeoutMillis)
	defer cancel()
	errs, had := make([]error, len(req.Topics)), make([]*decide.Topic, len(req.Topics))
	for i, t := range req.Topics {
		switch denied := c.need(kmsg.ACLOperationAlter, acl.Topic(t.Topic)); {
		case named[t.Topic] > 1:
			errs[i] = refuse(kerr.InvalidRequest, "the request names the topic more than once")
		case denied != nil:
			errs[i] = denied
		case isInternal(t.Topic):
			errs[i] = refuse(kerr.InvalidTopicException, "%s is internal, and its keys would move to other partitions", t.Topic)
		default:
			where := metadata.Placement{View: s.cfg.Metadata.View()}
			for _, a := range t.Assignment {
				where.Assigned = append(where.Assigned, a.Replicas)
			}
			had[i], errs[i] = s.cfg.Metadata.AddPartitions(change, t.Topic, req.ValidateOnly, int(t.Count), where)
			errs[i] = changeError(errs[i], req.ValidateOnly)
		}
	}
	return func() kmsg.Response {
		ctx, cancel := context.WithDeadline(ctx, c.deadline(req.TimeoutMillis))
		defer cancel()
		resp := kmsg.NewPtrCreatePartitionsResponse()
		for i, err := range errs {
			if err == nil && !req.ValidateOnly && req.TimeoutMillis > 0 {
				err = s.awaitLeaders(ctx, had[i].ID, had[i].Partitions())
			}
			resp.Topics = append(resp.Topics,
				kmsg.CreatePartitionsResponseTopic{Topic: req.Topics[i].Topic, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
		}
		return resp
	}
}
