package metadata

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/valid"
	"github.com/holdfast/holdfast/regions"
)

const (
	// With this and [stream.MaxTopicPartitions], a topic's record stays under etcd's limit of 1.5 MiB a request.
	maxReplicas = 9
	// maxConfigBytes bounds a setting's value, which could otherwise be padded without end.
	maxConfigBytes = 256
)

// The refusals of changes to topics.
var (
	ErrTopicExists       = errors.New("the topic already exists")
	ErrNoTopic           = errors.New("the topic does not exist")
	ErrTooManyPartitions = fmt.Errorf("a cluster group holds at most %d partitions; delete a topic, or ask for fewer", stream.MaxGroupPartitions)
)

// TopicSpec describes a topic to create. A count of 0 means the policy's.
type TopicSpec struct {
	Name                                     string
	Partitions, ReplicationFactor, MinInSync int
	Configs                                  map[string]string
	Placement
}

// NewTopic picks a topic's id and places its replicas in every cluster. Its errors wrap kerr's.
func NewTopic(t *regions.Topology, spec TopicSpec) (decide.Topic, error) {
	policy := t.Policy.Topics
	partitions := cmp.Or(spec.Partitions, policy.Partitions)
	replicas := cmp.Or(spec.ReplicationFactor, policy.ReplicationFactor)
	if err := cmp.Or(valid.TopicName(spec.Name), checkCount(partitions), checkConfigs(spec.Configs)); err != nil {
		return decide.Topic{}, err
	}
	if replicas < 1 || replicas > maxReplicas {
		return decide.Topic{}, valid.Refuse(kerr.InvalidReplicationFactor, fmt.Sprintf("the replication factor is %d; use 1 to %d", replicas, maxReplicas))
	}
	minInSync, err := minInSyncOf(policy, spec.MinInSync, replicas)
	if err != nil {
		return decide.Topic{}, err
	}
	mirroring, err := mirroringOf(spec.Name, spec.Configs)
	if err != nil {
		return decide.Topic{}, err
	}
	topic := decide.Topic{Name: spec.Name, MinInSync: minInSync, Mirroring: mirroring, Configs: spec.Configs}
	rand.Read(topic.ID[:])
	topic.Replicas, err = spec.extended(t, &topic, partitions, replicas)
	return topic, err
}

func checkCount(partitions int) error {
	if partitions < 1 || partitions > stream.MaxTopicPartitions {
		return valid.Refuse(kerr.InvalidPartitions, fmt.Sprintf("%d partitions were asked for; a topic has 1 to %d", partitions, stream.MaxTopicPartitions))
	}
	return nil
}

func checkConfigs(configs map[string]string) error {
	for name, value := range configs {
		if len(value) > maxConfigBytes {
			return valid.Refuse(kerr.InvalidConfig, fmt.Sprintf("the value of %.64s is %d bytes long, and the limit is %d", name, len(value), maxConfigBytes))
		}
	}
	return nil
}

func roomFor(v *View, partitions int) bool {
	for _, t := range v.Topics() {
		partitions += t.Partitions()
	}
	return partitions <= stream.MaxGroupPartitions
}

// minInSyncOf takes 0 for the policy's.
func minInSyncOf(policy regions.TopicPolicy, chosen, replicas int) (int, error) {
	if chosen < 0 || chosen > replicas {
		return 0, valid.Refuse(kerr.InvalidConfig, fmt.Sprintf("%s is %d; use 1 to %d, the replication factor", stream.MinInSyncConfig, chosen, replicas))
	}
	return cmp.Or(chosen, min(policy.MinInSyncReplicas, replicas)), nil
}

// CreateTopic adds a topic, which the view shows on return. If ctx ends first, it may yet appear.
func (s *Store) CreateTopic(ctx context.Context, t decide.Topic) error {
	return s.update(ctx, func(v *View) (decide.Write, error) {
		if existing := v.Topic(t.Name); existing != nil {
			if existing.ID == t.ID {
				return decide.Write{}, errDone
			}
			return stillSo(v.Same(decide.TopicKey(t.Name))), ErrTopicExists
		}
		if !roomFor(v, t.Partitions()) {
			return stillSo(), ErrTooManyPartitions
		}
		return decide.CreateTopic(v.View, &t), nil
	})
}

