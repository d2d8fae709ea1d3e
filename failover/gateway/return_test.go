package gateway_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/testgroup"
)

// These clients' next routine refresh is an hour away.
func TestBusyClientsLearnOfAGatewayThatReturns(t *testing.T) {
	t.Parallel()
	f := front{Group: testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1, Gateways: 2}), t: t}
	open := func(options ...kgo.Opt) *kgo.Client {
		client, err := kgo.NewClient(append(options, kgo.SeedBrokers(f.Gateways()[0]), kgo.MetadataMinAge(10*time.Millisecond), kgo.MetadataMaxAge(time.Hour))...)
		f.check(err)
		t.Cleanup(client.Close)
		return client
	}
	asker := open()
	f.admin = kadm.NewClient(asker)
	f.create("orders")
	f.Stop("witness-gateway-2")
	f.until("it to leave the pool", func() bool {
		// kadm would answer from its cache.
		brokers, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), asker)
		return err == nil && len(brokers.Brokers) == 1
	})

	producer, consumer := open(kgo.DefaultProduceTopic("orders")), open(kgo.ConsumeTopics("orders"))
	var next int64
	passOne := func() {
		f.check(producer.ProduceSync(t.Context(), new(kgo.Record)).FirstErr())
		if read := consumer.PollRecords(t.Context(), 1).Records(); len(read) != 1 || read[0].Offset != next {
			t.Fatalf("read %v, want offset %d", read, next)
		}
		next++
	}
	passOne()
	f.Run("witness-gateway-2")
	f.until("both clients to know it", func() bool {
		passOne()
		return !slices.ContainsFunc([]*kgo.Client{producer, consumer}, func(c *kgo.Client) bool { return len(c.DiscoveredBrokers()) < 2 })
	})
	if end := f.end("orders"); end != next {
		t.Errorf("the topic has %d records of %d", end, next)
	}
}
