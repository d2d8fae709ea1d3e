package salvage_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror/internal/salvage"
	"github.com/holdfast/holdfast/regions"
)

var (
	eastMirrors = []string{"east-mirror-1", "east-mirror-2"}
	westMirrors = []string{"west-mirror-1", "west-mirror-2"}
)

// story is two regions, or three. Every topic has two partitions, and uses only the second.
type story struct {
	*testing.T
	*testgroup.Group
	salvage salvage.Group
}

const index = 1

func begin(t *testing.T, brokers int, standbyTimeout, resendWait time.Duration) *story {
	return beginWith(t, testgroup.Options{Regions: 2, Brokers: brokers, StandbyTimeout: standbyTimeout, Tiered: true, CleanEvery: 100 * time.Millisecond, Adjust: func(t *regions.Topology) {
		t.Policy.Salvage.ResendWait = resendWait
	}})
}

func beginWith(t *testing.T, o testgroup.Options) *story {
	t.Parallel()
	s := &story{T: t, Group: testgroup.Start(t, o)}
	store, err := metadata.Open(s.Topology, slog.New(slog.DiscardHandler))
	s.must(err)
	var watching sync.WaitGroup
	watching.Go(func() { _ = store.Run(t.Context()) })
	t.Cleanup(func() { watching.Wait(); store.Close() })
	_, err = store.Founded(t.Context())
	s.must(err)
	s.salvage = salvage.Group{Topology: s.Topology, Store: store}
	return s
}

func (s *story) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *story) view() *metadata.View { return s.salvage.Store.View() }

// until repeats an attempt until it succeeds.
func (s *story) until(attempt func() error) {
	s.Helper()
	for deadline := time.Now().Add(testgroup.Patience / 2); ; time.Sleep(10 * time.Millisecond) {
		if err := attempt(); err == nil {
			return
		} else if time.Now().After(deadline) {
			s.Fatal(err)
		}
	}
}

func (s *story) create(name string, protection decide.Protection, configs ...string) {
	s.Helper()
	spec := metadata.TopicSpec{Name: name, Partitions: 2, Configs: map[string]string{stream.ProtectionConfig: string(protection), "retention.ms": "-1"}}
	for pair := range slices.Chunk(configs, 2) {
		spec.Configs[pair[0]] = pair[1]
	}
	topic, err := metadata.NewTopic(s.Topology, spec)
	s.must(err)
	s.must(s.salvage.Store.CreateTopic(s.Context(), topic))
}

// leader is the broker that leads a topic, or else the first.
func (s *story) leader(topic string) regions.Broker {
	v, brokers := s.view(), s.Topology.Brokers()
	id := v.Route(v.Topic(topic), index).Leader
	return brokers[max(slices.IndexFunc(brokers, func(b regions.Broker) bool { return stream.BrokerID(b.ID) == id }), 0)]
}

func (s *story) ask(ctx context.Context, topic string, req kmsg.Request) (kmsg.Response, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.leader(topic).Address))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.SeedBrokers()[0].Request(ctx, req)
}

// write returns the offset at which a batch was acknowledged.
func (s *story) write(topic string, b []byte) (offset stream.Offset) {
	s.Helper()
	s.until(func() error {
		req := kmsg.NewPtrProduceRequest()
		req.Acks, req.TimeoutMillis = -1, 10_000
		req.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: b}}}}
		resp, err := s.ask(s.Context(), topic, req)
		if err != nil {
			return err
		}
		answer := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
		offset = stream.Offset(answer.BaseOffset)
		return kerr.ErrorForCode(answer.ErrorCode)
	})
	return offset
}

// commit is for clusters of one broker.
func (s *story) commit(ctx context.Context, group, topic string, offset stream.Offset) error {
	position := kmsg.NewOffsetCommitRequestTopicPartition()
	position.Partition, position.Offset = index, int64(offset)
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.Topics = group, []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{position}}}
	resp, err := s.ask(ctx, topic, req)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode)
}

// of makes a batch of values, each with its first letter as its key.
func of(values ...string) []byte {
	var records []batch.Record
	for _, v := range values {
		records = append(records, batch.Record{Key: []byte(v[:1]), Value: []byte(v)})
	}
	return batch.Build(records...)
}

