package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
)

const (
	// maxLastingKeys bounds the memory that one range's keys take, to about 200 MB.
	maxLastingKeys = 1_000_000
	// A report names so many keys of a range, and so many bytes of each.
	maxNamedKeys, maxKeyBytes = 1000, 128
)

// lasting is the keys on which a tail makes the two clusters disagree. Salvage only reports them: a value that
// it wrote to the active to mend the standby could itself override one that an application has just written.
type lasting struct {
	tail place
	// of is where the range ended, and read how far the log has been searched for later values.
	of   stream.Offset
	read passage
	keys map[[16]byte]stranded.Key
}

// lastingKeys has no keys unless the range's topic is compacted, and still there.
func (p Pair) lastingKeys(ctx context.Context, s ledger.Salvage) (*lasting, error) {
	l := &lasting{tail: p.tail(s.Stranded), of: s.To, read: passage{next: s.To}, keys: map[[16]byte]stranded.Key{}}
	if err := l.tail.check(ctx); errors.Is(err, errGone) {
		return l, nil
	} else if err != nil {
		return nil, err
	}
	if config, err := settingsOf(ctx, l.tail.in, s.Topic); err != nil || !config.compacted {
		return l, err
	}
	err := p.readRange(ctx, s, func(r stranded.Record) error {
		if r.Key != nil {
			l.keys[stranded.Digest(r.Key)] = stranded.Key{Key: slices.Clone(r.Key[:min(len(r.Key), maxKeyBytes)]), Longer: len(r.Key) > maxKeyBytes, Offset: r.Offset}
		}
		if len(l.keys) > maxLastingKeys {
			return fmt.Errorf("there are more than %d keys to compare; reseed the topic", maxLastingKeys)
		}
		return nil
	})
	if err == nil && len(l.keys) > 0 {
		err = p.markStale(ctx, s.Stranded, l)
	}
	if err != nil {
		return nil, err
	}
	return l, l.catchUp(ctx)
}

// markStale looks only at the records that both clusters have. The rest will follow the tail, and win.
func (p Pair) markStale(ctx context.Context, s ledger.Stranded, l *lasting) error {
	way := p.From(s.Cluster).Reversed()
	name, _ := p.Reign.Across(s.Cluster, s.Topic)
	other := place{in: way.Source, Partition: kafka.Partition{Topic: name, Index: s.Index}}
	here, hereErr := way.Target.Copy(s.Partition)
	there, thereErr := way.Source.Copy(other.Partition)
	if err := errors.Join(hereErr, thereErr); err != nil {
		return err
	}
	var copied stream.Offset
	if here != nil && here.TargetID == s.TopicID {
		other.id, copied = here.SourceID, here.Done.Source
	}
	if there != nil && there.SourceID == s.TopicID && there.Done.Target > copied {
		other.id, copied = there.TargetID, there.Done.Target
	}
	at := passage{next: s.Since[other.id]}
	if at.next >= copied {
		return nil
	}
	if err := other.check(ctx); errors.Is(err, errGone) {
		return nil
	}
	return other.readStable(ctx, &at, copied, func(_ kafka.Batch, r batch.Record) error {
		if key, lasts := l.keys[stranded.Digest(r.Key)]; lasts && r.Key != nil {
			key.Stale = true
			l.keys[stranded.Digest(r.Key)] = key
		}
		return nil
	})
}

// catchUp drops the keys that have got a later value, and all if the topic has been reseeded.
func (l *lasting) catchUp(ctx context.Context) error {
	if len(l.keys) == 0 {
		return nil
	}
	if err := l.tail.check(ctx); errors.Is(err, errGone) {
		clear(l.keys)
		return nil
	}
	stable, err := l.tail.offset(ctx, kafka.Stable)
	if err != nil {
		return err
	}
	return l.tail.readStable(ctx, &l.read, stable, func(_ kafka.Batch, r batch.Record) error {
		if r.Key != nil {
			delete(l.keys, stranded.Digest(r.Key))
		}
		return nil
	})
}

func (l *lasting) count() (all, stale int) {
	for _, k := range l.keys {
		if k.Stale {
			stale++
		}
	}
	return len(l.keys), stale
}

// named has the stale ones first.
func (l *lasting) named() []stranded.Key {
	rank := map[bool]int{true: 0, false: 1}
	keys := slices.SortedFunc(maps.Values(l.keys), func(a, b stranded.Key) int {
		return cmp.Or(cmp.Compare(rank[a.Stale], rank[b.Stale]), cmp.Compare(a.Offset, b.Offset))
	})
	return keys[:min(len(keys), maxNamedKeys)]
}
