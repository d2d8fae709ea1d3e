package tier

import (
	"context"
	"path"
	"slices"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/metrics"
	"github.com/holdfast/holdfast/internal/objects"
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

// DeleteTopic deletes all objects of a topic, unless all are of terms before the given one.
func (t *Tier) DeleteTopic(ctx context.Context, id stream.TopicID, since stream.Term) error {
	listed, err := t.list(ctx, t.topicPrefix(id))
	recent := func(l objects.Object) bool {
		o, ok := log.ParseObject(path.Base(l.Key), l.Size)
		return ok && o.Epoch.Term() >= since
	}
	proof := slices.IndexFunc(listed, recent)
	if proof < 0 {
		return err
	}
	// It goes last, so that a pass that is interrupted can be repeated.
	listed[proof], listed[len(listed)-1] = listed[len(listed)-1], listed[proof]
	for _, l := range listed {
		if err := t.delete(ctx, l.Key); err != nil {
			return err
		}
	}
	t.cfg.Logger.Info("deleted the objects of a deleted topic", "topic_id", id, "objects", len(listed))
	return nil
}