func sentBy(producer int64, sequence int32, values ...string) []byte {
	b := of(values...)
	batch.SetProducer(b, 1<<50+producer, 0, sequence)
	return b
}

func (s *story) measure(topic string) measure.Partition {
	t := s.view().Topic(topic)
	if t == nil {
		return measure.Partition{}
	}
	return measure.Cluster(s.Context(), nil, []string{s.leader(topic).HTTP})[stream.Partition{Topic: t.ID, Index: index}]
}

// read is what a consumer gets from a partition now.
func (s *story) read(topic string) (records []*kgo.Record) {
	s.Helper()
	var p measure.Partition
	s.until(func() error {
		if p = s.measure(topic); !p.Active || !p.Settled {
			return fmt.Errorf("%s is not served", topic)
		}
		return nil
	})
	client, err := kgo.NewClient(kgo.SeedBrokers(s.leader(topic).Address), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {index: kgo.NewOffset().AtStart()}}))
	s.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(s.Context(), testgroup.Patience/2)
	defer cancel()
	for int64(len(records)) < p.Gaps.Records(p.Start, p.Visible) {
		fetches := client.PollFetches(ctx)
		s.must(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func (s *story) wantValues(topic string, want ...string) {
	s.Helper()
	var got []string
	for _, r := range s.read(topic) {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("%s holds %d records, want %d:\n%.500s\n%.500s", topic, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

// stall stops the mirroring, once west has all of the topics.
func (s *story) stall(topics ...string) {
	s.Helper()
	s.until(func() error {
		for _, topic := range topics {
			if p := s.measure(topic); len(p.Standbys) == 0 || !p.Standbys[0].Known || p.Standbys[0].Confirmed < p.End {
				return fmt.Errorf("west lacks some of %s", topic)
			}
		}
		return nil
	})
	s.AwaitHealth()
	s.Stop(westMirrors...)
}

func (s *story) loseEast() {
	s.Helper()
	for _, b := range slices.Backward(s.Topology.Regions[0].Brokers) {
		s.Stop(b.Name)
	}
	s.until(func() error {
		if s.view().Active() != "west" {
			return fmt.Errorf("west has not been promoted")
		}
		return nil
	})
}

func (s *story) report(topic string) stranded.Report {
	return s.salvage.Report(s.Context(), stranded.Selection{Topic: topic})
}

// awaitRange waits until the topic has one stranded range, of which something is so.
func (s *story) awaitRange(topic string, is func(stranded.Range) bool) (r stranded.Range) {
	s.Helper()
	s.until(func() error {
		report := s.report(topic)
		if len(report.Ranges) != 1 || !is(report.Ranges[0]) {
			return fmt.Errorf("salvage reports %+v", report)
		}
		r = report.Ranges[0]
		return nil
	})
	return r
}

func in(state decide.SalvageState) func(stranded.Range) bool {
	return func(r stranded.Range) bool { return r.State == state }
}

func (s *story) awaitNoTails(topic string) {
	s.Helper()
	s.until(func() error {
		if report := s.report(topic); len(report.Tails)+len(report.Unknown) > 0 {
			return fmt.Errorf("salvage reports %+v", report)
		}
		return nil
	})
}

func (s *story) exported(read func(context.Context, stranded.Selection, func(stranded.Record) error) error, topic string) (values []string) {
	s.Helper()
	s.must(read(s.Context(), stranded.Selection{Topic: topic}, func(r stranded.Record) error {
		values = append(values, string(r.Value))
		return nil
	}))
	return values
}

func (s *story) wantReplay(topic string, want stranded.Tally) {
	s.Helper()
	sel := stranded.Selection{Topic: topic}
	plan, err := s.salvage.PlanReplay(s.Context(), sel)
	s.must(err)
	done, err := s.salvage.Replay(s.Context(), sel, stranded.Operator{Who: "me"})
	if s.must(err); plan.Tally != want || done.Tally != want {
		s.Fatalf("the replay of %s planned %+v and did %+v, want %+v", topic, plan.Tally, done.Tally, want)
	}
}
