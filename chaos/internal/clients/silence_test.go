//go:build compat

package clients

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
)

// silenceLimit is what docs/gateway.md promises.
const silenceLimit = 8 * time.Second

// Without a gateway, these clients take from 16 s to over a minute. BenchmarkRecovery measures that.
func TestAGatewayTakesDefaultClientsThroughAFrozenZone(t *testing.T) {
	d := deployWith(t, deploy.Options{Gateways: 1})
	group := connect(t, d.Entrances().Addresses()...)
	all := map[string]*traffic{}
	for _, c := range everyClient {
		group.create(t, c.name, recoveryPartitions)
		c.idempotent = false // Some are only when tuned.
		all[c.name] = startTraffic(t, c, group.bootstrap, false, c.name, recoveryPartitions)
	}
	awaitFlow(t, all)
	_, err := d.Await(t.Context(), patience, deploy.Healthy)
	must(t, err)

	began := time.Now()
	must(t, d.Processes.In("east").Freeze())
	frozen := time.Now()
	// Checking one client's records must not slow another's recovery. One that never recovers fails below.
	for _, tr := range all {
		_ = within(silenceLimit-time.Since(began), func() error { return tr.flowsSince(frozen) })
	}
	west := connect(t, d.Processes.With(deploy.Broker).InRegion("west").Addresses()...)
	forEach(t, everyClient, func(t *testing.T, c client) {
		tr := all[c.name]
		tr.outlives(t, frozen, west)
		if writes, _ := tr.resumed(frozen); writes+frozen.Sub(began) > silenceLimit {
			t.Errorf("acks resumed after %v, and the limit is %v", writes+frozen.Sub(began), silenceLimit)
		}
	})
}
