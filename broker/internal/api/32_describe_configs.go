package api

// DescribeConfigs, v0 to v4.
//
// Every broker serves it, for any topic (configs_topic.go) and any broker (configs_broker.go).

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/valid"
)

type (
	describedConfig = kmsg.DescribeConfigsResponseResourceConfig
	configSynonym   = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

func (s *Server) handleDescribeConfigs(_ context.Context, c *call, req *kmsg.DescribeConfigsRequest) reply {
	if c.tooManyNames(len(req.Resources)) {
		return nil
	}
	return func() kmsg.Response {
		resp := kmsg.NewPtrDescribeConfigsResponse()
		for _, r := range req.Resources {
			all, err := s.configsOf(c, r.ResourceType, r.ResourceName)
			answer := kmsg.DescribeConfigsResponseResource{
				ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err),
			}
			for _, one := range all {
				if len(r.ConfigNames) > 0 && !slices.Contains(r.ConfigNames, one.Name) {
					continue
				}
				if one.IsDefault = one.Source == kmsg.ConfigSourceDefaultConfig; !req.IncludeSynonyms {
					one.ConfigSynonyms = nil
				}
				if !req.IncludeDocumentation {
					one.Documentation = nil
				}
				answer.Configs = append(answer.Configs, one)
			}
			resp.Resources = append(resp.Resources, answer)
		}
		return resp
	}
}

// needOnConfigs takes the configs of all but topics and groups for the cluster's.
func (c *call) needOnConfigs(op kmsg.ACLOperation, r resource) error {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return c.need(op, acl.Topic(r.name))
	case kmsg.ConfigResourceTypeGroupConfig:
		return c.need(op, acl.Group(r.name))
	}
	return c.need(op, theCluster)
}

func (s *Server) configsOf(c *call, kind kmsg.ConfigResourceType, name string) ([]describedConfig, error) {
	if err := c.needOnConfigs(kmsg.ACLOperationDescribeConfigs, resource{kind, name}); err != nil {
		return nil, err
	}
	switch kind {
	case kmsg.ConfigResourceTypeBroker:
		return s.brokerConfigs(name)
	case kmsg.ConfigResourceTypeTopic:
		topic, err := findTopic(s.cfg.Metadata.View(), &name, [16]byte{})
		if err != nil {
			return nil, cmp.Or(valid.TopicName(name), err)
		}
		return describeConfigs(topic), nil
	default:
		return nil, refuse(kerr.InvalidRequest, "only topics and brokers have configs, and this resource is of type %d", kind)
	}
}

// describeConfigs lists each setting's synonyms in the order in which they apply.
func describeConfigs(topic *decide.Topic) []describedConfig {
	all := make([]describedConfig, len(topicConfigs))
	for i := range topicConfigs {
		c := &topicConfigs[i]
		value, source := c.of(topic)
		one := describedConfig{Name: c.name, Value: &value, Source: source, ConfigType: c.kind, Documentation: &c.doc}
		if source != kmsg.ConfigSourceDefaultConfig {
			one.ConfigSynonyms = []configSynonym{{Name: c.name, Value: &value, Source: source}}
		}
		if c.synonym != "" {
			one.ConfigSynonyms = append(one.ConfigSynonyms,
				configSynonym{Name: c.synonym, Value: new(fmt.Sprint(c.unset)), Source: kmsg.ConfigSourceDefaultConfig})
		}
		all[i] = one
	}
	return all
}
