package status

import (
	"cmp"
	"context"
	"slices"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/stream"
)

// StrandedTopic is what one promotion is so far known to have stranded of one topic.
type StrandedTopic struct {
	Topic string `json:"topic"`
	// Records is the sum of States, which counts them by how far salvage has come.
	Records int64            `json:"records"`
	States  map[string]int64 `json:"states"`
}

// StrandedByTerm sums up the stranded ranges by the term whose promotion stranded them, and by topic.
func StrandedByTerm(ctx context.Context, g *reach.Group) (map[stream.Term][]StrandedTopic, error) {
	v, err := g.Current(ctx)
	if err != nil {
		return nil, err
	}
	terms := make(map[stream.Term][]StrandedTopic)
	for _, s := range v.AllStranded() {
		name, topics := v.TopicByID(s.TopicID).Name, terms[s.Term]
		i, found := slices.BinarySearchFunc(topics, name, func(t StrandedTopic, name string) int { return cmp.Compare(t.Topic, name) })
		if !found {
			topics = slices.Insert(topics, i, StrandedTopic{Topic: name, States: make(map[string]int64)})
		}
		topics[i].Records += s.Records()
		topics[i].States[string(s.State)] += s.Records()
		terms[s.Term] = topics
	}
	return terms, nil
}
