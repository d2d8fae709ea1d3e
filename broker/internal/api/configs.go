package api

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
)

// topicConfig is a setting that a topic may have: a row of topicConfigs.
type topicConfig struct {
	name string
	domain
	// unset is the value of a topic that has not chosen one. If read is set, it says that instead.
	unset any
	read  func(*decide.Topic) any
	// synonym is Kafka's name for the broker's default.
	synonym string
	// harmless is set if no value can cost an internal topic a record.
	harmless bool
	doc      string
}

// domain is the values that a setting takes.
type domain struct {
	kind kmsg.ConfigType
	// parse returns the form that is stored, or false. wanted completes "it must be".
	parse  func(text string) (string, bool)
	wanted string
}

func integers(kind kmsg.ConfigType, least, most int64) domain {
	return domain{kind, func(text string) (string, bool) {
		n, err := strconv.ParseInt(text, 10, 64)
		return strconv.FormatInt(n, 10), err == nil && n >= least && n <= most
	}, fmt.Sprintf("a number from %d to %d", least, most)}
}

func ints(least, most int64) domain { return integers(kmsg.ConfigTypeInt, least, most) }
func longsFrom(least int64) domain  { return integers(kmsg.ConfigTypeLong, least, math.MaxInt64) }

func words(all ...string) domain {
	return domain{kmsg.ConfigTypeString, func(text string) (string, bool) { return text, slices.Contains(all, text) }, strings.Join(all, " or ")}
}

// listsOf keeps the order in which the words were given, so that a tool finds what it wrote.
func listsOf(all ...string) domain {
	return domain{kmsg.ConfigTypeList, func(text string) (string, bool) {
		list := splitList(text)
		return strings.Join(list, ","), !slices.ContainsFunc(list, func(word string) bool { return !slices.Contains(all, word) })
	}, "a list of " + strings.Join(all, " and ")}
}

// splitList leaves out repeats.
func splitList(text string) (list []string) {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	seen := make(map[string]bool)
	for word := range strings.SplitSeq(text, ",") {
		if word = strings.TrimSpace(word); !seen[word] {
			list, seen[word] = append(list, word), true
		}
	}
	return list
}

// only is for a setting of which one value is true of Holdfast.
func only(kind kmsg.ConfigType, value, remedy string) domain {
	return domain{kind, func(text string) (string, bool) {
		return value, text == value || (kind == kmsg.ConfigTypeBoolean && strings.EqualFold(text, value))
	}, fmt.Sprintf("%q: %s", value, remedy)}
}

// mirroring leaves the check to package metadata.
func mirroring(kind kmsg.ConfigType) domain {
	return domain{kind: kind, parse: func(text string) (string, bool) { return strings.ToLower(text), len(text) <= 100 }, wanted: "shorter"}
}

var (
	booleans = domain{kmsg.ConfigTypeBoolean, func(text string) (string, bool) {
		text = strings.ToLower(text)
		return text, text == "true" || text == "false"
	}, "true or false"}
	ratios = domain{kmsg.ConfigTypeDouble, func(text string) (string, bool) {
		ratio, err := strconv.ParseFloat(text, 64)
		if text = strconv.FormatFloat(ratio, 'f', -1, 64); !strings.Contains(text, ".") {
			text += ".0"
		}
		return text, err == nil && ratio >= 0 && ratio <= 1
	}, "a number from 0 to 1"}
)

func findConfig(name string) (*topicConfig, error) {
	if i := slices.IndexFunc(topicConfigs, func(c topicConfig) bool { return c.name == name }); i >= 0 {
		return &topicConfigs[i], nil
	}
	if remedy, known := retiredConfigs[name]; known {
		return nil, refuse(kerr.InvalidConfig, "%s is not supported, as in Kafka 4; %s", name, remedy)
	}
	return nil, refuse(kerr.InvalidConfig, "there is no topic config %.100q; docs/configuration.md lists them", name)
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
	stored, ok := c.parse(strings.TrimSpace(*value))
	if !ok {
		return "", refuse(kerr.InvalidConfig, "%s is %.100q, and must be %s", name, *value, c.wanted)
	}
	return stored, nil
}

// checkTogether refuses settings that contradict each other.
func checkTogether(configs map[string]string) error {
	if c := (&decide.Topic{Configs: configs}).Cleaning(); c.MinCompactionLagMs > c.MaxCompactionLagMs {
		return refuse(kerr.InvalidConfig, "min.compaction.lag.ms is %d, and must not be above max.compaction.lag.ms, which is %d",
			c.MinCompactionLagMs, c.MaxCompactionLagMs)
	}
	return nil
}

// checkTiering takes a topic's settings as they were, and as they would be.
func (s *Server) checkTiering(before, configs map[string]string) error {
	c := (&decide.Topic{Configs: configs}).Cleaning()
	exceeds := func(local, whole int64) bool { return whole >= 0 && (local == -1 || local > whole) }
	switch was := (&decide.Topic{Configs: before}).Cleaning(); {
	case was.Tiered && !c.Tiered:
		return refuse(kerr.InvalidConfig, "remote.storage.enable cannot be turned off, for records may be only in the object store; set remote.log.copy.disable=true to stop the uploads")
	case !c.Tiered:
	case !was.Tiered && !s.cfg.Topology.CanTier():
		return refuse(kerr.InvalidConfig, "remote.storage.enable needs an object store; give each region an object_store in holdfast.yaml")
	case c.Compact:
		return refuse(kerr.InvalidConfig, "a compacted topic cannot be tiered; leave out remote.storage.enable, or set cleanup.policy=delete")
	case exceeds(c.LocalRetentionMs, c.RetentionMs):
		return refuse(kerr.InvalidConfig, "local.retention.ms is %d, and must not be longer than retention.ms, which is %d", c.LocalRetentionMs, c.RetentionMs)
	case exceeds(c.LocalRetentionBytes, c.RetentionBytes):
		return refuse(kerr.InvalidConfig, "local.retention.bytes is %d, and must not be more than retention.bytes, which is %d", c.LocalRetentionBytes, c.RetentionBytes)
	}
	return nil
}

// of gives the setting's value for a topic, and says whether someone chose it.
func (c *topicConfig) of(t *decide.Topic) (string, kmsg.ConfigSource) {
	if value, chosen := t.Configs[c.name]; chosen {
		return value, kmsg.ConfigSourceDynamicTopicConfig
	}
	if c.read != nil {
		return fmt.Sprint(c.read(t)), kmsg.ConfigSourceDefaultConfig
	}
	return fmt.Sprint(c.unset), kmsg.ConfigSourceDefaultConfig
}
