package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/lab"
)

// consume measures the rate of all the consumers together.
func consume(ctx context.Context, c Config) (Result, error) {
	return c.onTopic(ctx, func(s Setup, admin *kadm.Client) (r Result, err error) {
		if c.Topic == "" {
			if _, err := fill(ctx, s, c.Load, c.BacklogMB); err != nil {
				return r, err
			}
		}
		starts, ends, err := edgesOf(ctx, admin, s.Topic)
		if err != nil {
			return r, err
		}
		var groups []string
		defer func() { err = errors.Join(err, deleteGroups(ctx, admin, groups)) }()
		var reading sync.WaitGroup
		defer reading.Wait()
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)

		s.notify("reading %s", s.Topic)
		m := newMeter(s)
		for range max(c.Groups, 1) {
			options := []kgo.Opt{startingAt(s.Topic, starts)}
			if c.Tail {
				options[0] = startingAt(s.Topic, ends)
			}
			if c.Groups > 0 {
				groups = append(groups, scratchName())
				options = c.inGroup(groups[len(groups)-1], s.Topic)
			}
			consumer, err := s.client(append(options, kgo.KeepControlRecords())...)
			if err != nil {
				return r, err
			}
			reading.Go(func() {
				defer consumer.Close()
				lap := newLap(starts, ends)
				fail(poll(ctx, consumer, func(p kgo.FetchTopicPartition) {
					if m.countRead(p.Records); !c.Tail && lap.endsWith(p) {
						consumer.SetOffsets(map[string]map[int32]kgo.EpochOffset{p.Topic: lap.starts})
					}
				}))
			})
		}
		return m.timed(ctx)
	})
}

// lap is one reading of all that a topic had. All partitions go back at once, since franz-go then drops every
// fetch that it has made.
type lap struct {
	starts map[int32]kgo.EpochOffset
	ends   map[int32]kadm.ListedOffset
	read   map[int32]bool
}

func newLap(starts, ends map[int32]kadm.ListedOffset) lap {
	l := lap{starts: map[int32]kgo.EpochOffset{}, ends: ends, read: map[int32]bool{}}
	for partition, start := range starts {
		if start.Offset < ends[partition].Offset {
			l.starts[partition] = kgo.EpochOffset{Epoch: -1, Offset: start.Offset}
		}
	}
	return l
}

func (l lap) endsWith(p kgo.FetchTopicPartition) bool {
	if _, had := l.starts[p.Partition]; had && p.Records[len(p.Records)-1].Offset+1 >= l.ends[p.Partition].Offset {
		l.read[p.Partition] = true
		if len(l.read) == len(l.starts) {
			clear(l.read)
			return true
		}
	}
	return false
}

func (c Config) inGroup(group, topic string) []kgo.Opt {
	from := kgo.NewOffset().AtStart()
	if c.Tail {
		from = from.AtEnd()
	}
	return []kgo.Opt{kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(from)}
}

func (m *meter) countRead(records []*kgo.Record) {
	var count, bytes int64
	for _, r := range records {
		if !r.Attrs.IsControl() {
			count, bytes = count+1, bytes+int64(len(r.Value))
		}
	}
	m.count(count, bytes)
}

func edgesOf(ctx context.Context, admin *kadm.Client, topic string) (starts, ends map[int32]kadm.ListedOffset, err error) {
	listed, err := admin.ListStartOffsets(ctx, topic)
	if err = errors.Join(err, listed.Error()); err == nil {
		ends, err = endsOf(ctx, admin, topic)
	}
	return listed[topic], ends, err
}

func startingAt(topic string, listed map[int32]kadm.ListedOffset) kgo.Opt {
	offsets := map[int32]kgo.Offset{}
	for partition, l := range listed {
		offsets[partition] = kgo.NewOffset().At(l.Offset)
	}
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: offsets})
}

// poll hands over each partition's records until ctx ends, or a fetch fails in a way that franz-go does not retry.
func poll(ctx context.Context, consumer *kgo.Client, each func(kgo.FetchTopicPartition)) error {
	for {
		fetches := consumer.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("consume: %w", err)
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if len(p.Records) > 0 {
				each(p)
			}
		})
	}
}

func deleteGroups(ctx context.Context, admin *kadm.Client, groups []string) error {
	if len(groups) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience/2)
	defer cancel()
	deleted, err := admin.DeleteGroups(ctx, groups...)
	if i := slices.IndexFunc(groups, func(g string) bool {
		return deleted[g].Err != nil && !errors.Is(deleted[g].Err, kerr.GroupIDNotFound)
	}); err == nil && i >= 0 {
		err = deleted[groups[i]].Err
	}
	if err != nil {
		return fmt.Errorf("groups whose names begin with %s are left, to expire: %w", lab.BenchPrefix, err)
	}
	return nil
}
