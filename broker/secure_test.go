package broker_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/testgroup"
)

func TestASecureGroupFailsOverWithItsRecords(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, EtcdAtEachSite: true, Secure: true})
	client, err := kgo.NewClient(g.As("admin").KafkaOptions(kgo.SeedBrokers(g.Bootstrap()...))...)
	check(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(t.Context(), 1, -1, nil, "orders")
	check(t, err)
	// Large enough for the path that plain text takes by sendfile.
	value := make([]byte, 200<<10)
	check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: value}).FirstErr())

	g.Stop("east-broker-1", "east-controller", "east-etcd")
	g.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" })
	reader, err := kgo.NewClient(g.As("admin").KafkaOptions(kgo.SeedBrokers(g.Bootstrap()[1]), kgo.ConsumeTopics("orders"))...)
	check(t, err)
	defer reader.Close()
	if got := reader.PollRecords(t.Context(), 1).Records(); len(got) != 1 || len(got[0].Value) != len(value) {
		t.Errorf("west has %d records", len(got))
	}
}
