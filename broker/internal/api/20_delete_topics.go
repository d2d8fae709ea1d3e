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
	ctx, cancel := c.changeContext(ctx, req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrDeleteTopicsResponse()
	for _, t := range topics {
		answer := kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		topic, err := findTopic(s.cfg.Metadata.View(), t.Topic, t.TopicID)
		if t.Topic != nil && t.TopicID != (stream.TopicID{}) {
			err = refuse(kerr.InvalidRequest, "give the topic's name or its id, but not both")
		}
		if err == nil {
			answer.Topic, answer.TopicID = &topic.Name, topic.ID
			err = s.deleteTopic(ctx, topic)
		}
		answer.ErrorCode, answer.ErrorMessage = errorCode(err), errorMessage(err)
		resp.Topics = append(resp.Topics, answer)
	}
	return ready(resp)
}

func (s *Server) deleteTopic(ctx context.Context, topic *metadata.Topic) error {
	if isInternal(topic.Name) {
		return refuse(kerr.InvalidTopicException, "%s is internal, and cannot be deleted", topic.Name)
	}
	switch err := s.cfg.Metadata.DeleteTopic(ctx, topic.ID); {
	case err == nil:
		s.cfg.Logger.Info("deleted a topic", "topic", topic.Name, "id", topic.ID)
		return nil
	case errors.Is(err, metadata.ErrNoTopic):
		return kerr.UnknownTopicOrPartition
	default:
		return refuse(kerr.RequestTimedOut, "etcd did not confirm the deletion, which may or may not have happened (%v)", err)
	}
}
