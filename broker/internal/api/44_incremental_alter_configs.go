package api

// IncrementalAlterConfigs, v0 to v1.
//
// Every broker serves it, for topics only, with SET and DELETE. A topic's changes are made together
// or not at all. The answer comes once etcd has them, and other brokers see them a moment later.

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/metadata"
)

func (s *Server) handleIncrementalAlterConfigs(ctx context.Context, c *call, req *kmsg.IncrementalAlterConfigsRequest) reply {
	if c.tooManyNames(len(req.Resources)) {
		return nil
	}
	named := make(map[string]int)
	for _, r := range req.Resources {
		if r.ResourceType == kmsg.ConfigResourceTypeTopic {
			named[r.ResourceName]++
		}
	}
	ctx, cancel := c.changeContext(ctx, 0) // The request has no timeout of its own.
	defer cancel()
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for _, r := range req.Resources {
		changes, err := planAlteration(r, named[r.ResourceName] > 1)
		if err == nil {
			err = s.alterTopic(ctx, r.ResourceName, changes, req.ValidateOnly)
		}
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err),
		})
	}
	return ready(resp)
}

// alteration has each setting's new value, or nil for its default.
type alteration map[string]*string

func (a alteration) apply(configs map[string]string) {
	for name, value := range a {
		if value == nil {
			delete(configs, name)
		} else {
			configs[name] = *value
		}
	}
}

// planAlteration makes the checks that do not depend on the topic.
func planAlteration(r kmsg.IncrementalAlterConfigsRequestResource, repeated bool) (alteration, error) {
	switch {
	case r.ResourceType != kmsg.ConfigResourceTypeTopic:
		return nil, refuse(kerr.InvalidRequest, "only topics can be altered; holdfast.yaml configures the rest")
	case repeated:
		return nil, refuse(kerr.InvalidRequest, "the request names the topic more than once")
	case isInternal(r.ResourceName):
		return nil, refuse(kerr.InvalidTopicException, "%s is internal, and its settings are fixed", r.ResourceName)
	}
	changes := make(alteration)
	for _, c := range r.Configs {
		var err error
		switch _, again := changes[c.Name]; {
		case again:
			err = refuse(kerr.InvalidRequest, "the request changes %s more than once", c.Name)
		case c.Name == minInSyncConfig:
			err = refuse(kerr.InvalidConfig, "%s is fixed when a topic is created; for another value, create another topic", c.Name)
		case c.Op == kmsg.IncrementalAlterConfigOpSet:
			changes[c.Name] = new(string)
			*changes[c.Name], err = parseConfig(c.Name, c.Value)
		case c.Op == kmsg.IncrementalAlterConfigOpDelete:
			changes[c.Name] = nil
			_, err = findConfig(c.Name)
		default:
			err = refuse(kerr.InvalidConfig, "%.100q can only be set or deleted", c.Name)
		}
		if err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func (s *Server) alterTopic(ctx context.Context, name string, changes alteration, validateOnly bool) error {
	alter := s.cfg.Metadata.AlterTopic
	if validateOnly {
		alter = s.cfg.Metadata.CheckAlteration
	}
	switch err := alter(ctx, name, changes.apply); {
	case err == nil || errors.Is(err, kerr.InvalidConfig):
		return err
	case errors.Is(err, metadata.ErrNoTopic):
		return kerr.UnknownTopicOrPartition
	case validateOnly:
		return refuse(kerr.RequestTimedOut, "etcd did not answer (%v)", err)
	default:
		return refuse(kerr.RequestTimedOut, "etcd did not confirm the change, which may or may not have been made (%v)", err)
	}
}
