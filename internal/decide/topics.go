package decide

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// CreateTopic adds a topic of a name that v lacks. Its partitions start in sync, for they have no
// exception, and it writes no key for them: their first elections do (invariant 12).
func CreateTopic(v View, t *Topic) Write {
	var w Write
	w.once(v)
	// This covers the name, and keeps the count of partitions that the caller checked.
	w.guard(Guard{Key: TopicsPrefix, Test: NoPutSince, Revision: v.Revision()})
	created := *t
	created.Reach, created.Former, created.Replicas = t.MaxStranded, Former{Term: v.Reign().Term}, v.within(t.Replicas)
	w.put(TopicKey(t.Name), &created)
	w.tell("topic created", "topic", t.Name, "partitions", t.Partitions())
	return w
}

// AddPartitions gives a topic of v more partitions: replicas has the old ones' too. Like a new topic's,
// they start in sync and at offset 0, whatever the term's promotion stranded (invariant 12).
func AddPartitions(v View, old *Topic, replicas map[string][][]stream.BrokerID) Write {
	t := *old
	t.Replicas, t.Former = v.within(replicas), old.asOf(v.Reign().Term)
	var w Write
	w.guard(v.Same(ReignKey), v.Same(TopicKey(t.Name)), Guard{Key: TopicsPrefix, Test: NoPutSince, Revision: v.Revision()})
	w.put(TopicKey(t.Name), &t)
	w.tell("partitions added", "topic", t.Name, "partitions", t.Partitions())
	return w
}

// DeleteTopic removes a topic of v, with every record of its partitions.
func DeleteTopic(v View, t *Topic) Write {
	var w Write
	w.guard(v.Same(ReignKey), v.Same(TopicKey(t.Name)))
	w.delete(TopicKey(t.Name))
	id := Key(t.ID.String())
	w.Changes = append(w.Changes, Change{Key: StrandedPrefix + id, Prefix: true})
	for _, region := range v.Reign().Regions {
		w.Changes = append(w.Changes,
			Change{Key: partitionsOf(region.Name) + id, Prefix: true},
			Change{Key: exceptionsOf(region.Name) + id, Prefix: true})
	}
	w.tell("topic deleted", "topic", t.Name)
	return w
}

// ErrUnmirror refuses to stop mirroring a topic: its standby would set its copy aside, and with it
// its only knowledge of the offsets that were used.
var ErrUnmirror = errors.New("a topic that is mirrored cannot become none; make it async, or create another")

// Settings is what can be altered of a topic.
type Settings struct {
	Mirroring
	MinInSync int
	Configs   map[string]string
}

// AlterTopic changes a topic's settings. A stronger protection does not hold yet for what has been
// acknowledged, so the same write marks every standby's copy out of sync (invariant 12).
func AlterTopic(v View, old *Topic, to Settings) (Write, error) {
	m := to.Mirroring
	if m.Protection == None && old.Protection != None {
		return Write{}, ErrUnmirror
	}
	reign, t := v.Reign(), *old
	t.Mirroring, t.MinInSync, t.Configs, t.Reach = m, to.MinInSync, to.Configs, max(old.Reach, m.MaxStranded)
	t.Former = old.asOf(reign.Term)

	var w Write
	w.guard(v.Same(ReignKey), v.Same(TopicKey(t.Name)))
	if t.MinInSync > old.MinInSync {
		if err := holdISRs(v, &t, &w); err != nil {
			return Write{}, err
		}
	}
	w.put(TopicKey(t.Name), &t)
	if old.Protection != Sync && m.Protection != old.Protection {
		for _, region := range v.Standbys() {
			w.put(topicBlanketKey(region, t.ID), Exception{Reason: ReasonStrengthened})
		}
	}
	w.tell("topic altered", "topic", t.Name, "protection", m.Protection)
	return w, nil
}

// holdISRs makes a write depend on every ISR of the topic having MinInSync members already. Elections
// and leaders compare the topic's record, so none that was decided on the old one lands afterwards.
func holdISRs(v View, t *Topic, w *Write) error {
	for _, region := range slices.Sorted(maps.Keys(v.within(t.Replicas))) {
		for i := range int32(t.Partitions()) {
			c := v.Copy(region, t, i)
			if c.Factor() < t.MinInSync {
				return fmt.Errorf("min.insync.replicas cannot rise to %d while partition %d has %d replicas in %s; reassign it to more first",
					t.MinInSync, i, c.Factor(), region)
			}
			if c.Revision != 0 && len(c.ISR) < t.MinInSync {
				return fmt.Errorf("min.insync.replicas cannot rise to %d while partition %d has %d in its ISR in %s; try again once its brokers have caught up",
					t.MinInSync, i, len(c.ISR), region)
			}
		}
		w.guard(Guard{Key: partitionsOf(region) + Key(t.ID.String()), Test: NoPutSince, Revision: v.Revision()})
	}
	return nil
}
