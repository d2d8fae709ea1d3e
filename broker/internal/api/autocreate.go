package api

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// autoCreateWait bounds how long a Metadata request waits for the topics that it creates, and
	// maxAutoCreated how many it does. Its client asks again for the rest.
	autoCreateWait = 2 * time.Second
	maxAutoCreated = 100
)

// autoCreate creates the topics that a Metadata request names, if it, the policy and the ACLs allow that.
// It returns, by name, the refusals that asking again would not change.
func (s *Server) autoCreate(ctx context.Context, c *call, req *kmsg.MetadataRequest) map[string]error {
	store := s.cfg.Metadata
	if !s.cfg.Topology.Policy.Topics.AutoCreate || (req.Version >= 4 && !req.AllowAutoTopicCreation) || !store.Reachable() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, autoCreateWait)
	defer cancel()
	var created []stream.TopicID
	refused, tried := make(map[string]error), 0
	for _, t := range req.Topics {
		if t.Topic == nil || t.TopicID != (stream.TopicID{}) || isInternal(*t.Topic) || store.View().Topic(*t.Topic) != nil {
			continue
		}
		if !c.has(kmsg.ACLOperationDescribe, acl.Topic(*t.Topic)) {
			continue
		}
		if err := c.needOnTopic(kmsg.ACLOperationCreate, *t.Topic); err != nil {
			refused[*t.Topic] = err
			continue
		}
		if tried++; tried > maxAutoCreated || ctx.Err() != nil {
			break
		}
		topic, err := metadata.NewTopic(s.cfg.Topology, metadata.TopicSpec{Name: *t.Topic, Placement: metadata.Placement{View: store.View()}})
		if err == nil {
			err = s.createTopic(ctx, topic)
		}
		if err == nil {
			created = append(created, topic.ID)
		} else if !kerr.IsRetriable(err) && !errors.Is(err, kerr.TopicAlreadyExists) {
			refused[*t.Topic] = err
		}
	}
	for _, id := range created {
		_ = s.awaitLeaders(ctx, id, 0) // The answer says which have none yet.
	}
	return refused
}
