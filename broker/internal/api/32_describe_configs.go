package api

// DescribeConfigs, v0 to v4.
//
// A topic has just the settings in configs.go. A broker has none, because holdfast.yaml configures
// it; the answer is empty rather than an error, since admin tools ask in passing.

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/metadata"
)

func (s *Server) handleDescribeConfigs(_ context.Context, c *call, req *kmsg.DescribeConfigsRequest) reply {
	if c.tooManyNames(len(req.Resources)) {
		return nil
	}
	return func() kmsg.Response {
		view := s.cfg.Metadata.View()
		resp := kmsg.NewPtrDescribeConfigsResponse()
		for _, r := range req.Resources {
			answer := kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
			var err error
			switch topic := view.Topic(r.ResourceName); {
			case r.ResourceType == kmsg.ConfigResourceTypeBroker:
			case r.ResourceType != kmsg.ConfigResourceTypeTopic:
				err = refuse(kerr.InvalidRequest, "resources of type %d have no configs", r.ResourceType)
			case topic == nil:
				err = kerr.UnknownTopicOrPartition
			default:
				answer.Configs = describeConfigs(topic, r.ConfigNames, req.IncludeSynonyms)
			}
			answer.ErrorCode, answer.ErrorMessage = errorCode(err), errorMessage(err)
			resp.Resources = append(resp.Resources, answer)
		}
		return resp
	}
}

// describeConfigs gives every setting if names is empty.
func describeConfigs(topic *metadata.Topic, names []string, synonyms bool) []kmsg.DescribeConfigsResponseResourceConfig {
	var all []kmsg.DescribeConfigsResponseResourceConfig
	for _, c := range topicConfigs {
		if len(names) > 0 && !slices.Contains(names, c.name) {
			continue
		}
		value, source := c.of(topic)
		one := kmsg.DescribeConfigsResponseResourceConfig{
			Name: c.name, Value: &value, Source: source, ConfigType: c.kind,
			IsDefault: source == kmsg.ConfigSourceDefaultConfig,
		}
		if synonyms {
			one.ConfigSynonyms = []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{{Name: c.name, Value: &value, Source: source}}
		}
		all = append(all, one)
	}
	return all
}
