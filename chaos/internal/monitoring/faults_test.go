//go:build alerts

package monitoring

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/internal/failpoint"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/regions"
)

const east, west, topic = "east", "west", "orders"

// etcdsOwn matches the metrics that keep etcd's names, for its own dashboards. Some break the conventions.
var etcdsOwn = regexp.MustCompile(`(?m)^(# \w+ )?etcd_.*\n`)

func TestRulesAtTheirRealDurations(t *testing.T) {
	run(t, "", "promtool", "check", "rules", "../../../runbooks/alerts.yml")
	run(t, "", "promtool", "test", "rules", "testdata/alerts_test.yml")
}

// TestFaults takes one deployment through the faults of the drills of the same names.
func TestFaults(t *testing.T) {
	d, holdfast := start(t)
	holdfast("topic", "create", topic, "--partitions", "3")
	stopClients := runClients(t, d)
	p := startPrometheus(t, holdfast("monitoring", "scrape"), holdfast("monitoring", "rules"))
	awaitHealth := func(t *testing.T) {
		_, err := d.Await(t.Context(), patience, deploy.Healthy)
		must(t, err)
	}
	await(t, func() error {
		if up := p.now(t, "up == 1"); len(up) != len(d.Processes) {
			return fmt.Errorf("%d of %d servers are scraped", len(up), len(d.Processes))
		}
		return nil
	})

	// Each stretch begins where the last one ended, so no alert escapes between two.
	judged := p.began
	fault := func(name string, inject, mend func() error, want ...string) {
		if !t.Run(name, func(t *testing.T) {
			began := time.Now()
			must(t, inject())
			p.awaitFiring(t, want...)
			t.Logf("%q fire after %.0f s", want, time.Since(began).Seconds())
			p.awaitSettled(t)
			must(t, mend())
			awaitHealth(t)
			p.awaitFiring(t)
			p.awaitSettled(t)
			if got := names(p.since(t, judged, firing)); !slices.Equal(got, want) {
				t.Errorf("%q have fired, want only %q", got, want)
			}
			judged = time.Now()
		}) {
			t.FailNow()
		}
	}
	disks := func(name string, brokers deploy.Processes) {
		each := func(do func(*deploy.Process, string) error) func() error {
			return func() error {
				for _, b := range brokers {
					if err := do(b, failpoint.DiskFull); err != nil {
						return err
					}
				}
				return nil
			}
		}
		fault(name, each((*deploy.Process).Arm), each((*deploy.Process).Disarm), "DiskFull east")
	}
	destroy := func(name string, zone deploy.Processes, want ...string) {
		fault(name, func() error {
			if err := zone.Kill(); err != nil {
				return err
			}
			return zone.Wipe()
		}, func() error { return d.Spawn(zone) }, want...)
	}
	brokers := d.Processes.In(east).With(deploy.Broker)
	disks("disk-full of one broker", brokers[:1])
	disks("disk-full of all", brokers)
	destroy("standby-loss", d.Processes.In(west), "Unprotected")
	destroy("zone-loss", d.Processes.In(east), "Promoted", "Unprotected")

	t.Run("metrics", func(t *testing.T) {
		for _, server := range d.Processes {
			body, err := serve.Open(t.Context(), d.Operator().Identity(), server.HTTP, serve.MetricsPath, nil)
			must(t, err)
			text, err := io.ReadAll(body)
			body.Close()
			must(t, err)
			run(t, etcdsOwn.ReplaceAllString(string(text), ""), "promtool", "check", "metrics")
		}
	})
	t.Run("rules have their inputs", func(t *testing.T) { checkInputs(t, p, holdfast("monitoring", "rules")) })
	t.Run("dashboard", func(t *testing.T) { checkDashboard(t, p, holdfast("monitoring", "dashboard")) })
	t.Run("nothing answers", func(t *testing.T) {
		stopClients()
		must(t, d.Processes.Kill())
		p.awaitFiring(t, "NotScraped")
		p.awaitSettled(t)
		if got := names(p.since(t, judged, firing)); len(got) != 1 {
			t.Errorf("%q have fired", got)
		}
	})
}

// start returns a deployment with security, and a way to run its commands.
func start(t *testing.T) (*deploy.Deployment, func(...string) string) {
	binary := filepath.Join(t.TempDir(), "holdfast")
	run(t, "", "go", "build", "-o", binary, "../../../cmd/holdfast")
	base, reservation, err := deploy.ReservePorts()
	must(t, err)
	t.Cleanup(func() { reservation.Close() })
	d, err := deploy.Up(t.Context(), deploy.Options{
		Dir: t.TempDir(), Executable: binary, BasePort: base, Tied: true, Failpoints: true, Secure: true, Readers: []string{"prometheus"}, Gateways: 1,
		// The default wait for a standby would be ten times too long for the hastened rules.
		Policy: regions.Policy{Standby: regions.StandbyPolicy{Timeout: 3 * time.Second}},
	})
	must(t, err)
	t.Cleanup(func() {
		d.Close()
		must(t, d.Processes.Kill())
	})
	return d, func(args ...string) string {
		return run(t, "", binary, append(args, "--config", filepath.Join(d.Dir, lab.ConfigFile))...)
	}
}

// runClients keeps a producer and a consumer group at work. The drills judge what they get.
func runClients(t *testing.T, d *deploy.Deployment) (stop func()) {
	client, err := kgo.NewClient(append(d.AsOperator(), kgo.SeedBrokers(d.Entrances().Addresses()...),
		kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.MetadataMinAge(time.Second),
		kgo.ConsumeTopics(topic), kgo.ConsumerGroup("billing"), kgo.AutoCommitInterval(time.Second))...)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	clients.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
			client.TryProduce(ctx, kgo.StringRecord("an order"), nil)
		}
	})
	clients.Go(func() {
		for ctx.Err() == nil {
			client.PollFetches(ctx)
		}
	})
	stop = sync.OnceFunc(func() {
		cancel()
		clients.Wait()
		client.Close()
	})
	t.Cleanup(stop)
	return stop
}
