package broker_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

func TestOnlyCatchUpIsThrottledAndTheBrokersShareItsRate(t *testing.T) {
	t.Parallel()
	const brokers, rate, size, missed = 2, 10_000, 500, 20
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: brokers, StandbyTimeout: 2 * time.Second, Adjust: func(t *regions.Topology) {
		t.Policy.Standby.CatchUpRate = rate
	}})
	ctx, client := dial(t, g.Bootstrap()[0]).franz(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	_, err := kadm.NewClient(client).CreateTopic(ctx, brokers, -1, nil, "t")
	check(t, err)
	g.AwaitHealth()
	write := func(batches, size int) {
		for range batches {
			var records []*kgo.Record
			for partition := range int32(brokers) {
				records = append(records, &kgo.Record{Topic: "t", Partition: partition, Value: make([]byte, size)})
			}
			check(t, client.ProduceSync(ctx, records...).FirstErr())
		}
	}
	// At that rate, the standby would be dropped over these, and be back later than any test waits.
	write(2, 90*rate)

	g.Stop(westMirrors...)
	write(missed, size)
	g.Await("the drop", func(s failover.Status) bool { return s.Term > 0 && !s.Protected })
	began := time.Now()
	g.Run(westMirrors...)
	g.AwaitHealth()
	if took, least := time.Since(began), time.Second*brokers*size*missed/rate*3/4; took < least {
		t.Fatalf("it caught up in %v, and should have needed over %v", took, least)
	}
}
