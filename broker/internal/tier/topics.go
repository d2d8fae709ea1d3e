package tier

import (
	"context"
	"path"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/internal/stream"
)

// Topics lists those that may have objects.
func (t *Tier) Topics(ctx context.Context) (ids []stream.TopicID, err error) {
	names, err := t.cfg.Store.Folders(ctx, t.root())
	for _, name := range names {
		var id stream.TopicID
		if id.UnmarshalText([]byte(name)) == nil {
			ids = append(ids, id)
		}
	}
	return ids, t.note(metrics.StoreList, err)
}

// DeleteTopic deletes all objects of a topic, unless all are of terms before the given one. It lists one partition
// at a time, for a large topic has more objects than a listing has time for.
func (t *Tier) DeleteTopic(ctx context.Context, id stream.TopicID, since stream.Term) error {
	partitions, err := t.cfg.Store.Folders(ctx, t.topicPrefix(id))
	if err != nil {
		return t.note(metrics.StoreList, err)
	}
	proof, err := t.findSince(ctx, id, partitions, since)
	if proof == "" {
		return err
	}
	deleted := 1
	for _, partition := range partitions {
		listed, err := t.list(ctx, t.topicPrefix(id)+partition+"/")
		if err != nil {
			return err
		}
		for _, l := range listed {
			if l.Key == proof {
				continue
			}
			if err := t.delete(ctx, l.Key); err != nil {
				return err
			}
			deleted++
		}
	}
	// It goes last, so that a pass that is interrupted can be repeated.
	if err := t.delete(ctx, proof); err != nil {
		return err
	}
	t.cfg.Logger.Info("deleted the objects of a deleted topic", "topic_id", id, "objects", deleted)
	return nil
}

// findSince returns the key of an object that is of a term or a later one, if there is any.
func (t *Tier) findSince(ctx context.Context, id stream.TopicID, partitions []string, since stream.Term) (string, error) {
	for _, partition := range partitions {
		listed, err := t.list(ctx, t.topicPrefix(id)+partition+"/")
		if err != nil {
			return "", err
		}
		for _, l := range listed {
			if o, ok := log.ParseObject(path.Base(l.Key), l.Size); ok && o.Epoch.Term() >= since {
				return l.Key, nil
			}
		}
	}
	return "", nil
}
