package metadata_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

func TestAddedPartitionsCountAgainstTheGroupsLimit(t *testing.T) {
	f := newFixture(t)
	store, _ := f.open()
	f.check(store.Apply(f.ctx, decide.Found("cluster", decide.Region{Name: "east"}, decide.Region{Name: "west"})))
	grow := func(name string, count int) error {
		_, err := store.AddPartitions(f.ctx, name, false, count, metadata.Placement{})
		return err
	}
	f.check(store.CreateTopic(f.ctx, f.topic("small")))
	for i, count := range []int{10_000, 10_000, 10_000, 10_000, 9_998} {
		name := fmt.Sprint("large-", i)
		f.check(store.CreateTopic(f.ctx, f.topic(name)))
		f.check(grow(name, count))
	}
	if err := grow("small", 3); !errors.Is(err, kerr.InvalidPartitions) {
		t.Errorf("partition 50,001 gave %v", err)
	}
	f.check(grow("small", 2))
	if err := store.CreateTopic(f.ctx, f.topic("last")); !errors.Is(err, metadata.ErrTooManyPartitions) {
		t.Errorf("another topic gave %v", err)
	}
}

func TestOnlyTheGroupsRegionsLimitTheReplicationFactor(t *testing.T) {
	f := newFixture(t)
	store, _ := f.open()
	f.check(store.Apply(f.ctx, decide.Found("cluster", decide.Region{Name: "east"})))
	f.await(store, func(v *metadata.View) bool { return v.Term() == 1 })
	topology := &regions.Topology{Policy: f.group.Topology.Policy, Regions: []regions.Region{
		{Name: "east", Brokers: []regions.Broker{{ID: 1}, {ID: 2}}}, {Name: "west", Brokers: []regions.Broker{{ID: 3}}},
	}}
	spec := metadata.TopicSpec{Name: "t", ReplicationFactor: 2, Placement: metadata.Placement{View: store.View()}}
	topic, err := metadata.NewTopic(topology, spec)
	if f.check(err); len(topic.Replicas) != 1 || topic.ReplicationFactor() != 2 {
		t.Errorf("it was placed on %v", topic.Replicas)
	}
	spec.ReplicationFactor = 3
	if _, err := metadata.NewTopic(topology, spec); !errors.Is(err, kerr.InvalidReplicationFactor) {
		t.Errorf("more replicas than east has brokers gave %v", err)
	}
}

func TestASettingsValueIsBounded(t *testing.T) {
	f := newFixture(t)
	store, _ := f.open()
	f.check(store.Apply(f.ctx, decide.Found("cluster", decide.Region{Name: "east"}, decide.Region{Name: "west"})))
	padded := strings.Repeat("0", 256) + "1"
	_, err := metadata.NewTopic(f.group.Topology, metadata.TopicSpec{Name: "t", Configs: map[string]string{"retention.ms": padded}})
	if !errors.Is(err, kerr.InvalidConfig) {
		t.Errorf("creating gave %v", err)
	}
	f.check(store.CreateTopic(f.ctx, f.topic("t")))
	err = store.AlterTopic(f.ctx, "t", false, func(_ *decide.Topic, configs map[string]string) error {
		configs["retention.ms"] = padded
		return nil
	})
	if !errors.Is(err, kerr.InvalidConfig) {
		t.Errorf("altering gave %v", err)
	}
}
