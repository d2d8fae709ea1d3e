package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// originConfig marks a salvaged topic with the id of its original. No client can set it.
const originConfig = "holdfast.salvaged.from"

// salvagedNames lists the names that a topic's salvaged topic may have, the best first.
func salvagedNames(t *decide.Topic) []string {
	tagged := "." + t.ID.String()[:8] + stranded.TopicSuffix
	names := []string{t.Name + stranded.TopicSuffix, t.Name[:min(len(t.Name), stream.MaxTopicName-len(tagged))] + tagged}
	if len(names[0]) > stream.MaxTopicName {
		return names[1:]
	}
	return names
}

// held reports whether a topic's stranded records are left in their tails even though it is mirrored.
// Stale commits and decisions must not come back, and a salvaged topic's copies are made again from the originals.
func held(t *decide.Topic) bool {
	return stream.IsInternal(t.Name) || t.Configs[originConfig] != ""
}

// salvagedTopic finds or creates the topic that takes a topic's copies.
func (g Group) salvagedTopic(ctx context.Context, original *decide.Topic) (*decide.Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for names := salvagedNames(original); ; {
		v, free := g.Store.View(), ""
		for _, name := range names {
			if t := v.Topic(name); t != nil && t.Configs[originConfig] == original.ID.String() {
				return t, nil
			} else if t == nil && free == "" {
				free = name
			}
		}
		if free == "" {
			return nil, fmt.Errorf("another topic is named %s; delete it, or export the records", names[len(names)-1])
		}
		t, err := metadata.NewTopic(g.Topology, metadata.TopicSpec{
			Name: free, Partitions: original.Partitions(), MinInSync: original.MinInSync,
			ReplicationFactor: original.ReplicationFactor(), Placement: metadata.Placement{View: g.Store.View()},
			Configs: map[string]string{
				// The copies keep their timestamps, and may be past any retention as they are written.
				"retention.ms":                   "-1",
				"message.timestamp.after.max.ms": strconv.FormatInt(math.MaxInt64, 10),
				originConfig:                     original.ID.String(),
				stream.MaxMessageBytesConfig:     strconv.Itoa(stream.MaxMessageBytes(original.Configs) + stranded.OriginBytes),
			},
		})
		if err == nil {
			err = g.Store.CreateTopic(ctx, t)
		}
		if err != nil && !errors.Is(err, metadata.ErrTopicExists) {
			return nil, fmt.Errorf("create %s: %w", free, err)
		}
	}
}

// widened returns a salvaged topic that has every partition of its original, which may have gained some.
func (g Group) widened(ctx context.Context, salvaged, original *decide.Topic) (*decide.Topic, error) {
	if salvaged.Partitions() >= original.Partitions() {
		return salvaged, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := g.Store.AddPartitions(ctx, salvaged.Name, false, original.Partitions(), metadata.Placement{View: g.Store.View()})
	if now := g.Store.View().TopicByID(salvaged.ID); now != nil && now.Partitions() >= original.Partitions() {
		return now, nil // Another worker may have been first.
	}
	return nil, fmt.Errorf("add partitions to %s: %w", salvaged.Name, cmp.Or(err, metadata.ErrNoTopic))
}
