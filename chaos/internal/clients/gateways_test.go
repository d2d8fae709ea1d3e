package clients

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
)

// restartPause is what docs/gateway.md asks for between two gateways' restarts, for clients to learn of the first one's return.
const restartPause = 5 * time.Second

// entrances are what a client under test is told of: the gateways if there are any, or else these brokers.
func entrances(d *deploy.Deployment, brokers deploy.Processes) []string {
	if gateways := d.Processes.With(deploy.Gateway); len(gateways) > 0 {
		return gateways.Addresses()
	}
	return brokers.Addresses()
}

// killGateways kills each in turn, if there are any, and starts it again once the clients have gone on without it.
func killGateways(t *testing.T, d *deploy.Deployment, goOn func()) {
	for _, gateway := range d.Processes.With(deploy.Gateway) {
		must(t, deploy.Processes{gateway}.Kill())
		goOn()
		must(t, d.Restart(t.Context()))
		for returned := time.Now(); time.Since(returned) < restartPause; time.Sleep(sendInterval) {
			goOn()
		}
	}
}

func awaitFlow(t *testing.T, all map[string]*traffic) {
	since := time.Now()
	for _, tr := range all {
		until(t, func() error { return tr.flowsSince(since) })
	}
}
