package api

// The settings by which Kafka's tools throttle a reassignment.

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/regions"
)

const (
	sendRateConfig = "leader.replication.throttled.rate"
	takeRateConfig = "follower.replication.throttled.rate"
	// logDirRateConfig can only be deleted, which kafka-reassign-partitions does with the other two.
	logDirRateConfig = "replica.alter.log.dirs.io.max.bytes.per.second"

	everyMove = "No effect: a broker's throttled rates hold for every replica that a move adds. Any list is stored as *."
)

var throttledReplica = regexp.MustCompile(`^[0-9]+:[0-9]+$`)

// throttledReplicas keeps no list, which could be far longer than a topic's record allows.
var throttledReplicas = domain{kmsg.ConfigTypeList, func(text string) (string, bool) {
	if text == "" || text == "*" {
		return text, true
	}
	for word := range strings.SplitSeq(text, ",") {
		if word = strings.TrimSpace(word); word != "*" && !throttledReplica.MatchString(word) {
			return "", false
		}
	}
	return "*", true
}, "* or a list of partition:broker"}

// moveRatesOf gives the places of a broker's rates, by their names.
func moveRatesOf(p *decide.Posting) map[string]*int64 {
	return map[string]*int64{sendRateConfig: &p.SendRate, takeRateConfig: &p.TakeRate}
}

func (s *Server) brokerNamed(resource string) (regions.Broker, error) {
	brokers := s.cfg.Topology.Brokers()
	i := slices.IndexFunc(brokers, func(b regions.Broker) bool { return strconv.Itoa(int(b.ID)) == resource })
	if i < 0 {
		return regions.Broker{}, refuse(kerr.InvalidRequest, "no broker has the id %.100q", resource)
	}
	return brokers[i], nil
}

// alterBroker changes the rates, which are all that can be altered of a broker.
func (s *Server) alterBroker(ctx context.Context, a alteration, validateOnly bool) error {
	rates := make(map[string]int64)
	if a.replace {
		rates[sendRateConfig], rates[takeRateConfig] = 0, 0
	}
	for _, e := range a.edits {
		deleted := e.Op == kmsg.IncrementalAlterConfigOpDelete
		switch {
		case e.Name == logDirRateConfig && deleted:
		case e.Name != sendRateConfig && e.Name != takeRateConfig:
			return refuse(kerr.InvalidRequest, "of a broker, only %s and %s can be altered; for the rest, edit holdfast.yaml", sendRateConfig, takeRateConfig)
		case deleted:
			rates[e.Name] = 0
		default:
			rate, err := strconv.ParseInt(strings.TrimSpace(*e.Value), 10, 64)
			if rates[e.Name] = rate; err != nil || rate < 1 || e.Op != kmsg.IncrementalAlterConfigOpSet {
				return refuse(kerr.InvalidConfig, "%s can be deleted, or set to a number of bytes a second above 0", e.Name)
			}
		}
	}
	b, err := s.brokerNamed(a.name)
	if err != nil || validateOnly {
		return err
	}
	return s.cfg.Metadata.Post(ctx, stream.BrokerID(b.ID), func(p *decide.Posting) {
		for name, rate := range rates {
			*moveRatesOf(p)[name] = rate
		}
	})
}

// describeRates lists those that are set.
func describeRates(p decide.Posting) (all []describedConfig) {
	const source = kmsg.ConfigSourceDynamicBrokerConfig
	for name, rate := range moveRatesOf(&p) {
		if text := strconv.FormatInt(*rate, 10); *rate != 0 {
			all = append(all, describedConfig{
				Name: name, Value: &text, Source: source, ConfigType: kmsg.ConfigTypeLong, Documentation: new("Bytes a second for moving replicas."),
				ConfigSynonyms: []configSynonym{{Name: name, Value: &text, Source: source}},
			})
		}
	}
	return all
}
