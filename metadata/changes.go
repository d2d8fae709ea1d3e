package metadata

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// A view remembers so many of the steps that led to it, if they have no more than so many keys.
	// Whoever is further behind looks at everything, which by then costs little more.
	trailSteps = 256
	trailKeys  = 16_384
	// restPerPartition is many times what it takes to look at one.
	restPerPartition = 50 * time.Microsecond
)

// Changes is how two views differ, for a reader that would otherwise look at every partition.
type Changes struct {
	// All is set if any partition may be affected, and the rest is then empty.
	All bool
	// Topics is set if one was created, altered or deleted.
	Topics bool
	// Partitions has, once each, those whose topic, exception or record in any region has changed.
	Partitions []stream.Partition
}

// step is the keys that changed after one revision, up to the next view.
type step struct {
	after stream.Revision
	keys  []decide.Key
	// flipped is set if a standby has got its first exception, or lost its last.
	flipped bool
}

// noPartitions lists the keys that bear on no partition's leader, replicas or standbys. Any key that
// is unknown here counts as bearing on all.
var noPartitions = []decide.Key{
	decide.HistoryPrefix, decide.WebhooksPrefix, decide.StrandedPrefix,
	decide.UsersPrefix, decide.ACLsPrefix, decide.ACLTallyKey, decide.QuotasPrefix,
}

// trailTo is the trail of next, which has the records too.
func (s *snapshot) trailTo(next *snapshot, records []decide.Record) []step {
	if s.revision == 0 || len(records) > trailKeys {
		return nil
	}
	last := step{after: s.revision, keys: make([]decide.Key, 0, len(records))}
	var compared []string
	for _, r := range records {
		if rest, ok := strings.CutPrefix(string(r.Key), string(decide.ExceptionsPrefix)); ok {
			if standby, _, _ := strings.Cut(rest, "/"); !slices.Contains(compared, standby) {
				compared = append(compared, standby)
				last.flipped = last.flipped || s.excepts(standby) != next.excepts(standby)
			}
		}
		// Many writes put the reign again as it is, to land only once.
		if r.Key != decide.ReignKey || !reflect.DeepEqual(r.Value, s.Get(r.Key).Value) {
			last.keys = append(last.keys, r.Key)
		}
	}
	first, keys := len(s.trail), len(last.keys)
	for ; first > 0 && len(s.trail)-first < trailSteps-1; first-- {
		if keys += len(s.trail[first-1].keys); keys > trailKeys {
			break
		}
	}
	return slices.Concat(s.trail[first:], []step{last})
}

func (s *snapshot) excepts(standby string) bool {
	for range s.Under(decide.ExceptionsPrefix + decide.Key(standby) + "/") {
		return true
	}
	return false
}

// Since says what has changed since an earlier view of the same store, which may be nil. That includes what has
// changed back, for a partition may have acted on a view in between.
func (v *View) Since(old *View) (c Changes) {
	if old == v {
		return c
	}
	trail := v.records.trail
	first := slices.IndexFunc(trail, func(s step) bool { return old != nil && s.after == old.Revision() })
	if first < 0 || old.Era() != v.Era() {
		return Changes{All: true}
	}
	// With two standbys, whether one has any exception decides if acks may leave out the other.
	if len(v.Standbys()) > 1 && slices.ContainsFunc(trail[first:], func(s step) bool { return s.flipped }) {
		return Changes{All: true}
	}
	topics := map[decide.Key]stream.Revision{}
	for _, s := range trail[first:] {
		for _, key := range s.keys {
			if at, ok := spotOf(key); ok {
				c.Partitions = append(c.Partitions, at.partition())
			} else if key.Under(decide.TopicsPrefix) {
				if earlier, again := topics[key]; again && earlier != s.after {
					return Changes{All: true} // In between, the name may have been that of a topic which neither view has.
				}
				c.Topics, topics[key] = true, s.after
				c.addTopic(old.Get(key))
				c.addTopic(v.Get(key))
			} else if !slices.ContainsFunc(noPartitions, key.Under) {
				return Changes{All: true}
			}
		}
	}
	slices.SortFunc(c.Partitions, stream.Partition.Compare)
	c.Partitions = slices.Compact(c.Partitions)
	return c
}

func (c *Changes) addTopic(r decide.Record) {
	if t, ok := r.Value.(*decide.Topic); ok {
		for i := range int32(t.Partitions()) {
			c.Partitions = append(c.Partitions, stream.Partition{Topic: t.ID, Index: i})
		}
	}
}

// AwaitChange waits for a view later than v, for wake, or for ctx to end. It is for a loop that has looked at all of
// v's partitions: changes to single ones wait for the end of v's [View.Rest].
func (s *Store) AwaitChange(ctx context.Context, v *View, wake <-chan struct{}) {
	rested := time.After(v.Rest())
	for seen := v; ; {
		select {
		case <-seen.Superseded():
			next := s.View()
			if c := next.Since(seen); c.All || c.Topics || rested == nil {
				return
			}
			seen = next
		case <-rested:
			if rested = nil; seen != v {
				return
			}
		case <-wake:
			return
		case <-ctx.Done():
			return
		}
	}
}

// Rest is how long a loop that has looked at every partition is to wait before it does so again. Thousands of
// partitions change in hundreds of views, so a look for each would take time that grows with their square.
func (v *View) Rest() (rest time.Duration) {
	for r := range v.Under(decide.TopicsPrefix) {
		rest += time.Duration(r.Value.(*decide.Topic).Partitions()) * restPerPartition
	}
	return rest
}
