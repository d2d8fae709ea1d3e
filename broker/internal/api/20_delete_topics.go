package api

// DeleteTopics, v0 to v6.
//
// Every broker serves it. It answers once etcd has the change, and brokers then remove the files in
// their own time. The name is free at once, because a topic that takes it gets a new id.

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

func (s *Server) handleDeleteTopics(ctx context.Context, c *call, req *kmsg.DeleteTopicsRequest) reply {
	if c.tooManyNames(len(req.Topics) + len(req.TopicNames)) {
		return nil
	}
	topics := req.Topics
	for _, name := range req.TopicNames {
		topics = append(topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	topics, named := counted(topics, deletedAs)
	ctx, cancel := c.changeContext(ctx, req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrDeleteTopicsResponse()
	for _, t := range topics {
		answer := kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		topic, err := s.deleteTopic(ctx, c, t, named[deletedAs(t)] > 1)
		if topic != nil {
			answer.Topic, answer.TopicID = &topic.Name, topic.ID
		}
		answer.ErrorCode, answer.ErrorMessage = errorCode(err), errorMessage(err)
		resp.Topics = append(resp.Topics, answer)
	}
	return ready(resp)
}

func deletedAs(t kmsg.DeleteTopicsRequestTopic) string {
	if t.Topic == nil {
		return string(t.TopicID[:])
	}
	return string(t.TopicID[:]) + *t.Topic
}

// deleteTopic returns the topic if the answer is to have both its name and its id.
func (s *Server) deleteTopic(ctx context.Context, c *call, t kmsg.DeleteTopicsRequestTopic, repeated bool) (*decide.Topic, error) {
	if (t.Topic != nil) == (t.TopicID != stream.TopicID{}) {
		return nil, refuse(kerr.InvalidRequest, "give the topic's name or its id, but not both")
	} else if repeated {
		return nil, refuse(kerr.InvalidRequest, "the request names the topic more than once")
	}
	if t.Topic != nil && !c.has(kmsg.ACLOperationDelete, theCluster) {
		if err := c.need(kmsg.ACLOperationDescribe, acl.Topic(*t.Topic)); err != nil {
			return nil, err
		}
	}
	// Another broker may have created the topic a moment ago. The store says ErrNoTopic only once its
	// view is current, so a miss is put to the store, as the id that no topic has, and looked up again.
	for current := false; ; current = true {
		topic, missing := findTopic(s.cfg.Metadata.View(), t.Topic, t.TopicID)
		if missing == nil {
			if err := c.needOnTopic(kmsg.ACLOperationDelete, topic.Name); err != nil && c.has(kmsg.ACLOperationDescribe, acl.Topic(topic.Name)) && t.Topic == nil {
				return topic, err
			} else if err != nil {
				return nil, err
			}
		}
		var id stream.TopicID
		switch {
		case missing != nil && current:
			return nil, missing
		case missing != nil:
		case isInternal(topic.Name):
			return nil, refuse(kerr.InvalidTopicException, "%s is internal, and cannot be deleted", topic.Name)
		default:
			id = topic.ID
		}
		err := s.cfg.Metadata.DeleteTopic(ctx, id)
		if err == nil && topic != nil {
			return topic, nil
		}
		if !errors.Is(err, metadata.ErrNoTopic) {
			return nil, refuse(kerr.RequestTimedOut, "etcd did not confirm the deletion, which may or may not have happened (%v)", err)
		}
	}
}
