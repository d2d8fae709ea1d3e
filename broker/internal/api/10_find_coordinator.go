package api

// FindCoordinator, v0 to v4.
//
// Every broker names the active cluster's coordinator, which is the leader of the key's partition of
// the offsets topic, or of the transactions topic. For a transactional id the answer waits out an election.

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// The kinds of coordinator.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
)

// coordinatorWait outlasts an election, and most promotions. Kafka names a dead coordinator until it has
// the next, so franz-go fails a transaction if it is told in the middle of one that there is none.
const coordinatorWait = 5 * time.Second

func (s *Server) handleFindCoordinator(ctx context.Context, c *call, req *kmsg.FindCoordinatorRequest) reply {
	if c.tooManyNames(len(req.CoordinatorKeys)) {
		return nil
	}
	return func() kmsg.Response {
		view := s.awaitCoordinators(ctx, c, req)
		find := func(key string) kmsg.FindCoordinatorResponseCoordinator {
			e, err := s.findCoordinator(view, req, key)
			if resource, known := coordinated(req, key); known {
				err = cmp.Or(c.need(kmsg.ACLOperationDescribe, resource), err)
			}
			if err != nil {
				e = endpoint{id: -1, port: -1}
			}
			return kmsg.FindCoordinatorResponseCoordinator{
				Key: key, NodeID: int32(e.id), Host: e.host, Port: e.port,
				ErrorCode: errorCode(err), ErrorMessage: errorMessage(err),
			}
		}
		if req.Version < 4 {
			one := find(req.CoordinatorKey)
			return &kmsg.FindCoordinatorResponse{
				NodeID: one.NodeID, Host: one.Host, Port: one.Port, ErrorCode: one.ErrorCode, ErrorMessage: one.ErrorMessage,
			}
		}
		resp := kmsg.NewPtrFindCoordinatorResponse()
		for _, key := range req.CoordinatorKeys {
			resp.Coordinators = append(resp.Coordinators, find(key))
		}
		return resp
	}
}

// coordinated is the resource that a key names.
func coordinated(req *kmsg.FindCoordinatorRequest, key string) (_ acl.Pattern, known bool) {
	if req.CoordinatorType == transactionCoordinator {
		return acl.TransactionalID(key), true
	}
	return acl.Group(key), req.CoordinatorType == groupCoordinator
}

func (s *Server) awaitCoordinators(ctx context.Context, c *call, req *kmsg.FindCoordinatorRequest) *metadata.View {
	keys := req.CoordinatorKeys
	if req.Version < 4 {
		keys = []string{req.CoordinatorKey}
	}
	ctx, cancel := context.WithDeadline(ctx, c.arrived.Add(coordinatorWait))
	defer cancel()
	// If time runs out, the latest view gives the refusals.
	view, _ := s.cfg.Metadata.Wait(ctx, func(v *metadata.View) bool {
		return req.CoordinatorType != transactionCoordinator || !slices.ContainsFunc(keys, func(key string) bool {
			_, err := s.findCoordinator(v, req, key)
			return err != nil && c.has(kmsg.ACLOperationDescribe, acl.TransactionalID(key))
		})
	})
	return view
}

func (s *Server) findCoordinator(view *metadata.View, req *kmsg.FindCoordinatorRequest, key string) (endpoint, error) {
	name := stream.OffsetsTopic
	if kind := req.CoordinatorType; kind == transactionCoordinator {
		name = stream.TransactionsTopic
	} else if kind != groupCoordinator {
		return endpoint{}, refuse(kerr.InvalidRequest, "there is no coordinator of type %d", kind)
	}
	if topic := view.Topic(name); topic != nil {
		if e, ok := s.endpoint(view.Route(topic, stream.PartitionFor(key, topic.Partitions())).Leader); ok {
			return e, nil
		}
	}
	return endpoint{}, kerr.CoordinatorNotAvailable
}
