package growth

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/internal/vfs"
)

var logMB = flag.Int("log-mb", 10_000, "how much the larger run writes")

const (
	logTopic      = "log"
	logPartitions = 12
	recordBytes   = 10_000
)

// BenchmarkLog puts the whole log on one broker, in one copy, so it needs no more disk than that. Time is judged by
// that broker's processor time: the clock's follows the disk, and whether the log fits in the page cache.
func BenchmarkLog(b *testing.B) {
	binary := executable(b)
	run := func(mb int) []cost {
		b.Logf("%d MB of log", mb)
		return onStage(b, binary, func(s *stage) { s.fill(int64(mb) * 1e6) })
	}
	compare(b, run(*logMB/factor), run(*logMB))
}

func (s *stage) fill(bytes int64) {
	holder := s.Operator().Brokers()[0]
	broker, records := s.Processes.With(deploy.Broker).Named(holder.Name), bytes/recordBytes
	var since usage
	step := func(name string, run func(context.Context) error) {
		took, now := seconds(name, s.timed(run), 0), s.usage(broker)
		took.shown = true
		s.note(took)
		s.note(seconds(name+", in processor time", now.cpu-since.cpu, 0))
		s.note(cost{name: name + ", outside the kernel", unit: "s", value: (now.user - since.user).Seconds(), shown: true})
		since = now
	}

	client := s.client(kgo.DefaultProduceTopic(logTopic), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(100*time.Millisecond))
	defer client.Close()
	s.timed(func(ctx context.Context) error { return errors.Join(createOn(ctx, client, holder.ID), s.healthy(ctx)) })
	since = s.usage(broker)
	step("writing", func(ctx context.Context) error {
		value, failure := make([]byte, recordBytes), kgo.AbortingFirstErrPromise(client)
		for range records {
			client.Produce(ctx, &kgo.Record{Value: value}, failure.Promise())
		}
		return failure.Err()
	})
	s.note(megabytes("peak memory while writing", since.peak, memoryTarget))

	must(s.b, broker.Kill())
	since = usage{}
	step("restart after SIGKILL", func(ctx context.Context) error {
		if err := errors.Join(s.Spawn(broker), s.healthy(ctx)); err != nil {
			return err
		}
		return awaitEnd(ctx, kadm.NewClient(client), records)
	})
	// What the last checkpoint left is the same at any size, but anything from nothing to all that one allows.
	reread := megabytes("read by the restart", since.read, uint64(min(bytes/2, 500e6)))
	reread.shown = true
	s.note(reread)

	s.evict(broker[0].DataDir)
	consumer := s.client(kgo.ConsumeTopics(logTopic))
	defer consumer.Close()
	step("reading it all", func(ctx context.Context) error {
		for left := records; left > 0; {
			fetches := consumer.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("with %d records to go: %w", left, err)
			}
			left -= int64(fetches.NumRecords())
		}
		return nil
	})
	s.note(megabytes("peak memory since the restart", since.peak, memoryTarget))
}

// evict has both runs read from the disk. The page cache would hold all of the smaller log, and part of the larger.
func (s *stage) evict(dataDir string) {
	segments, err := filepath.Glob(filepath.Join(dataDir, "log", "*", "*.log"))
	must(s.b, err)
	for _, path := range segments {
		f, err := vfs.OS().Open(path)
		must(s.b, err)
		size, err := f.Size()
		f.Evict(size)
		must(s.b, errors.Join(err, f.Close()))
	}
}

func createOn(ctx context.Context, client *kgo.Client, broker int32) error {
	t := kmsg.NewCreateTopicsRequestTopic()
	t.Topic, t.NumPartitions, t.ReplicationFactor = logTopic, -1, -1
	t.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "holdfast.protection", Value: new("none")}}
	for i := range int32(logPartitions) {
		t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: i, Replicas: []int32{broker}})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, t)
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// awaitEnd waits for every partition to say where it ends, and wants all the records there.
func awaitEnd(ctx context.Context, admin *kadm.Client, records int64) error {
	for {
		ends, err := admin.ListEndOffsets(ctx, logTopic)
		if err = errors.Join(err, ends.Error()); err == nil {
			var found int64
			ends.Each(func(end kadm.ListedOffset) { found += end.Offset })
			if found != records {
				return fmt.Errorf("the log has %d of its %d records", found, records)
			}
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return err
		}
	}
}
