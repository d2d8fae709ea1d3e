package combine_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/failover/gateway/internal/combine"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/forward"
	"github.com/holdfast/holdfast/internal/link"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	gateway = "witness-gateway-1"
	// plain stands for the id of a producer that is not idempotent.
	plain = -1
)

var operator = forward.Caller{Principal: "User:admin", Role: trust.Operator, Host: "192.0.2.1"}

// rig is a group whose gateway the tests play.
type rig struct {
	*testgroup.Group
	store  *metadata.Store
	topics int
}

func TestProduce(t *testing.T) {
	r := &rig{Group: testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 3, Mirrors: 1, Gateways: 1, Secure: true, OnlyEtcd: true})}
	r.Run("east-mirror-1", "west-mirror-1", "east-controller", "west-controller", "witness-controller")
	for _, b := range r.Topology.Brokers() {
		r.Run(b.Name)
	}
	r.awaitHealth()
	var err error
	r.store, err = metadata.Open(r.As(gateway), slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(r.store.Close)
	background(t, func(ctx context.Context) { _ = r.store.Run(ctx) })
	r.await(t, func(v *metadata.View) bool { return v.Term() > 0 })

	t.Run("gateway", r.testGatewayEnd)
	t.Run("broker", r.testBrokerEnd)
	t.Run("faults", r.testFaults)
	t.Run("cut off", r.testCutOff)
}

// awaitHealth does not miss the gateway.
func (r *rig) awaitHealth() {
	r.Await("health", func(s failover.Status) bool {
		return s.Protected && !slices.ContainsFunc(s.Problems, func(p string) bool { return !strings.Contains(p, gateway) })
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// background runs until the test ends.
func background(t *testing.T, run func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { run(t.Context()) })
	t.Cleanup(running.Wait)
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testgroup.Patience)
	t.Cleanup(cancel)
	return ctx
}

func receive[T any](t *testing.T, from <-chan T) (got T) {
	t.Helper()
	select {
	case got = <-from:
	case <-time.After(testgroup.Patience):
		t.Fatalf("no %T came", got)
	}
	return got
}

func (r *rig) await(t *testing.T, condition func(*metadata.View) bool) {
	t.Helper()
	_, err := r.store.Wait(patient(t), condition)
	must(t, err)
}

// topic has its first and fourth partition led by one broker. configs are names and values in turn.
func (r *rig) topic(t *testing.T, partitions int, configs ...string) string {
	t.Helper()
	r.topics++
	spec := metadata.TopicSpec{Name: fmt.Sprint("topic-", r.topics), Partitions: partitions, Configs: map[string]string{}}
	for pair := range slices.Chunk(configs, 2) {
		spec.Configs[pair[0]] = pair[1]
	}
	topic, err := metadata.NewTopic(r.Topology, spec)
	must(t, err)
	must(t, r.store.CreateTopic(patient(t), topic))
	r.await(t, func(v *metadata.View) bool {
		for i := range int32(partitions) {
			if v.Route(v.Topic(spec.Name), i).Leader < 0 {
				return false
			}
		}
		return true
	})
	return spec.Name
}

func (r *rig) leader(topic string, index int32) regions.Broker {
	v := r.store.View()
	id := v.Route(v.Topic(topic), index).Leader
	return r.Topology.Brokers()[slices.IndexFunc(r.Topology.Brokers(), func(b regions.Broker) bool { return b.ID == int32(id) })]
}

func (r *rig) hello(from string) link.Hello {
	v := r.store.View()
	return link.Hello{Cluster: v.ClusterID(), Era: v.Era().String(), From: from}
}

// combiner reaches each broker at the address that via gives.
func (r *rig) combiner(t *testing.T, linger time.Duration, via func(regions.Broker) string) *combine.Combiner {
	topology := *r.As(gateway)
	topology.Policy.Gateway.Linger, topology.Regions = linger, slices.Clone(topology.Regions)
	for i := range topology.Regions {
		region := &topology.Regions[i]
		region.Brokers = slices.Clone(region.Brokers)
		for j, b := range region.Brokers {
			region.Brokers[j].Link = via(b)
		}
	}
	c := combine.New(combine.Config{Topology: &topology, Name: gateway, Store: r.store})
	background(t, c.Run)
	return c
}

// values reads a partition's first n records, and fails if it has more.
func (r *rig) values(t *testing.T, topic string, index int32, n int) (all []string) {
	t.Helper()
	leader := r.leader(topic, index)
	client, err := kgo.NewClient(append(r.As("admin").KafkaOptions(), kgo.SeedBrokers(leader.Address), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {index: kgo.NewOffset().AtStart()}}))...)
	must(t, err)
	defer client.Close()
	for ctx := patient(t); len(all) < n; {
		client.PollFetches(ctx).EachPartition(func(p kgo.FetchTopicPartition) {
			must(t, p.Err)
			for _, record := range p.Records {
				all = append(all, string(record.Value))
			}
			if len(all) > n || len(all) == n && p.HighWatermark > p.Records[len(p.Records)-1].Offset+1 {
				t.Errorf("partition %d has over %d records", index, n)
			}
		})
	}
	return all
}

func label(producer int64, sequence int32) string { return fmt.Sprint(producer, "/", sequence) }

// records is a batch of one record, whose value is its label.
func records(producer int64, sequence int32) []byte { return padded(producer, sequence, 0) }

func padded(producer int64, sequence int32, padding int) []byte {
	b := batch.Build(batch.Record{Timestamp: time.Now().UnixMilli(), Key: make([]byte, padding), Value: []byte(label(producer, sequence))})
	if producer != plain {
		batch.SetProducer(b, producer, 0, sequence)
	}
	return b
}

func request(topic string, index int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 120_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: records}}},
	}}
}

// answer is that of a request with one batch.
type answer <-chan *kmsg.ProduceResponse

func handle(ctx context.Context, t *testing.T, s *combine.Session, req *kmsg.ProduceRequest) answer {
	t.Helper()
	reply, err := s.Handle(ctx, "test", req)
	must(t, err)
	answered := make(chan *kmsg.ProduceResponse, 1)
	go func() {
		resp, _ := reply() // Without one, the test fails on the nil.
		answered <- resp.(*kmsg.ProduceResponse)
	}()
	return answered
}

func codeOf(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}

// want takes nil for an ack.
func (a answer) want(t *testing.T, err *kerr.Error) *kmsg.ProduceResponse {
	t.Helper()
	resp := receive(t, a)
	if got := resp.Topics[0].Partitions[0].ErrorCode; got != codeOf(err) {
		t.Fatalf("the answer is %v, not %v", kerr.ErrorForCode(got), err)
	}
	return resp
}
