package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

func TestOnlyCatchUpIsThrottled(t *testing.T) {
	t.Parallel()
	const rate, size, missed = 10_000, 1000, 20
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, StandbyTimeout: time.Second, Adjust: func(t *regions.Topology) {
		t.Policy.Standby.CatchUpRate = rate
	}})
	east := dial(t, g.Bootstrap()[0])
	topic := east.topic(1)
	g.AwaitHealth()
	// At that rate, the second of these would wait for longer than any test does.
	for offset := range int64(2) {
		east.wantWritten(produceRequest(topic, batchOf(strings.Repeat("x", 100*rate))), offset)
	}
	eventually(t, "the standby to confirm", func() bool { return behind(t, g).Confirmed == 2 })

	g.Stop(westMirrors...)
	for i := range int64(missed) {
		east.wantWritten(produceRequest(topic, batchOf(strings.Repeat("x", size))), 2+i)
	}
	g.Await("the drop", func(s failover.Status) bool { return s.Term > 0 && !s.Protected })
	began := time.Now()
	g.Run(westMirrors...)
	g.AwaitHealth()
	if took, least := time.Since(began), time.Second*size*missed/rate*3/4; took < least {
		t.Fatalf("it caught up in %v, and should have needed over %v", took, least)
	}
}
