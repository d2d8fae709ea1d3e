package api

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/metadata"
)

const (
	minInSyncConfig = "min.insync.replicas"

	highestMaxMessageBytes = 16 << 20
)

// topicConfig is a setting that Holdfast honours. All others are refused, because a topic that
// ignored its retention or compaction would mislead its owner.
type topicConfig struct {
	name string
	kind kmsg.ConfigType
	// If only is set, it is the one value that is true of Holdfast. Otherwise value reads the setting
	// from a topic, and it is a number from least to most, or, if most is 0, package metadata's to check.
	only        string
	least, most int
	value       func(*metadata.Topic) any
}

var topicConfigs = []topicConfig{
	{name: "cleanup.policy", kind: kmsg.ConfigTypeList, only: "delete"},
	{name: "compression.type", kind: kmsg.ConfigTypeString, only: "producer"},
	{name: metadata.MaxLagConfig, kind: kmsg.ConfigTypeLong, value: func(t *metadata.Topic) any { return cmp.Or(t.MaxLag.Milliseconds(), -1) }},
	{name: metadata.MaxStrandedConfig, kind: kmsg.ConfigTypeLong, value: func(t *metadata.Topic) any { return t.MaxStranded }},
	{name: metadata.PriorityConfig, kind: kmsg.ConfigTypeInt, value: func(t *metadata.Topic) any { return t.Priority }},
	{name: metadata.ProtectionConfig, kind: kmsg.ConfigTypeString, value: func(t *metadata.Topic) any { return t.Protection }},
	{
		name: metadata.MaxMessageBytesConfig, kind: kmsg.ConfigTypeInt,
		least: batch.HeaderSize, most: highestMaxMessageBytes, value: func(t *metadata.Topic) any { return metadata.MaxMessageBytes(t) },
	},
	{name: "message.timestamp.type", kind: kmsg.ConfigTypeString, only: "CreateTime"},
	{
		name: minInSyncConfig, kind: kmsg.ConfigTypeInt,
		least: 1, most: math.MaxInt16, value: func(t *metadata.Topic) any { return t.MinInSync },
	},
	{name: "retention.bytes", kind: kmsg.ConfigTypeLong, only: "-1"},
	{name: "retention.ms", kind: kmsg.ConfigTypeLong, only: "-1"},
	{name: "unclean.leader.election.enable", kind: kmsg.ConfigTypeBoolean, only: "false"},
}

func findConfig(name string) (topicConfig, error) {
	i := slices.IndexFunc(topicConfigs, func(c topicConfig) bool { return c.name == name })
	if i < 0 {
		var names []string
		for _, c := range topicConfigs {
			names = append(names, c.name)
		}
		return topicConfig{}, refuse(kerr.InvalidConfig, "topic config %.100q is not supported; these are: %s", name, strings.Join(names, ", "))
	}
	return topicConfigs[i], nil
}

// parseConfig checks a setting, and returns its value in the form that is stored.
func parseConfig(name string, value *string) (string, error) {
	c, err := findConfig(name)
	if err != nil {
		return "", err
	}
	if value == nil {
		return "", refuse(kerr.InvalidConfig, "%s has no value; give one or leave it out", name)
	}
	text := strings.TrimSpace(*value)
	if c.only != "" {
		if text != c.only {
			return "", refuse(kerr.InvalidConfig, "%s=%.100q is not supported; it can only be %s", name, text, c.only)
		}
		return text, nil
	}
	if c.most == 0 {
		return strings.ToLower(text), nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < c.least || n > c.most {
		return "", refuse(kerr.InvalidConfig, "%s is %.100q, and must be a number from %d to %d", name, text, c.least, c.most)
	}
	return strconv.Itoa(n), nil
}

// of gives the setting's value for a topic, and says whether someone chose it.
func (c topicConfig) of(t *metadata.Topic) (string, kmsg.ConfigSource) {
	value, source := c.only, kmsg.ConfigSourceDefaultConfig
	if c.value != nil {
		value = fmt.Sprint(c.value(t))
	}
	if _, chosen := t.Configs[c.name]; chosen {
		source = kmsg.ConfigSourceDynamicTopicConfig
	}
	return value, source
}
