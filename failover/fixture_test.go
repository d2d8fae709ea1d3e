package failover_test

import (
	"context"
	"encoding/json"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/testgroup"
)

// observed is a group of two regions or three, with the clients that look at it.
type observed struct {
	*testgroup.Group
	t      *testing.T
	client *failover.Client
	kafka  *kgo.Client
}

func observe(t *testing.T, o testgroup.Options) *observed {
	t.Parallel()
	o.Regions, o.Brokers = max(o.Regions, 2), max(o.Brokers, 1)
	g := &observed{Group: testgroup.Start(t, o), t: t}
	var err error
	g.client, err = failover.NewClient(g.Topology)
	g.check(err)
	t.Cleanup(g.client.Close)
	g.kafka = g.dial()
	return g
}

func (g *observed) dial(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(g.Bootstrap()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))...)
	g.check(err)
	g.t.Cleanup(client.Close)
	return client
}

func (g *observed) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *observed) topic(name string, partitions int32, settings ...string) {
	g.t.Helper()
	configs := make(map[string]*string)
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs["holdfast."+key] = &value
	}
	_, err := kadm.NewClient(g.kafka).CreateTopic(g.t.Context(), partitions, -1, configs, name)
	g.check(err)
	g.AwaitHealth()
}

// write produces a record of 1,000 bytes for each timestamp, or one that is stamped now.
func (g *observed) write(topic string, partition int32, stamps ...time.Time) {
	g.t.Helper()
	if len(stamps) == 0 {
		stamps = []time.Time{time.Now()}
	}
	var records []*kgo.Record
	for _, at := range stamps {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Timestamp: at, Value: make([]byte, 1000)})
	}
	ctx, cancel := context.WithTimeout(g.t.Context(), testgroup.Patience)
	defer cancel()
	g.check(g.kafka.ProduceSync(ctx, records...).FirstErr())
}

func (g *observed) stopWorkers() { g.Stop("west-mirror-1", "west-mirror-2") }

func (g *observed) awaitLevel() {
	g.t.Helper()
	g.Await("the standby to be level", func(s failover.Status) bool { return s.Healthy && is(s.WouldLose.Records, 0) })
}

func (g *observed) until(what string, condition func() bool) {
	g.t.Helper()
	for deadline := time.Now().Add(testgroup.Patience); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// freeze stops a broker, and leaves its ports taking connections and saying nothing.
func (g *observed) freeze(name string) {
	b, err := g.Topology.Broker(name)
	g.check(err)
	g.Stop(name)
	for _, address := range []string{b.Address, b.Link, b.HTTP} {
		ln, err := net.Listen("tcp", address)
		g.check(err)
		g.t.Cleanup(func() { ln.Close() })
	}
}

// want fails with the whole of what was judged.
func (g *observed) want(condition bool, what string, in any) {
	g.t.Helper()
	if !condition {
		g.t.Errorf("want %s, in %s", what, asJSON(in))
	}
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func is[T comparable](value *T, want T) bool { return value != nil && *value == want }

func complains(s failover.Status, text string) bool {
	return !s.Healthy && strings.Contains(strings.Join(s.Problems, "\n"), text)
}
