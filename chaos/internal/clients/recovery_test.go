//go:build compat

package clients

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/regions"
)

const (
	// recoveryPartitions gives every broker of a region one to lead.
	recoveryPartitions = 3
	recoveryLimit      = time.Minute
)

// BenchmarkRecovery prints the times of docs/clients.md. Every client runs at once, with and without
// the settings, while the active region is killed or frozen.
func BenchmarkRecovery(b *testing.B) {
	b.Run("kill", func(b *testing.B) { measureRecovery(b, deploy.Processes.Kill) })
	b.Run("freeze", func(b *testing.B) { measureRecovery(b, deploy.Processes.Freeze) })
}

func measureRecovery(b *testing.B, fault func(deploy.Processes) error) {
	d := deployment(b, 0, regions.Policy{})
	group := connect(b, d.Entrances().Addresses()...)
	var all []*traffic
	for _, c := range everyClient {
		for _, settings := range []string{"default", "tuned"} {
			topic := c.name + "-" + settings
			group.create(b, topic, recoveryPartitions)
			all = append(all, startTraffic(b, c, group.bootstrap, settings == "tuned", topic, recoveryPartitions))
		}
	}
	started := time.Now()
	for _, tr := range all {
		until(b, func() error { return tr.flowsSince(started) })
	}
	_, err := d.Await(b.Context(), patience, deploy.Healthy)
	must(b, err)

	began := time.Now()
	must(b, fault(d.Processes.In("east")))
	struck := time.Now()
	for _, tr := range all {
		for tr.flowsSince(struck) != nil && time.Since(began) < recoveryLimit {
			time.Sleep(time.Second)
		}
	}
	seconds := func(d time.Duration) string {
		if d == 0 {
			return fmt.Sprintf(">%.0f", recoveryLimit.Seconds())
		}
		return fmt.Sprintf("%.1f", (d + struck.Sub(began)).Seconds())
	}
	for _, tr := range all {
		writes, reads := tr.resumed(struck)
		fmt.Println(strings.TrimSuffix(fmt.Sprintf("%-24s writes %4s s, reads %4s s; %v", tr.topic, seconds(writes), seconds(reads), tr.journal.err()), "; <nil>"))
	}
	b.ReportMetric(0, "ns/op")
}
