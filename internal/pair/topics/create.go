package topics

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/settings"
)

const (
	// A pass creates or grows at most so much, but always one topic. Kafka refuses a much larger request whole.
	maxChangedTopics     = 100
	maxChangedPartitions = 2000
	// changeLimit is how long the target may take over a request, whose effects a later pass looks for.
	changeLimit = 3 * time.Second

	creation = "create"
	growth   = "grow"
)

// due is the first of the topics that need a change, and for which it was not just refused.
func (p *pass) due(topics []*topic, what string, needs func(*topic) bool) (due []*topic) {
	partitions := 0
	for _, t := range topics {
		if _, refused := p.refused[change{t.name, what}]; refused || !needs(t) {
			continue
		}
		partitions += len(t.from.Leaders) - len(t.to.Leaders)
		if len(due) == maxChangedTopics || (len(due) > 0 && partitions > maxChangedPartitions) {
			p.hurry = true
			break
		}
		due = append(due, t)
	}
	return due
}

// answered takes the target's answer to a change.
func (p *pass) answered(t *topic, what string, err error) {
	if err == nil {
		p.hurry = true
		p.Logger.Info("a topic follows its source", "topic", t.name, "change", what, "partitions", len(t.from.Leaders))
	} else {
		p.refused[change{t.name, what}] = refusal{err, time.Now()}
	}
}

// create makes the topics that the target lacks. A later pass finds them.
func (p *pass) create(ctx context.Context, topics []*topic) error {
	absent := func(t *topic) bool { return len(t.to.Leaders) == 0 }
	due := p.due(topics, creation, absent)
	p.describeSources(ctx, due)
	asks, byName := map[string]kmsg.CreateTopicsRequestTopic{}, map[string]*topic{}
	for _, t := range due {
		ask := kmsg.CreateTopicsRequestTopic{Topic: t.name, NumPartitions: int32(len(t.from.Leaders)), ReplicationFactor: int16(max(1, t.from.Replicas))}
		for name, value := range settings.Initial(t.original.Set, p.Scope.Configs) {
			ask.Configs = append(ask.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
		}
		asks[t.name], byName[t.name] = ask, t
	}
	for len(asks) > 0 {
		req := kmsg.NewPtrCreateTopicsRequest()
		req.TimeoutMillis = int32(changeLimit.Milliseconds())
		for _, ask := range asks {
			req.Topics = append(req.Topics, ask)
		}
		resp, err := req.RequestWith(ctx, p.Target.Client)
		if err != nil {
			return fmt.Errorf("create topics in %s: %w", p.Target.Name, err)
		}
		again := map[string]kmsg.CreateTopicsRequestTopic{}
		for _, answer := range resp.Topics {
			ask, asked := asks[answer.Topic]
			switch err := kafka.Refusal(answer.ErrorCode, answer.ErrorMessage); {
			case !asked:
			case yield(&ask, err):
				again[ask.Topic] = ask
			case errors.Is(err, kerr.TopicAlreadyExists):
				// Either the listing was stale, or we may not describe the topic.
				if layout, _ := p.Target.Layout(ctx, ask.Topic); errors.Is(layout.Topics[ask.Topic].Err, kerr.TopicAuthorizationFailed) {
					p.answered(byName[ask.Topic], creation, kerr.TopicAuthorizationFailed)
				}
			default:
				p.answered(byName[ask.Topic], creation, err)
			}
		}
		asks = again
	}
	for _, t := range topics {
		if r, refused := p.refused[change{t.name, creation}]; refused && absent(t) {
			t.note.Problem = fmt.Sprintf("%s neither shows nor creates %s; allow Describe and Create on it, or create it with %d partitions: %v", p.Target.Name, t.name, len(t.from.Leaders), r.err)
		} else if absent(t) {
			t.note.Problem = ""
		}
	}
	return nil
}

// yield asks for less after a refusal, if there is less to ask for. Settings that it drops are tried singly later.
func yield(ask *kmsg.CreateTopicsRequestTopic, err error) bool {
	policy := errors.Is(err, kerr.PolicyViolation)
	switch {
	case errors.Is(err, kerr.InvalidReplicationFactor) && ask.ReplicationFactor > 1:
		ask.ReplicationFactor--
	case policy && ask.ReplicationFactor > 0:
		ask.ReplicationFactor = -1
	case (policy || errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.InvalidRequest)) && len(ask.Configs) > 0:
		ask.Configs = nil
	default:
		return false
	}
	return true
}

// grow adds the partitions that the target lacks. A later pass finds them.
func (p *pass) grow(ctx context.Context, topics []*topic) error {
	req, byName := kmsg.NewPtrCreatePartitionsRequest(), map[string]*topic{}
	req.TimeoutMillis = int32(changeLimit.Milliseconds())
	for _, t := range p.due(topics, growth, func(t *topic) bool { return len(t.to.Leaders) < len(t.from.Leaders) }) {
		req.Topics, byName[t.name] = append(req.Topics, kmsg.CreatePartitionsRequestTopic{Topic: t.name, Count: int32(len(t.from.Leaders))}), t
	}
	if len(req.Topics) == 0 {
		return nil
	}
	resp, err := req.RequestWith(ctx, p.Target.Client)
	if err != nil {
		return fmt.Errorf("add partitions in %s: %w", p.Target.Name, err)
	}
	for _, answer := range resp.Topics {
		if t := byName[answer.Topic]; t != nil {
			p.answered(t, growth, kafka.Refusal(answer.ErrorCode, answer.ErrorMessage))
		}
	}
	return nil
}
