package api

// DescribeCluster, v0 to v2.
//
// It says what Metadata does. A broker that is down counts as fenced. Holdfast's controllers do not
// speak Kafka's protocol, so they cannot be asked for.

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (s *Server) handleDescribeCluster(_ context.Context, c *call, req *kmsg.DescribeClusterRequest) reply {
	return func() kmsg.Response {
		resp := kmsg.NewPtrDescribeClusterResponse()
		if req.Version > 0 && req.EndpointType != brokerEndpoints {
			err := refuse(kerr.UnsupportedEndpointType, "%d is not a type of endpoint; ask for brokers", req.EndpointType)
			if req.EndpointType == controllerEndpoints {
				err = refuse(kerr.MismatchedEndpointType, "this is a broker, and there are no Kafka controllers; use bootstrap.servers")
			}
			resp.ErrorCode, resp.ErrorMessage = errorCode(err), errorMessage(err)
			return resp
		}
		view := s.cfg.Metadata.View()
		resp.ClusterID, resp.ControllerID = view.ClusterID(), s.cfg.Self.ID
		if req.IncludeClusterAuthorizedOperations {
			resp.ClusterAuthorizedOperations = c.authorizedOperations(theCluster)
		}
		for _, e := range s.endpoints() {
			if live := view.Live(e.id) || e.id == s.self(); live || req.IncludeFencedBrokers {
				resp.Brokers = append(resp.Brokers,
					kmsg.DescribeClusterResponseBroker{NodeID: int32(e.id), Host: e.host, Port: e.port, Rack: &e.rack, IsFenced: !live})
			}
		}
		return resp
	}
}
