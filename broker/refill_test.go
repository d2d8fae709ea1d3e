package broker_test

import (
	"os"
	"testing"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

func TestAStandbyThatIsShortOfSpaceIsRefilledAsItUploads(t *testing.T) {
	// A stream's window holds 17 of these batches, and each is a segment.
	const batches, batchBytes, mostHeld = 28, 1_000_000, 20
	g := startCleaning(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, Tiered: true, Adjust: func(t *regions.Topology) {
		t.Policy.Storage.KeepFreePercent = 100
	}})
	c, west := newTiered(t, g, "tiered"), g.Topology.Regions[1].Brokers[0]
	for range batches {
		c.write(batch.Build(batch.Record{Value: make([]byte, batchBytes)}))
	}
	c.awaitOffloaded()
	g.Wipe(west.Name)
	for _, path := range c.objects("west") {
		check(t, os.Remove(path))
	}
	g.StopStore("west")
	g.Run(west.Name)

	failures := func() float64 { return g.Scrape(west.Name).Value(`holdfast_broker_tier_failures_total{call="list"}`) }
	eventually(t, "the refill to begin", func() bool { return len(c.segments(west)) > 1 })
	began := failures()
	eventually(t, "many rounds without a store", func() bool { return failures() > began+75 })
	if held := len(c.segments(west)); held > mostHeld {
		t.Fatalf("it was sent %d segments that it cannot upload", held)
	}
	g.RunStore("west")
	g.AwaitHealth()
	c.awaitOffloaded()
}
