package api

// CreateTopics, v0 to v7.
//
// Every broker serves it. The replication factor counts the replicas in each cluster, and an
// assignment names the brokers of one. The answer waits, within the timeout, for every partition to
// have a leader.

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// minChangeWait is the time that a change of topics gets in etcd even if its client asks for less.
// A timeout of 0 means not to wait for the change's effects, rather than not to make it.
const minChangeWait = 5 * time.Second

// changeContext bounds the etcd writes of a request.
func (c *call) changeContext(ctx context.Context, timeoutMillis int32) (context.Context, context.CancelFunc) {
	return context.WithDeadline(ctx, c.deadline(max(timeoutMillis, int32(minChangeWait.Milliseconds()))))
}

func (s *Server) handleCreateTopics(ctx context.Context, c *call, req *kmsg.CreateTopicsRequest) reply {
	if c.tooManyNames(len(req.Topics)) {
		return nil
	}
	var named map[string]int
	req.Topics, named = counted(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	change, cancel := c.changeContext(ctx, req.TimeoutMillis)
	defer cancel()
	resp := &kmsg.CreateTopicsResponse{Topics: make([]kmsg.CreateTopicsResponseTopic, len(req.Topics))}
	for i, t := range req.Topics {
		answer := &resp.Topics[i]
		answer.Default()
		answer.Topic = t.Topic
		if err := c.needOnTopic(kmsg.ACLOperationCreate, t.Topic); err != nil && named[t.Topic] == 1 {
			answer.ErrorCode, answer.ErrorMessage = errorCode(err), errorMessage(err)
			continue
		}
		topic, err := s.planTopic(t, named[t.Topic] > 1)
		// An application that creates its topics at every start ignores this code, and no other. A sound
		// request is left to etcd, since the view may still have a topic that was just deleted.
		if (err != nil || req.ValidateOnly) && named[t.Topic] == 1 && !isInternal(t.Topic) && s.cfg.Metadata.View().Topic(t.Topic) != nil {
			err = topicExists(t.Topic)
		}
		if err == nil && !req.ValidateOnly {
			err = s.createTopic(change, topic)
		}
		if answer.ErrorCode, answer.ErrorMessage = errorCode(err), errorMessage(err); err == nil {
			c.describeCreated(answer, &topic)
		}
	}
	if req.ValidateOnly || req.TimeoutMillis <= 0 {
		return ready(resp)
	}
	return func() kmsg.Response {
		ctx, cancel := context.WithDeadline(ctx, c.deadline(req.TimeoutMillis))
		defer cancel()
		for i := range resp.Topics {
			if answer := &resp.Topics[i]; answer.ErrorCode == 0 {
				err := s.awaitLeaders(ctx, answer.TopicID, 0)
				answer.ErrorCode, answer.ErrorMessage = errorCode(err), errorMessage(err)
			}
		}
		return resp
	}
}

// planTopic makes the checks that do not depend on which topics exist.
func (s *Server) planTopic(t kmsg.CreateTopicsRequestTopic, repeated bool) (none decide.Topic, _ error) {
	switch {
	case repeated:
		return none, refuse(kerr.InvalidRequest, "the request names the topic more than once")
	case isInternal(t.Topic):
		return none, refuse(kerr.InvalidTopicException, "%s is internal, and Holdfast creates it", t.Topic)
	case len(t.ReplicaAssignment) > 0 && (t.NumPartitions != -1 || t.ReplicationFactor != -1):
		return none, refuse(kerr.InvalidRequest, "with an assignment, the partition count and the replication factor must be -1")
	case t.NumPartitions == 0 || t.NumPartitions < -1:
		return none, refuse(kerr.InvalidPartitions, "the partition count must be at least 1, or -1 for the default")
	case t.ReplicationFactor == 0 || t.ReplicationFactor < -1:
		return none, refuse(kerr.InvalidReplicationFactor, "the replication factor must be at least 1, or -1 for the default")
	}
	spec := metadata.TopicSpec{
		Name:              t.Topic,
		Partitions:        max(int(t.NumPartitions), 0),
		ReplicationFactor: max(int(t.ReplicationFactor), 0),
		Configs:           make(map[string]string),
		Placement:         metadata.Placement{View: s.cfg.Metadata.View()},
	}
	if n := len(t.ReplicaAssignment); n > 0 {
		spec.Partitions, spec.ReplicationFactor, spec.Assigned = n, len(t.ReplicaAssignment[0].Replicas), make([][]int32, n)
	}
	for _, a := range t.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= spec.Partitions || spec.Assigned[a.Partition] != nil || len(a.Replicas) == 0 {
			return none, refuse(kerr.InvalidReplicaAssignment, "the assignment must give brokers to each partition from 0 to %d, once", spec.Partitions-1)
		}
		spec.Assigned[a.Partition] = a.Replicas
	}
	for _, c := range t.Configs {
		value, err := parseConfig(c.Name, c.Value)
		if err != nil {
			return none, err
		}
		spec.Configs[c.Name] = value
	}
	if err := cmp.Or(checkTogether(spec.Configs), s.checkTiering(nil, spec.Configs)); err != nil {
		return none, err
	}
	spec.MinInSync, _ = strconv.Atoi(spec.Configs[stream.MinInSyncConfig]) // Unset gives 0, which is the policy's.
	return metadata.NewTopic(s.cfg.Topology, spec)
}

func (s *Server) createTopic(ctx context.Context, topic decide.Topic) error {
	switch err := s.cfg.Metadata.CreateTopic(ctx, topic); {
	case err == nil:
		return nil
	case errors.Is(err, metadata.ErrTopicExists):
		return topicExists(topic.Name)
	case errors.Is(err, metadata.ErrTooManyPartitions):
		return refuse(kerr.InvalidPartitions, "%v", err)
	default:
		return refuse(kerr.RequestTimedOut, "etcd did not confirm the topic, which may or may not exist (%v)", err)
	}
}

func topicExists(name string) error {
	return refuse(kerr.TopicAlreadyExists, "topic %q already exists", name)
}

func (c *call) describeCreated(answer *kmsg.CreateTopicsResponseTopic, topic *decide.Topic) {
	if answer.TopicID = topic.ID; !c.has(kmsg.ACLOperationDescribeConfigs, acl.Topic(topic.Name)) {
		answer.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return
	}
	answer.NumPartitions, answer.ReplicationFactor = int32(topic.Partitions()), int16(topic.ReplicationFactor())
	for _, config := range topicConfigs {
		value, source := config.of(topic)
		answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: config.name, Value: &value, Source: int8(source)})
	}
}

// awaitLeaders waits for a topic's new partitions, which begin at from.
func (s *Server) awaitLeaders(ctx context.Context, id stream.TopicID, from int) error {
	led := from // The partitions below it have been seen with a leader.
	_, err := s.cfg.Metadata.Wait(ctx, func(view *metadata.View) bool {
		topic := view.TopicByID(id)
		if topic == nil {
			return true // It has been deleted since.
		}
		for led < topic.Partitions() && view.Route(topic, int32(led)).Leader != stream.NoBroker {
			led++
		}
		return led == topic.Partitions()
	})
	if err != nil {
		return refuse(kerr.RequestTimedOut, "partition %d was created, but has no leader yet; see holdfast status", led)
	}
	return nil
}
