package growth

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
)

var partitions = flag.Int("partitions", 10_000, "how many the larger run has; it has half as many groups")

const (
	createTarget   = 60 * time.Second
	failoverTarget = 15 * time.Second
	memoryTarget   = 1e9
	// idleTarget is in percent of one core, for all the servers together.
	idleTarget = 20
	// idleFor spans two rounds of the cleaners.
	idleFor = 30 * time.Second
	// smallTopic is the size of the topics that have half of the partitions, and that the groups read. One topic has the rest.
	smallTopic = 50
)

type partition struct {
	topic string
	index int32
}

func BenchmarkPartitions(b *testing.B) {
	binary := executable(b)
	run := func(count int) []cost {
		b.Logf("%d partitions and %d groups", count, count/2)
		return onStage(b, binary, func(s *stage) { s.crowd(count) })
	}
	compare(b, run(*partitions/factor), run(*partitions))
}

func (s *stage) crowd(count int) {
	// Both clients have kgo's default timeouts, pauses and retries.
	producer, consumers := s.client(kgo.RecordPartitioner(kgo.ManualPartitioner())), s.client()
	defer producer.Close()
	defer consumers.Close()
	brokers, east := s.Processes.With(deploy.Broker), s.Processes.In("east")

	var all []partition
	s.note(seconds("creation, until healthy", s.timed(func(ctx context.Context) (err error) {
		if all, err = create(ctx, producer, count); err != nil {
			return err
		}
		return s.healthy(ctx)
	}), createTarget))
	s.note(seconds("a first write to each", s.timed(func(ctx context.Context) error { return writeEach(ctx, producer, all, 0) }), 0))
	groups := make([]*group, count/2)
	for i := range groups {
		groups[i] = &group{client: consumers, name: fmt.Sprint("group-", i), reads: all[count/2+i], offset: int64(i)}
	}
	s.note(seconds("each group joins and commits", s.timed(func(ctx context.Context) error {
		return each(ctx, groups, (*group).join, (*group).sync, (*group).commit)
	}), 0))
	s.timed(s.healthy)

	before := s.usage(s.Processes)
	time.Sleep(idleFor)
	idle := s.usage(s.Processes)
	s.note(seconds("processor time so far", before.cpu, 0))
	s.note(cost{name: "idle, of one core", unit: "%", value: 100 * (idle.cpu - before.cpu).Seconds() / idleFor.Seconds(), limit: idleTarget})

	if status, err := s.Status(s.b.Context()); err != nil || status.Term != 1 || !status.Protected {
		s.b.Fatalf("before the kill the term is %d, and the problems are %q: %v", status.Term, status.Problems, err)
	}
	peak, killed := s.usage(brokers).peak, time.Now()
	must(s.b, east.Kill())
	var written, committed time.Duration
	s.timed(func(ctx context.Context) error {
		var both errgroup.Group
		both.Go(func() error {
			defer func() { written = time.Since(killed) }()
			return writeEach(ctx, producer, all, 1)
		})
		both.Go(func() error {
			defer func() { committed = time.Since(killed) }()
			return each(ctx, groups, (*group).fetch, (*group).commit)
		})
		return both.Wait()
	})
	s.note(seconds("zone kill, until each has taken a write", written, failoverTarget))
	s.note(seconds("zone kill, until each group has committed", committed, failoverTarget))

	s.note(seconds("the zone's restart, until healthy", s.timed(func(ctx context.Context) error {
		return errors.Join(s.Spawn(east), s.healthy(ctx))
	}), 0))
	s.note(megabytes("peak memory of a broker", max(peak, s.usage(brokers).peak), memoryTarget))
}

func create(ctx context.Context, client *kgo.Client, count int) (all []partition, _ error) {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.TimeoutMillis = int32(createTarget.Milliseconds())
	for size := count / 2; len(all) < count; size = min(smallTopic, count-len(all)) {
		t := kmsg.NewCreateTopicsRequestTopic()
		t.Topic, t.NumPartitions, t.ReplicationFactor = fmt.Sprint("topic-", len(request.Topics)), int32(size), 3
		request.Topics = append(request.Topics, t)
		for i := range t.NumPartitions {
			all = append(all, partition{t.Topic, i})
		}
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(response.Topics, func(t kmsg.CreateTopicsResponseTopic) bool { return t.ErrorCode != 0 }); i >= 0 {
		return nil, fmt.Errorf("create %s: %w", response.Topics[i].Topic, kerr.ErrorForCode(response.Topics[i].ErrorCode))
	}
	return all, nil
}

// writeEach wants a record acknowledged at the given offset of each partition, which shows that none before it is lost.
func writeEach(ctx context.Context, client *kgo.Client, all []partition, offset int64) error {
	records := make([]*kgo.Record, len(all))
	for i, p := range all {
		records[i] = &kgo.Record{Topic: p.topic, Partition: p.index, Value: make([]byte, 100)}
	}
	for _, result := range client.ProduceSync(ctx, records...) {
		if r := result.Record; result.Err != nil {
			return fmt.Errorf("write to %s/%d: %w", r.Topic, r.Partition, result.Err)
		} else if r.Offset != offset {
			return fmt.Errorf("%s/%d took a record at offset %d, not %d", r.Topic, r.Partition, r.Offset, offset)
		}
	}
	return nil
}