// AddPartitions raises a topic's partitions to a count, or with checkOnly says whether it could. It
// returns the topic as it was. The view shows the result on return. If ctx ends first, it may yet.
func (s *Store) AddPartitions(ctx context.Context, name string, checkOnly bool, count int, where Placement) (*decide.Topic, error) {
	var old *decide.Topic
	err := s.update(ctx, func(v *View) (decide.Write, error) {
		unchanged, t := stillSo(v.Same(decide.TopicKey(name))), v.Topic(name)
		switch {
		case t == nil:
			return unchanged, ErrNoTopic
		case old != nil && old.ID == t.ID && t.Partitions() == count:
			return decide.Write{}, errDone
		case count <= t.Partitions():
			return unchanged, valid.Refuse(kerr.InvalidPartitions, fmt.Sprintf("the topic has %d partitions, and cannot lose any; ask for more than that", t.Partitions()))
		}
		if err := checkCount(count); err != nil {
			return unchanged, err
		}
		if !roomFor(v, count-t.Partitions()) {
			return unchanged, valid.Refuse(kerr.InvalidPartitions, ErrTooManyPartitions.Error())
		}
		replicas, err := where.extended(s.topology, t, count, t.ReplicationFactor())
		if old = t; err != nil || checkOnly {
			return unchanged, err
		}
		return decide.AddPartitions(v.View, t, replicas), nil
	})
	return old, err
}

// AlterTopic changes a topic's settings, or with checkOnly says whether it could. The view shows the
// result on return. If ctx ends first, it may yet. edit changes a copy of the configs, or refuses to, and may
// be called more than once.
func (s *Store) AlterTopic(ctx context.Context, name string, checkOnly bool, edit func(*decide.Topic, map[string]string) error) error {
	return s.update(ctx, func(v *View) (decide.Write, error) {
		w, err := s.alteration(v, v.Topic(name), edit)
		if err != nil || checkOnly || len(w.Changes) == 0 {
			return stillSo(v.Same(decide.TopicKey(name))), err
		}
		return w, nil
	})
}

func (s *Store) alteration(v *View, t *decide.Topic, edit func(*decide.Topic, map[string]string) error) (none decide.Write, err error) {
	if t == nil {
		return none, ErrNoTopic
	}
	to := decide.Settings{MinInSync: t.MinInSync, Configs: make(map[string]string)}
	maps.Copy(to.Configs, t.Configs)
	if err := edit(t, to.Configs); err != nil || maps.Equal(to.Configs, t.Configs) {
		return none, err
	}
	if err := checkConfigs(to.Configs); err != nil {
		return none, err
	}
	if to.Mirroring, err = mirroringOf(t.Name, to.Configs); err != nil {
		return none, err
	}
	if text := to.Configs[stream.MinInSyncConfig]; text != t.Configs[stream.MinInSyncConfig] {
		chosen, _ := strconv.Atoi(text) // Unset gives 0.
		if to.MinInSync, err = minInSyncOf(s.topology.Policy.Topics, chosen, t.ReplicationFactor()); err != nil {
			return none, err
		}
	}
	w, err := decide.AlterTopic(v.View, t, to)
	if err != nil {
		return none, valid.Refuse(kerr.InvalidConfig, err.Error())
	}
	return w, nil
}

// DeleteTopic removes a topic, which the view shows on return. If ctx ends first, it may yet go.
func (s *Store) DeleteTopic(ctx context.Context, id stream.TopicID) error {
	tried := false
	return s.update(ctx, func(v *View) (decide.Write, error) {
		t := v.TopicByID(id)
		switch {
		case t != nil:
			tried = true
			return decide.DeleteTopic(v.View, t), nil
		case tried:
			return decide.Write{}, errDone
		}
		return stillSo(decide.Guard{Key: decide.TopicsPrefix, Test: decide.NoPutSince, Revision: v.Revision()}), ErrNoTopic
	})
}

func stillSo(guards ...decide.Guard) decide.Write { return decide.Write{Guards: guards} }
