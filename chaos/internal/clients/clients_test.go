package clients

import (
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/regions"
)

func TestGoClients(t *testing.T) { onHoldfast(t, goClients) }

func onHoldfast(t *testing.T, clients []client) {
	d := deployment(t, 0, regions.Policy{Storage: regions.StoragePolicy{CleanEvery: 200 * time.Millisecond}})
	t.Run("Reading", func(t *testing.T) { reading(t, connect(t, d.Entrances().Addresses()...), clients) })
	t.Run("ZoneKill", func(t *testing.T) { zoneKill(t, d, clients) })
}

// forEach runs a subtest for each client, all at once however few cores there are.
func forEach(t *testing.T, clients []client, test func(*testing.T, client)) {
	var running sync.WaitGroup
	for _, c := range clients {
		running.Go(func() { t.Run(c.name, func(t *testing.T) { test(t, c) }) })
	}
	running.Wait()
}

// zoneKill kills the active region, which is one zone. A client is told only of that region, unless
// it cannot learn of the other.
func zoneKill(t *testing.T, d *deploy.Deployment, clients []client) {
	brokers := d.Processes.With(deploy.Broker)
	east := connect(t, entrances(d, brokers.InRegion("east"))...)
	// The promotion leaves a gap at the end of this topic, where a reader waits for the next record.
	const idle = "idle"
	east.create(t, idle, 1, "holdfast.protection=async")
	writer := connect(t, entrances(d, brokers)...).open(t)
	written := writeBatch(t, writer, idle, 0, "abc")
	all := map[string]*traffic{}
	for _, c := range clients {
		east.create(t, c.name, len(codecs))
		bootstrap := east.bootstrap
		if c.onlySeeds {
			bootstrap = entrances(d, brokers)
		}
		all[c.name] = startTraffic(t, c, bootstrap, true, c.name, len(codecs))
		must(t, all[c.name].driver.join(c.name+"-idle", idle))
	}
	awaitFlow(t, all)
	for _, tr := range all {
		until(t, func() error { return tr.journal.hasRead(tr.name+"-idle", written) })
		until(t, func() error { return east.hasCommitted(t.Context(), tr.name+"-idle", idle, position{0, 3}) })
	}
	killGateways(t, d, func() { awaitFlow(t, all) })
	_, err := d.Await(t.Context(), patience, deploy.Healthy)
	must(t, err)

	must(t, d.Processes.In("east").Kill())
	killed := time.Now()
	west := connect(t, brokers.InRegion("west").Addresses()...)
	forEach(t, clients, func(t *testing.T, c client) { all[c.name].outlives(t, killed, west) })
	written = append(written, writeBatch(t, writer, idle, 0, "d")...)
	if written[3].offset == 3 {
		t.Fatal("the promotion left no gap")
	}
	for _, tr := range all {
		until(t, func() error { return tr.journal.hasRead(tr.name+"-idle", written) })
	}
}
