package api

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
)

// brokerConfigs says what is true of a broker, in Kafka's names. No default can be altered, so the
// nameless resource, which stands for those that have been, has none.
func (s *Server) brokerConfigs(resource string) ([]describedConfig, error) {
	if resource == "" {
		return nil, nil
	}
	b, err := s.brokerNamed(resource)
	if err != nil {
		return nil, err
	}
	policy := s.cfg.Topology.Policy.Topics

	protocol := "PLAINTEXT"
	if s.cfg.Topology.Security != nil {
		protocol = "SASL_SSL"
	}

	all := describeRates(s.cfg.Metadata.View().Posting(stream.BrokerID(b.ID)))
	source := kmsg.ConfigSourceStaticBrokerConfig
	add := func(name string, kind kmsg.ConfigType, value any, doc string) {
		text := fmt.Sprint(value)
		all = append(all, describedConfig{
			Name: name, Value: &text, ReadOnly: true, Source: source, ConfigType: kind, Documentation: &doc,
			ConfigSynonyms: []configSynonym{{Name: name, Value: &text, Source: source}},
		})
	}
	add("advertised.listeners", kmsg.ConfigTypeList, protocol+"://"+b.Address, "The broker's address in holdfast.yaml.")
	add("auto.create.topics.enable", kmsg.ConfigTypeBoolean, policy.AutoCreate, "policy.topics.auto_create in holdfast.yaml.")
	add("broker.id", kmsg.ConfigTypeInt, b.ID, "The broker's id in holdfast.yaml.")
	add("broker.rack", kmsg.ConfigTypeString, b.Zone, "The broker's zone in holdfast.yaml.")
	add("default.replication.factor", kmsg.ConfigTypeInt, policy.ReplicationFactor, "policy.topics.replication_factor in holdfast.yaml.")
	add("log.dirs", kmsg.ConfigTypeString, b.DataDir, "The broker's data_dir in holdfast.yaml.")
	add(stream.MinInSyncConfig, kmsg.ConfigTypeInt, policy.MinInSyncReplicas, "policy.topics.min_insync_replicas in holdfast.yaml.")
	add("node.id", kmsg.ConfigTypeInt, b.ID, "The broker's id in holdfast.yaml.")
	add("num.partitions", kmsg.ConfigTypeInt, policy.Partitions, "policy.topics.partitions in holdfast.yaml.")

	source = kmsg.ConfigSourceDefaultConfig
	add("auto.leader.rebalance.enable", kmsg.ConfigTypeBoolean, true, "Leadership returns to the preferred replica.")
	add("delete.topic.enable", kmsg.ConfigTypeBoolean, true, "Topics can be deleted.")
	for _, c := range topicConfigs {
		if c.synonym != "" {
			add(c.synonym, c.kind, c.unset, "The default of a topic's "+c.name+".")
		}
	}
	slices.SortFunc(all, func(a, b describedConfig) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}
