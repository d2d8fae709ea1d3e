package gateway_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// No server restarts here. A sync topic that is written through the gateway to the new brokers needs their
// links, bridges, probes and certificates all to have been taken up.
func TestServersAreAddedToARunningGroup(t *testing.T) {
	t.Parallel()
	later := []string{"east-broker-2", "west-broker-2", "west-mirror-2", "witness-gateway-2"}
	g := testgroup.Start(t, testgroup.Options{
		Regions: 2, Brokers: 2, Gateways: 2, Secure: true, Unlisted: later, StandbyTimeout: time.Hour,
		Adjust: func(t *regions.Topology) { t.Policy.Topics.ReplicationFactor, t.Policy.Topics.MinInSyncReplicas = 1, 1 },
	})
	ctx, cancel := context.WithTimeout(t.Context(), testgroup.Patience)
	defer cancel()
	client, err := kgo.NewClient(g.As(trust.Admin).KafkaOptions(
		kgo.SeedBrokers(g.Gateways()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond))...)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	awaitGateways := func(want int) {
		for {
			if m, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client.SeedBrokers()[0]); err == nil && len(m.Brokers) == want {
				return
			} else if time.Sleep(20 * time.Millisecond); ctx.Err() != nil {
				t.Fatalf("the pool is %v (%v), want %d", m, err, want)
			}
		}
	}

	g.List(later...)
	g.AwaitHealth()
	awaitGateways(2)
	g.Unlist("west-mirror-1", "witness-gateway-2")
	awaitGateways(1)
	if _, err := admin.CreateTopic(ctx, 2, 2, nil, "wide"); err != nil {
		t.Fatal(err)
	}
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "wide"}, &kgo.Record{Topic: "wide", Partition: 1}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	for _, n := range g.AwaitHealth().Nodes {
		if n.Role == "broker" && n.Replicas.Leading == 0 {
			t.Errorf("%s leads nothing", n.Name)
		}
	}

	for _, name := range []string{"east-broker-1", "witness-controller", "witness-gateway-1", "west-mirror-2"} {
		if err := g.Offer(name, "west-broker-2"); err == nil || !strings.Contains(err.Error(), "holds replicas") {
			t.Errorf("%s forgot a broker that holds replicas: %v", name, err)
		}
	}
}
