package api

// Metadata, v0 to v12.
//
// Every broker, active or standby, names the active cluster's leaders and the live brokers of all
// regions, so that a client knows whom to ask when its region dies. A broker's rack is its zone.
// The policy says whether asking for a topic creates it.

import (
	"cmp"
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/valid"
	"github.com/holdfast/holdfast/metadata"
)

func (s *Server) handleMetadata(ctx context.Context, c *call, req *kmsg.MetadataRequest) reply {
	return func() kmsg.Response {
		refused := s.autoCreate(ctx, c, req)
		resp := kmsg.NewPtrMetadataResponse()
		if !c.conn.takeTurnFor(req, s.cfg.Metadata.View()) {
			return resp
		}
		view := s.cfg.Metadata.View()
		resp.ClusterID = new(view.ClusterID())
		// Any broker does a controller's work for clients, and this one is surely alive.
		resp.ControllerID = s.cfg.Self.ID
		resp.Topics = c.describeTopics(view, req, refused)
		if req.IncludeClusterAuthorizedOperations {
			resp.AuthorizedOperations = c.authorizedOperations(theCluster)
		}
		for i, t := range resp.Topics {
			if req.IncludeTopicAuthorizedOperations && t.Topic != nil && t.ErrorCode != kerr.TopicAuthorizationFailed.Code {
				resp.Topics[i].AuthorizedOperations = c.authorizedOperations(acl.Topic(*t.Topic))
			}
		}
		for _, e := range s.endpoints() {
			if view.Live(e.id) || e.id == s.self() {
				resp.Brokers = append(resp.Brokers,
					kmsg.MetadataResponseBroker{NodeID: int32(e.id), Host: e.host, Port: e.port, Rack: &e.rack})
			}
		}
		return resp
	}
}

func (c *call) describeTopics(view *metadata.View, req *kmsg.MetadataRequest, refused map[string]error) []kmsg.MetadataResponseTopic {
	var answers []kmsg.MetadataResponseTopic
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for _, topic := range view.Topics() {
			if c.has(kmsg.ACLOperationDescribe, acl.Topic(topic.Name)) {
				answers = append(answers, c.conn.server.described(view, topic))
			}
		}
		return answers
	}

	// A repeated name is answered once, or a small request could ask for a huge response.
	type reference struct {
		name string
		id   stream.TopicID
	}
	seen := make(map[reference]bool)
	for _, t := range req.Topics {
		ref := reference{id: t.TopicID}
		if ref.id == (stream.TopicID{}) && t.Topic != nil {
			ref.name = *t.Topic
		}
		if seen[ref] {
			continue
		}
		seen[ref] = true
		topic, err := findTopic(view, t.Topic, t.TopicID)
		if err == nil {
			err = c.need(kmsg.ACLOperationDescribe, acl.Topic(topic.Name))
		} else if ref.id == (stream.TopicID{}) && t.Topic != nil {
			err = cmp.Or(c.need(kmsg.ACLOperationDescribe, acl.Topic(ref.name)), refused[ref.name], valid.TopicName(ref.name), err)
		}
		if err == nil {
			answers = append(answers, c.conn.server.described(view, topic))
			continue
		}
		answer := kmsg.NewMetadataResponseTopic()
		answer.Topic, answer.TopicID, answer.ErrorCode = t.Topic, t.TopicID, errorCode(err)
		answers = append(answers, answer)
	}
	return answers
}

// findTopic looks a topic up by its id if the client gave one, and otherwise by its name.
func findTopic(view *metadata.View, name *string, id stream.TopicID) (*decide.Topic, error) {
	if id != (stream.TopicID{}) || name == nil {
		if topic := view.TopicByID(id); topic != nil {
			return topic, nil
		}
		return nil, kerr.UnknownTopicID
	}
	if topic := view.Topic(*name); topic != nil {
		return topic, nil
	}
	return nil, kerr.UnknownTopicOrPartition
}

// descriptions has the topics that have been asked for in one view. After a failover every client asks at once.
type descriptions struct {
	view   *metadata.View
	topics sync.Map // of *decide.Topic to a func that gives its answer
}

// described returns an answer whose partitions are shared, and must not be changed.
func (s *Server) described(view *metadata.View, topic *decide.Topic) kmsg.MetadataResponseTopic {
	d := s.descriptions.Load()
	if d == nil || d.view != view {
		d = &descriptions{view: view}
		s.descriptions.Store(d)
	}
	answer, _ := d.topics.LoadOrStore(topic, sync.OnceValue(func() kmsg.MetadataResponseTopic { return describeTopic(view, topic) }))
	return answer.(func() kmsg.MetadataResponseTopic)()
}

func describeTopic(view *metadata.View, topic *decide.Topic) kmsg.MetadataResponseTopic {
	answer := kmsg.NewMetadataResponseTopic()
	answer.Topic, answer.TopicID, answer.IsInternal = &topic.Name, topic.ID, isInternal(topic.Name)
	answer.Partitions = make([]kmsg.MetadataResponseTopicPartition, topic.Partitions())
	for i := range answer.Partitions {
		r := view.Route(topic, int32(i))
		answer.Partitions[i] = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: int32(r.Leader), LeaderEpoch: int32(r.Epoch),
			Replicas: nodeIDs(r.Replicas), ISR: nodeIDs(r.ISR), OfflineReplicas: nodeIDs(r.Offline),
		}
		if r.Leader == stream.NoBroker {
			answer.Partitions[i].ErrorCode = kerr.LeaderNotAvailable.Code
		}
	}
	return answer
}

func nodeIDs(brokers []stream.BrokerID) []int32 {
	ids := make([]int32, len(brokers))
	for i, id := range brokers {
		ids[i] = int32(id)
	}
	return ids
}
