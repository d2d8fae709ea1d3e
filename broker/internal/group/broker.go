package group

import (
	"cmp"
	"log/slog"

	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// Config is the broker that a Coordinator belongs to.
type Config struct {
	Metadata *metadata.Store
	Replicas *replica.Manager
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// New starts a coordinator. It reads nothing until a request comes. Close it when done.
func New(cfg Config) *Coordinator {
	return newCoordinator(broker{cfg.Metadata, cfg.Replicas}, cmp.Or(cfg.Logger, slog.Default()))
}

// broker implements cluster.
type broker struct {
	metadata *metadata.Store
	replicas *replica.Manager
}

func (b broker) offsetsTopic() topic { return b.topic(stream.OffsetsTopic) }

func (b broker) topic(name string) topic {
	if t := b.metadata.View().Topic(name); t != nil {
		return topic{t.ID, t.Partitions()}
	}
	return topic{}
}

func (b broker) topicName(id stream.TopicID) (string, bool) {
	if t := b.metadata.View().TopicByID(id); t != nil {
		return t.Name, true
	}
	return "", false
}

func (b broker) gaps() gaps {
	v, all := b.metadata.View(), gaps{}
	if v.Reign().Term <= 1 {
		return all
	}
	for _, t := range v.Topics() {
		for index := range int32(t.Partitions()) {
			if found := v.Gaps(t, index); len(found) > 0 {
				all[stream.Partition{Topic: t.ID, Index: index}] = found
			}
		}
	}
	return all
}

func (b broker) leader(p stream.Partition) (leader, bool) {
	l, err := b.replicas.Leader(p)
	return replicaLeader{l}, err == nil
}

// replicaLeader implements leader. Two are equal if they are of one leadership.
type replicaLeader struct{ *replica.Leader }

func (l replicaLeader) read(from stream.Offset, maxBytes int) ([]byte, stream.Offset, error) {
	r, err := l.Read(from, maxBytes)
	if err != nil {
		return nil, 0, err
	}
	defer r.Close()
	batches, err := r.Bytes()
	return batches, r.End(), err
}
